import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import numpy as np
import pytest

import cdk_dask
from cdk_dask.errors import DamagedStoreError, InputError, StoreError
from cdk_dask.store import (
    Array,
    Folder,
    Writer,
    load,
    read_manifest,
    remove_store,
    save,
    unfinished_bytes,
    writing,
)
from cdk_dask.writers import write_text


@pytest.fixture
def store(tmp_path):
    return Folder.at(tmp_path / "odd [name] *" / "store")


def build(writer, value):
    work = writer.begin(value)
    work.once("task", lambda: save(work.data / "a", np.full(3, value)))
    return work


def commit(writer, work):
    writer.commit({"a": (work.data / "a").inside}, [work.data.inside])


def write(store, value):
    with writing(store, "model") as writer:
        commit(writer, build(writer, value))


def leave_unfinished(store, value):
    with writing(store, "model") as writer:
        return build(writer, value)


def held(store):
    return load(store / read_manifest(store, "model")["a"])[0]


def assert_tidy(store):
    assert store.names() == ["data", "zarr.json"]
    assert len(set((store / "data").names()) - {"zarr.json"}) == 1


def test_unfinished_work_is_not_readable_and_does_not_touch_what_is_there(store):
    leave_unfinished(store, 1)
    with pytest.raises(StoreError, match="this model is unfinished"):
        held(store)
    write(store, 1)
    leave_unfinished(store, 2)
    assert held(store) == 1


def test_only_the_same_inputs_resume(store):
    first = leave_unfinished(store, 1)
    assert unfinished_bytes(store) == sum(first.data.files().values()) + sum(first.scratch.files().values())
    with writing(store, "model") as writer:
        assert writer.begin(1).finished() == {"task"}
    with writing(store, "model") as writer:
        assert writer.begin(2).finished() == set()
    assert first.data.names() == first.scratch.names() == []


def test_another_release_does_not_resume(store, monkeypatch):
    leave_unfinished(store, 1)
    monkeypatch.setattr(sys.modules[Writer.__module__], "__version__", "99")
    with writing(store, "model") as writer:
        assert writer.begin(1).finished() == set()


@pytest.mark.parametrize("text", [b"", b"[null", b"7", b'[1, "0000000000000000"]'])
def test_a_torn_record_counts_as_none(store, text):
    work = leave_unfinished(store, 1)
    (work.scratch / "done").write("task", text)
    assert work.recall("task") == []


def test_a_result_is_the_same_whether_fresh_or_recalled(store):
    with writing(store, "model") as writer:
        work = writer.begin()
        fresh = work.once("task", lambda: {10: (1, 2), 9: None})
        assert fresh == work.once("task", pytest.fail) == {"10": [1, 2], "9": None}


def test_half_written_files_are_removed_on_resume(store):
    work = leave_unfinished(store, 1)
    for place in (store, work.data / "a/c", work.scratch / "done", work.scratch / f"x.{'1' * 32}.partial"):
        place.write(f"0.{'a' * 32}.partial", b"half")
    with writing(store, "model") as writer:
        assert writer.begin(1).finished() == {"task"}
    assert not list(Path(store.root).rglob("*.partial"))


def test_an_array_that_lacks_a_chunk_is_never_committed(store):
    write(store, 1)
    with pytest.raises(DamagedStoreError, match="a/c/1 is missing"), writing(store, "model") as writer:
        work = writer.begin(2)
        Array.planned(work.data / "a", (4,), int, (2,)).declare()[:2] = [2, 2]
        commit(writer, work)
    assert held(store) == 1


@pytest.mark.parametrize("file", ["a/c/0", "a/zarr.json"])
def test_a_record_whose_block_a_power_cut_emptied_is_not_trusted(store, file):
    write(store, 1)
    leave_unfinished(store, 2).data.write(file, b"")
    with pytest.raises(DamagedStoreError, match="unfinished work is discarded"):
        write(store, 2)
    assert held(store) == 1
    write(store, 2)
    assert held(store) == 2


def test_new_data_is_on_the_disk_before_the_old_goes(store, monkeypatch):
    write(store, 1)
    old, synced = Path(str(store / read_manifest(store, "model")["a"])), set()
    monkeypatch.setattr(os, "fsync", lambda file: old.exists() and synced.add(os.fstat(file).st_ino))
    write(store, 2)
    new = Path(str(store / read_manifest(store, "model")["a"]))
    assert {path.stat().st_ino for path in (*new.rglob("*"), Path(store.root, "zarr.json"))} <= synced


def test_appended_rows_are_on_the_disk_before_the_commit(tmp_path, monkeypatch):
    rows, synced = np.random.default_rng(0).random((6, 5)), set()
    cdk_dask.ingest(tmp_path / "c", rows[:3])
    monkeypatch.setattr(os, "fsync", lambda file: synced.add(os.fstat(file).st_ino))
    (view,) = cdk_dask.ingest(tmp_path / "c", rows[3:], append=True).arrays()
    assert len(view) == 6
    assert {path.stat().st_ino for path in Path(str(view.stored.folder)).rglob("*")} <= synced


def test_a_cancelled_task_cannot_write_over_the_next_writers_work(store):
    started, go = threading.Event(), threading.Event()

    def late_task():
        started.set()
        go.wait(30)
        save(store / read_manifest(store, "model")["a"], np.full(3, -1))  # as an append writes a live array

    with ThreadPoolExecutor() as threads:
        with writing(store, "model") as writer:
            late = threads.submit(writer.begin("cancelled").once, "late", late_task)
            started.wait(30)
        write(store, 2)
        go.set()
        with pytest.raises(StoreError, match="no longer holds the store"):
            late.result()
    assert held(store) == 2
    assert_tidy(store)


def test_what_a_writer_left_just_after_its_commit_is_removed(store, monkeypatch):
    write(store, 1)
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "discard", lambda self: None)
        write(store, 2)
    with writing(store, "model"):
        pass
    assert held(store) == 2
    assert (store / "scratch").files() == {}
    assert len(set((store / "data").names()) - {"zarr.json"}) == 1


@pytest.mark.parametrize("name", ["notes.txt", "download.partial", "data/photo.jpg", "zarr.json"])
def test_a_folder_of_the_users_is_left_alone(store, name):
    store.write(name, b"{}")
    with pytest.raises(StoreError, match="exists and is not a model"):
        write(store, 1)
    assert store.files() == {name: 2}


def test_a_strangers_files_in_a_store_are_never_swept(store):
    write(store, 1)
    live, unfinished = store / read_manifest(store, "model")["a"], leave_unfinished(store, 2)
    places = [store, store / "data", store / "data/mine", store / "scratch", live, unfinished.scratch]
    for place in places:
        place.write("notes.partial", b"mine")
    write(store, 3)
    assert held(store) == 3 and live.files() == {"notes.partial": 4}
    remove_store(store)
    assert set(store.files()) == {(place / "notes.partial").inside for place in places}


@pytest.mark.parametrize("inside", ["other", "data/other", "scratch/a/b"])
def test_nothing_is_written_below_a_store(store, inside):
    write(store, 1)
    before, path = store.files(), str(store / inside)
    for attempt in (lambda: write(Folder.at(path), 2), lambda: write_text("", path)):
        with pytest.raises(InputError, match="is inside the model"):
            attempt()
    assert store.files() == before


def test_a_bracket_in_an_address_is_no_pattern(tmp_path):
    files = fsspec.filesystem("memory")
    files.pipe(f"/{tmp_path.name}/run1/scratch/zarr.json", b"a neighbour's")
    store = Folder.at(f"memory://{tmp_path.name}/run[1]")
    write(store, 1)
    remove_store(store)
    assert files.find(f"/{tmp_path.name}") == [f"/{tmp_path.name}/run1/scratch/zarr.json"]


def test_a_commit_does_not_sync_folders_that_have_not_changed(store, monkeypatch):
    write(store, 1)
    old, synced = read_manifest(store, "model")["a"], set()
    for path in Path(store.root, "data").rglob("*"):
        os.utime(path, (0, 0))
    monkeypatch.setattr(os, "fsync", lambda file: synced.add(os.fstat(file).st_ino))
    with writing(store, "model") as writer:
        writer.commit({}, [old, build(writer, 2).data.inside])
    assert synced and synced.isdisjoint(path.stat().st_ino for path in Path(store.root, old).rglob("*"))


def test_a_loop_of_links_gets_a_message(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(StoreError, match="loop.*symbolic links"):
        write(Folder.at(tmp_path / "loop/store"), 1)


def test_a_job_that_is_refused_before_any_work_leaves_no_store(store):
    with pytest.raises(ZeroDivisionError), writing(store, "model"):
        raise ZeroDivisionError
    assert not Path(store.root).exists()
