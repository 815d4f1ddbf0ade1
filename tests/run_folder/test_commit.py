"""A run folder changes in one commit, whichever write fails. Every write ends in a rename."""

import errno
import os
import shutil
from itertools import count

import numpy as np
import pytest

import cdk_dask
from cdk_dask.errors import CdkError, InputError, StoreError
from cdk_dask.run_folder.folder import RunFolder
from cdk_dask.workflow.run import refit
from tests.run_folder.album import album, draw, run

# Of the writes inside the two stores, whose own tests cover them, every so many are tried here.
STRIDE = int(os.environ.get("CDK_FAULT_STRIDE", "40"))


@pytest.fixture(scope="module", autouse=True)
def _inline():
    with cdk_dask.connect(inline=True):
        yield


@pytest.fixture(scope="module")
def changed(tmp_path_factory, _inline):
    """A finished run, after which photos were swapped, deleted and added."""
    folder = album(tmp_path_factory.mktemp("album"))
    run(folder)
    photos = folder / "photos"
    for old, new in ("red0", "spare"), ("blue12", "red0"), ("spare", "blue12"):
        (photos / f"{old}.png").rename(photos / f"{new}.png")
    (photos / "red4.png").unlink()
    draw(folder, "new", "blue", 100)
    return folder


def shown(folder):
    """The scores on show, after checking that the stores that come with them are whole and agree."""
    found = RunFolder(folder / "result").open()
    assert found.collection.verify() and found.model.verify() and found.collection.ids == found.scores.ids
    np.testing.assert_array_equal(found.scores.keys, found.collection.keys)
    return found.scores.ids, found.scores[:].scores.tolist()


def result(folder):
    files = [path.relative_to(folder / "result") for path in (folder / "result").rglob("*")]
    assert not [path for path in files if path.suffix == ".partial" or path.name == "claims"]
    top = sorted(path.name for path in files if len(path.parts) == 1)
    for name in ("collection", "model"):
        live = cdk_dask.inspect(folder / "result" / name).manifest.folders
        jobs = {"/".join(path.parts[1:]) for path in files if len(path.parts) == 3 and path.parts[0] == name}
        assert jobs - {"data/zarr.json"} == set(live)
    return top, (folder / "result/annotations.csv").read_text(), shown(folder)


def on_rename(patch, action):
    def wrapped(rename):
        return lambda source, target: (action(os.fspath(target)), rename(source, target))[1]

    for name in ("rename", "replace"):
        patch.setattr(os, name, wrapped(getattr(os, name)))


def is_chosen(number, target):
    below = target.partition("/result/")[2]
    return "/claims/" not in below and (below.count("/") <= 1 or number % STRIDE == 0)


def check_recovery(folder, before, expected):
    assert shown(folder) in (before[-1], expected[-1])
    if RunFolder(folder / "result").is_current:
        assert ((folder / "result/annotations.csv").read_text(), shown(folder)) in (before[1:], expected[1:])
        assert cdk_dask.Collection(folder / "result/collection").ids == shown(folder)[0]
    else:
        with pytest.raises(InputError, match="not up to date"):
            cdk_dask.report(folder / "result", folder / "page.html")
    run(folder)
    assert result(folder) == expected


def test_a_kill_before_any_write(changed, tmp_path, monkeypatch):
    folder, numbers, killed = shutil.copytree(changed, tmp_path / "whole"), count(), []

    def keep(target):
        if is_chosen(number := next(numbers), target):
            killed.append(shutil.copytree(folder, tmp_path / str(number), ignore=lambda *_: ["claims"]))

    with monkeypatch.context() as patch:
        on_rename(patch, keep)
        run(folder)
    before, expected = result(changed), result(folder)
    assert before[1] != expected[1] and len(killed) > 12
    for each in killed:
        check_recovery(each, before, expected)
    with cdk_dask.serve(killed[0] / "result", wait=False):
        pass


@pytest.mark.parametrize(
    "name", ["model/zarr.json", "run.json", "scores.npz", "annotations.csv", "report.html"]
)
def test_a_disk_that_is_full_from_one_write_on(changed, tmp_path, monkeypatch, name):
    whole, folder = (shutil.copytree(changed, tmp_path / each) for each in ("whole", "full"))
    run(whole)
    full = []

    def fail(target):
        if (full or target.endswith(f"/result/{name}")) and not target.endswith(".partial"):
            full.append(target)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(CdkError, match="full|No space"):
        on_rename(patch, fail)
        run(folder)
    assert not RunFolder(folder / "result").is_current
    with cdk_dask.serve(folder / "result", wait=False):
        check_recovery(folder, result(changed), result(whole))


def test_one_run_at_a_time(changed, tmp_path):
    folder = shutil.copytree(changed, tmp_path / "copy")
    with RunFolder(folder / "result").changing(), pytest.raises(StoreError, match="another process"):
        run(folder)


def test_a_copy_follows_its_own_list_and_truth(changed, tmp_path):
    folder = shutil.copytree(changed, tmp_path / "copy")
    (folder / "list.txt").write_text("red\n")
    (folder / "truth.csv").write_text("id,concepts\nred1.png,red\n")
    outcome = refit(folder / "result")
    assert outcome.model.concepts == ["red"] and outcome.measures.images == 1
    alone = shutil.copytree(changed / "result", tmp_path / "alone")
    assert RunFolder(alone).concept_file == str(changed / "list.txt")
