from pathlib import Path

import pandas as pd
import pytest

import cdk_dask
from cdk_dask.answers.log import AnswerLog
from cdk_dask.run_folder.folder import RunFolder
from cdk_dask.workflow import results as workflow
from cdk_dask.workflow.run import refit
from tests.commands.conftest import refusal, succeed


@pytest.fixture
def run(inputs):
    return ("run", *inputs, "--concepts", "concepts.txt", "--out", "out", "--folds", 2)


def stamps(*names):
    return [Path("out", name).stat().st_mtime_ns for name in names]


def test_a_finished_run_is_kept_and_overwrite_redoes_it(run):
    files = ("collection/zarr.json", "model/zarr.json", "annotations.csv", "report.html")
    succeed(*run)
    first = stamps(*files)
    assert "already holds this job" in succeed(*run).stderr
    assert stamps(*files) == first
    succeed(*run, "--top", 1)
    assert [a == b for a, b in zip(first, stamps(*files), strict=True)] == [True, True, False, False]
    first = stamps(*files)
    succeed(*run, "--overwrite")
    assert set(first).isdisjoint(stamps(*files)) and not list(Path("out").glob("*kept*"))


def test_changed_files_are_followed_but_other_features_need_overwrite(run):
    succeed(*run)
    Path("concepts.txt").write_text("cat\ndog\n")
    Path("tags.csv").write_text(Path("tags.csv").read_text().replace("chatter1", "noise"))
    succeed(*run)
    assert cdk_dask.Model("out/model").concepts == ["cat", "dog"]
    assert "noise" in cdk_dask.Collection("out/collection").tags.vocabulary
    assert "--overwrite" in refusal(*run, "--features", "more=view0.npy")


def test_a_concept_added_by_hand_is_not_lost(run):
    succeed(*run)
    cdk_dask.train("out/collection", ["hint0"], "out/model", add=True)
    assert "'hint0', which the concept list lacks" in refusal(*run)


def test_a_refit_takes_in_the_apps_answers_and_their_withdrawal(run):
    succeed(*run, "--format", "xmp", "--top", 2)
    Path("view0.npy").unlink()
    for present in (True, False, None):
        AnswerLog("out/answers.jsonl").append("s0-3", "dog", present)
        answers = refit("out").model.answers.all
        assert [each.present for each in answers] == [present] * (present is not None)
        shown = RunFolder("out").open().scores[:]
        assert present is None or shown.scores[3, 1] == present
        assert shown.assigned.sum() == 2 * len(shown)


def test_forgotten_answers_do_not_come_back_from_the_apps_log(run):
    succeed(*run)
    AnswerLog("out/answers.jsonl").append("s0-3", "dog", True)
    succeed(*run, "--forget-answers")
    assert not refit("out").model.answers.all and Path("out/answers.kept-1.jsonl").exists()


def test_another_format_removes_only_unedited_annotations(run):
    succeed(*run, "--format", "xmp")
    Path("out/xmp/mine.jpg").write_text("mine")
    succeed(*run, "--overwrite")
    succeed(*run, "--overwrite", "--format", "parquet")
    assert Path("out/xmp/mine.jpg").exists() and not Path("out/annotations.csv").exists()


def test_annotations_in_parts_are_replaced_and_reported(inputs):
    given = {"features": "view0.npy", "ids": "ids.txt", "tags": "tags.csv", "concepts": "concepts.txt"}
    for top in (1, 2):
        cdk_dask.run(**given, out="out", format="parquet-parts", top=top, folds=2)
        assert set(pd.read_parquet("out/annotations").concepts.map(len)) == {top}
    succeed("report", "out")


def test_annotations_older_than_the_model_are_not_reported(run):
    succeed(*run)
    cdk_dask.train("out/collection", "concepts.txt", "out/model", folds=3, overwrite=True)
    for source in (["out"], ["out/annotations.csv", "--model", "out/model"]):
        assert "has been trained or changed since" in refusal("report", *source)


def test_a_run_that_stopped_before_its_report_resumes(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            workflow, "report", lambda *_, **__: (_ for _ in ()).throw(cdk_dask.CdkError("stopped"))
        )
        assert "stopped" in refusal(*run)
    before = stamps("model/zarr.json", "annotations.csv")
    succeed(*run)
    assert stamps("model/zarr.json", "annotations.csv") == before and Path("out/report.html").exists()


def test_the_truth_is_measured_against_and_changes_nothing(run):
    succeed(*run)
    blind = Path("out/annotations.csv").read_bytes()
    assert "MAP by image" in succeed(*run, "--truth", "truth.csv", "--out", "other").stdout
    assert Path("other/annotations.csv").read_bytes() == blind


@pytest.mark.parametrize("name", ["annotations.csv", "report.html", "run.json"])
def test_a_users_own_file_is_not_replaced(run, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert name in refusal(*run)
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine"]


def test_overwrite_spares_an_input(run):
    Path("out").mkdir()
    Path("tags.csv").rename("out/annotations.csv")
    assert "also an input" in refusal(*run, "--tags", "out/annotations.csv", "--overwrite")


@pytest.mark.parametrize(
    "option", [("--concepts", "lost.txt"), ("--truth", "lost.csv"), ("--top", 0), ("--run", 9)]
)
def test_a_mistake_is_refused_before_any_work(run, option):
    refusal(*run, *option)
    assert not Path("out").exists()


def test_the_demo_refuses_a_folder_in_use(inputs):
    assert "not empty" in refusal("demo", ".")
