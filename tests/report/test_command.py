"""`cdk-dask report`: its sources, and what it refuses."""

import json
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner

import cdk_dask
from cdk_dask.cli import main
from cdk_dask.errors import InputError
from cdk_dask.reporting import report
from tests.report.pages import NAMES, Page, bars


@pytest.fixture
def here(job, tmp_path, monkeypatch):
    """A working folder, with `job/` laid out as `run` leaves it."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(job.folder, "job")
    pd.DataFrame({"id": list(job.truth), "concepts": list(job.truth.values())}).to_parquet("truth.parquet")
    record = {
        "made_from": "a job",
        "annotations": "annotations.csv",
        "truth": str(tmp_path / "truth.parquet"),
    }
    (tmp_path / "job/run.json").write_text(json.dumps(record | {"seconds": {"everything": 2}}))
    return tmp_path


def command(*arguments):
    return CliRunner().invoke(main, ["report", *arguments], catch_exceptions=False)


def test_a_folder_brings_its_parts_and_other_sources_are_compared(job, here):
    cdk_dask.annotate(*job.stores.values(), out="top=1.parquet", top=1)
    assert (
        command("job/", "copy=job/annotations.csv", "top=1.parquet", "--images", "job/pictures").exit_code
        == 0
    )
    page = Page(here / "report.html")
    chart = page.charts()["MF-samples"]
    assert list(chart) == ["job", "copy", "top=1.parquet", "tags alone"]
    assert chart["job"] == chart["copy"] != chart["top=1.parquet"]
    assert list(page.lists()[NAMES[0]]) == ["top", "missing", "wrong"] and page.pictures()
    assert list(bars(page.section("time"))) == ["everything"]


def test_a_run_file_takes_its_concepts_from_the_model(here):
    (here / "run.txt").write_text("a 0.9 1 0.1 0 0.2 0 0.8 1\nb 0.7 1 0.3 0 0.1 0 0.2 0\n")
    assert command("run.txt", "--model", "job/model").exit_code == 0
    table = Page(here / "report.html").table()
    assert [table[name]["Assigned"] for name in NAMES] == ["2", "0", "0", "1"]


def test_a_page_is_replaced_only_when_asked(here):
    (here / "report.html").write_text("mine")
    assert "--overwrite" in command("job").output and (here / "report.html").read_text() == "mine"
    assert command("job", "--overwrite").exit_code == 0 and Page(here / "report.html").tiles()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nothing.csv", "nothing.csv: no such file"),
        ("job/model", "has no run.json"),
        ("a=job a=job", "a is given twice"),
        ("job --images nowhere", "nowhere: no such folder"),
        ("job --model job/collection", "is a collection, not a model"),
        ("job part.csv", "part.csv cannot be compared"),
        ("part.csv --collection job/collection", "not of the 90 images"),
        ("other.csv --model job/model", "other concepts than"),
        ("job --overwrite --out job/annotations.csv", "also an input"),
        ("job --overwrite --out truth.parquet", "also an input"),
        ("job --overwrite --out job/run.json", "also an input"),
        ("job --overwrite --out job/model/zarr.json", "inside the model"),
    ],
)
def test_bad_input_gets_a_message_and_changes_nothing(here, arguments, message):
    lines = (here / "job/annotations.csv").read_bytes().splitlines(keepends=True)
    (here / "part.csv").write_bytes(b"".join(lines[:5]))
    (here / "other.csv").write_text("id,concepts,score:owl\na,owl,1\n")

    def files():
        return {path: path.stat().st_mtime_ns for path in here.rglob("*") if path.is_file()}

    before, result = files(), command(*arguments.split())
    assert result.exit_code == 1 and message in result.output
    assert files() == before


@pytest.mark.parametrize(("given", "message"), [([], "given none"), (3, "not int"), (["a", "a"], "twice")])
def test_bad_sources_from_python(given, message, tmp_path):
    with pytest.raises(InputError, match=message):
        report(given, tmp_path / "r.html")
