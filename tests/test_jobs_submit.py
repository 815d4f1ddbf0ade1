"""`cdk-dask submit` in this process. tests/servers/test_terminal.py has the detached job."""

import json
import time

import numpy as np
import pytest
from click.testing import CliRunner

import cdk_dask
from cdk_dask.cli import main
from cdk_dask.jobs.record import Record
from cdk_dask.progress import Progress
from tests.synthetic import synthetic

INPUTS = {"features": ["view0.npy", "view1.npy"], "ids": "ids.txt", "tags": "tags.csv"}
JOB = {
    "inputs": INPUTS,
    "concepts": "concepts.txt",
    "recipe": {"run": 1, "folds": 2},
    "outputs": {"directory": "out"},
    "annotate": {"new": {"features": ["new/view0.npy", "new/view1.npy"]}},
}


@pytest.fixture
def submit(tmp_path):
    synthetic(60).write(tmp_path)
    synthetic(9, seed=1).write(tmp_path / "new")

    def invoke(*options, **changes):
        (tmp_path / "job.yaml").write_text(json.dumps(JOB | changes))
        return CliRunner().invoke(
            main, ["submit", str(tmp_path / "job.yaml"), *options], catch_exceptions=False
        )

    return invoke


def test_a_job_is_done_once_and_then_follows_its_inputs(submit, tmp_path):
    file, new = tmp_path / "out/annotate/new/annotations.csv", tmp_path / "new"

    def direct():
        features, out = [new / "view0.npy", new / "view1.npy"], tmp_path / "direct.csv"
        cdk_dask.annotate(tmp_path / "out/model", features=features, out=out, overwrite=True)
        return out.read_text()

    with cdk_dask.connect():
        assert submit().exit_code == 0
        assert file.read_text() == direct()
        assert submit("--status").output.startswith("finished")

        file.write_text("edited")
        assert submit().exit_code == 0
        assert file.read_text() == "edited"

        np.save(new / "view0.npy", np.load(new / "view0.npy")[::-1])
        assert submit().exit_code == 0
        assert file.read_text() == direct()
        assert file.with_name("annotations.kept-1.csv").read_text() == "edited"

        np.save(new / "view0.npy", np.full_like(np.load(new / "view0.npy"), np.nan))
        assert submit().exit_code == 1 and submit("--status").output.startswith("failed")
        assert file.exists()
    log = submit("--log").output
    assert (log.count("Started"), log.count("Finished"), log.count("Failed")) == (4, 3, 1)


def test_the_status_has_the_stage_and_its_progress(submit, tmp_path, monkeypatch):
    record, seen = Record(tmp_path / "job.yaml.record"), []

    def perform(*_):
        with Progress("calibration", 8, 2) as progress:
            progress.update()
            deadline = time.monotonic() + 30
            while record.last_written().done < 3 and time.monotonic() < deadline:
                time.sleep(0.05)
            seen.append(str(record.last_written()))
            raise cdk_dask.CdkError("stopped")

    monkeypatch.setattr("cdk_dask.jobs.work.perform", perform)
    assert submit().exit_code == 1
    assert seen[0].startswith("running") and "stage 'calibration', 3 of 8 done" in seen[0]
    status = json.loads(submit("--status", "--json").stdout)
    assert [status[name] for name in ("state", "stage", "done", "total")] == ["failed", "calibration", 3, 8]


def test_a_job_keeps_few_scores(submit, tmp_path):
    files = [tmp_path / f"out/{folder}annotations.csv" for folder in ("", "annotate/new/")]
    with cdk_dask.connect(inline=True):
        times = []
        for _ in range(2):
            assert submit(outputs={"directory": "out", "keep_scores": 1}).exit_code == 0
            times.append([file.stat().st_mtime_ns for file in files])
    assert times[0] == times[1]
    assert all(file.read_text().startswith("id,concepts,scored,scores\n") for file in files)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"concepts": "none.txt"}, "concepts: Cannot read"),
        ({"inputs": INPUTS | {"ids": "new/ids.txt"}}, "60 rows"),
        ({"annotate": {"late": {"images": "none"}}}, "annotate.late: "),
        ({"recipe": {"gamma": 3}}, "recipe: --gamma has no effect"),
        ({"outputs": {"directory": "ids.txt"}}, "outputs: "),
    ],
)
def test_a_bad_job_is_refused_before_anything_is_written(submit, tmp_path, changes, message):
    result = submit("--detach", **changes)
    assert result.exit_code == 1 and message in result.output
    assert not (tmp_path / "out").exists() and not (tmp_path / "job.yaml.record").exists()


def test_checking_submits_nothing(submit, tmp_path):
    assert submit("--check").exit_code == 0
    assert "has not been submitted" in submit("--status").output
    assert not (tmp_path / "out").exists()
    assert submit("--check", "--detach").exit_code == 2
    assert "--workers has no effect with --status" in submit("--status", "--workers=2").output


@pytest.mark.parametrize(
    "changes",
    [{"concepts": "loop"}, {"outputs": {"directory": "loop/out"}}, {"recipe": {"corrections": "loop"}}]
    + [
        {"inputs": inputs}
        for inputs in ({"images": "loop"}, {"features": ["loop"]}, INPUTS | {"tags": "loop"})
    ],
)
def test_a_looping_path_is_named(submit, tmp_path, changes):
    (tmp_path / "loop").symlink_to("loop")
    result = submit("--check", **changes)
    assert result.exit_code == 1 and f"{tmp_path}/loop" in result.output


def test_a_running_job_is_not_started_twice(submit, tmp_path):
    record = Record(tmp_path / "job.yaml.record")
    record.create()
    with record.running():
        assert "already running" in submit().output
        assert "already running" in submit("--detach").output
        assert submit("--status").output.startswith("running")
