import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from cdk_dask.errors import StoreError
from cdk_dask.store import Folder, claim, read_manifest, writing

HOLDER = """
import sys
from cdk_dask.store import Folder, writing
with writing(Folder.at(sys.argv[1]), "model") as writer:
    writer.begin("job").record("task", 7)
    print("holding", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def store(tmp_path):
    return Folder.at(tmp_path / "store")


@pytest.fixture
def machines(monkeypatch):
    """Every claim seems to come from another machine, and lapses soon."""
    names = iter(range(100))
    monkeypatch.setattr(claim, "process_space", lambda: f"machine {next(names)}")
    monkeypatch.setattr(claim, "BEAT_SECONDS", 0.02)
    monkeypatch.setattr(claim, "LAPSE_SECONDS", 0.1)


def test_a_second_writer_is_refused_until_the_first_is_killed(store):
    command = [sys.executable, "-c", HOLDER, str(store)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline() == b"holding\n"
        with pytest.raises(StoreError, match="being written by another process"), writing(store, "model"):
            pass
        first.kill()
    with writing(store, "model") as writer:
        assert writer.begin("job").recall("task") == [7]
    assert "claims" not in store.names()


def test_of_writers_that_start_at_once_exactly_one_wins(store):
    start, tried = threading.Barrier(6), threading.Barrier(6)

    def contend(_):
        start.wait()
        with ExitStack() as stack:
            stack.callback(tried.wait)
            try:
                with claim.Claim(store):
                    stack.close()
            except StoreError:
                return False
        return True

    with ThreadPoolExecutor(6) as threads:
        assert [sum(threads.map(contend, range(6))) for _ in range(10)] == [1] * 10


def test_a_live_writer_on_another_machine_is_respected(store, machines, monkeypatch):
    monkeypatch.setattr(claim, "LAPSE_SECONDS", 30)
    with writing(store, "model"), pytest.raises(StoreError, match="being written"), writing(store, "model"):
        pass


@pytest.mark.parametrize("text", ["", json.dumps({"processes": "far", "pid": 1, "token": "t", "time": 9e9})])
def test_a_silent_or_empty_claim_is_taken_over(store, machines, text, caplog):
    (store / "claims").write("4", text.encode())
    with writing(store, "model") as writer:
        writer.commit({"mine": True}, [])
    assert "claimed from another machine" in caplog.text
    assert store.names() == ["zarr.json"]


def test_a_stalled_writer_that_was_taken_over_changes_nothing(store, machines, monkeypatch):
    monkeypatch.setattr(claim.Claim, "_beat", lambda self: None)
    with writing(store, "model") as stalled:
        work = stalled.begin("old")
        with writing(store, "model") as successor:
            kept = successor.begin("new")
            kept.record("task", 1)
            for act in (lambda: stalled.commit({"by": "stalled"}, []), stalled.discard, stalled.begin):
                with pytest.raises(StoreError, match="another writer took over"):
                    act()
            with pytest.raises(StoreError, match="no longer holds the store"):
                work.once("task", lambda: None)
            assert kept.recall("task") == [1]
            successor.commit({"by": "successor"}, [])
    assert read_manifest(store, "model")["by"] == "successor"


def test_a_claim_that_could_not_be_released_does_not_lock_its_own_process_out(store, monkeypatch):
    def unreachable(self):
        raise StoreError("unreachable")

    with monkeypatch.context() as patch, claim.Claim(store):
        patch.setattr(Folder, "remove", unreachable)
    assert "1" in (store / "claims").names()
    with writing(store, "model") as writer:
        writer.commit({}, [])
    assert store.names() == ["zarr.json"]
