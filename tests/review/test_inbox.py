"""A run folder's answers are taken in once, and stay with their pictures. The photos are synthetic."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import cdk_dask
from cdk_dask.answers.log import AnswerLog
from tests.app.client import Client
from tests.ingest.test_archive import Archive, Photo


@pytest.fixture
def archive(tmp_path):
    archive = Archive(tmp_path)
    archive.add("home", 20)
    archive.run()
    return archive


def held(outcome):
    """The answers that are in use."""
    found = outcome.model.answers.matrix(outcome.collection.keys, outcome.model.concepts).todok()
    return {
        (outcome.collection.ids[r], outcome.model.concepts[c]): sign > 0 for (r, c), sign in found.items()
    }


def write_line(archive, image, present):
    with (archive.out / "answers.jsonl").open("a") as file:
        print(
            json.dumps({"id": image, "concept": "red", "present": present, "time": "2020-01-01"}), file=file
        )


def table(word):
    return pd.DataFrame([("home/1.jpg", "red", word)], columns=["id", "concept", "present"])


def swap(archive, one, other):
    archive.move(one, "swap.jpg"), archive.move(other, one), archive.move("swap.jpg", other)


@pytest.mark.parametrize("taken_in", [False, True])
def test_a_table_withdraws_the_apps_answer_once(archive, taken_in):
    write_line(archive, "home/1.jpg", True)
    if taken_in:
        archive.run()
    assert held(archive.run(corrections=table("withdrawn"))) == held(archive.run()) == {}
    write_line(archive, "home/1.jpg", True)
    assert held(archive.run(corrections=table("withdrawn"))) == {("home/1.jpg", "red"): True}


def test_a_later_table_overrules_the_app(archive):
    write_line(archive, "home/1.jpg", True)
    archive.run()
    assert held(archive.run(corrections=table("no"))) == held(archive.run()) == {("home/1.jpg", "red"): False}


def test_a_row_that_changes_nothing_is_still_taken_in(archive):
    write_line(archive, "home/1.jpg", True)
    archive.run(), archive.run(corrections=table("yes"))
    swap(archive, "home/1.jpg", "home/2.jpg")
    archive.run()
    assert held(archive.run(corrections=table("yes"))) == {("home/2.jpg", "red"): True}


def test_a_line_with_only_an_id_is_bound_once(archive):
    write_line(archive, "home/1.jpg", True)
    swap(archive, "home/1.jpg", "home/2.jpg")
    assert held(archive.run()) == {("home/2.jpg", "red"): True}
    write_line(archive, "home/1.jpg", False)
    shutil.rmtree(archive.out / "model")
    assert held(archive.run()) == {("home/2.jpg", "red"): True, ("home/1.jpg", "red"): False}


def test_a_line_that_comes_during_a_run_is_about_the_run_on_show(archive, monkeypatch):
    def train(*arguments, **options):
        cdk_dask.train(*arguments, **options)
        write_line(archive, "home/1.jpg", True)

    swap(archive, "home/1.jpg", "home/2.jpg")
    with monkeypatch.context() as patch:
        patch.setattr("cdk_dask.workflow.results.train", train)
        archive.run()
    assert held(archive.run()) == {("home/2.jpg", "red"): True}


def test_the_app_shows_no_other_picture_and_a_check_outlives_a_renamed_folder(archive):
    with cdk_dask.serve(archive.out, wait=False) as app:
        client = Client(app.url)
        state = client.audit()
        client.audit_answer(version=state["version"], id=state["question"]["id"], present=["red"])
        following = client.audit()["question"]["id"]
        for name in sorted(archive.photos):
            archive.move(name, name.replace("home", "house"))
        archive.run()
        assert client.audit()["question"]["id"] == following.replace("home", "house")
        swap(archive, "house/1.jpg", "house/2.jpg")
        assert [client.request(f"picture/small?id=house/{n}.jpg").status for n in (1, 3)] == [404, 200]


def test_a_run_folder_of_format_2(tmp_path):
    """A table said green of 0.jpg, and the app answered about 0.jpg, 1.jpg and 2.jpg.

    The first two then swapped names and the third was deleted. After a run came one more answer, and a check.
    """
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "answered-format-2.zip", tmp_path)
    archive = Archive(tmp_path)
    with cdk_dask.serve(archive.out, wait=False) as app:
        assert Client(app.url).overview().items() >= {"answers": 4, "unapplied": 1}.items()
        assert Client(app.url).audit()["result"]["images"] == 3
    (archive.folder / "3.jpg").rename(archive.folder / "moved.jpg")
    Photo(99, "blue", []).save(archive.folder / "2.jpg")
    wanted = {("1.jpg", "green"): True, ("1.jpg", "red"): False, ("0.jpg", "red"): True}
    for _ in range(2):
        assert held(archive.run(corrections=tmp_path / "table.csv")) == wanted | {("moved.jpg", "blue"): True}
    Photo(2, "blue", ["blue"]).save(archive.folder / "back.jpg")
    assert held(archive.run())["back.jpg", "red"]
    assert all(each.key for each in AnswerLog(archive.out / "answers.jsonl").lines().values())


def test_another_photo_under_an_answered_name_of_format_2_inherits_nothing(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "answered-format-2.zip", tmp_path)
    archive = Archive(tmp_path)
    Photo(99, "red", []).save(archive.folder / "3.jpg")
    assert set(held(archive.run())) == {("1.jpg", "green"), ("1.jpg", "red"), ("0.jpg", "red")}
