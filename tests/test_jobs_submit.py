"""`cdk-dask submit` in this process. tests/servers/test_terminal.py has the detached job."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import cdk_dask
from cdk_dask.cli import main
from cdk_dask.jobs.record import Record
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
