import os
import re
import signal
import sys
import threading
import types

import pytest
from distributed import get_worker

import cdk_dask
from cdk_dask.errors import ClusterError, InputError, StoreError
from cdk_dask.store import Folder, writing


@pytest.fixture
def seen(monkeypatch):
    """A namespace that tasks in this process share with the test, since a module is pickled by name."""
    module = types.ModuleType("seen_by_tasks")
    module.started = []
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return module


@pytest.fixture
def cluster():
    with cdk_dask.connect() as cluster:
        yield cluster


def test_results_are_in_order_and_tasks_are_named_for_their_stage(cluster, work):
    results = cluster.run(
        "Gram blocks", lambda a, n: [a + n, get_worker().get_current_task()], range(9), work, 10
    )
    assert [total for total, _ in results] == list(range(10, 19))
    assert all(re.fullmatch(f"Gram-blocks-{n}-[0-9a-f]{{8}}", key) for n, (_, key) in enumerate(results))


def test_only_tasks_with_no_record_run(cluster, work, seen):
    work.record("stage-1", "kept")
    assert cluster.run("stage", lambda n: seen.started.append(n), range(3), work) == [None, "kept", None]
    assert sorted(seen.started) == [0, 2]


@pytest.mark.parametrize("kind", [InputError, ConnectionError, TimeoutError])
def test_a_tasks_own_error_reaches_the_caller_unchanged(cluster, work, kind):
    def fail(_):
        raise kind("its own words")

    with pytest.raises(kind, match="^its own words$"):
        cluster.run("stage", fail, [0], work)
    assert work.finished() == set()


def test_running_out_of_memory_names_the_task(cluster, work):
    with pytest.raises(ClusterError, match="the task stage-0 ran out of memory"):
        cluster.run("stage", lambda _: bytearray(1 << 60), [0], work)


def test_an_interrupt_waits_for_no_task_and_none_writes_afterwards(tmp_path, seen):
    store = Folder.at(tmp_path / "store")
    seen.go, seen.ended, seen.refusals = threading.Event(), threading.Event(), []

    def task(number):
        seen.started.append(number)
        if number == 0:
            os.kill(os.getpid(), signal.SIGINT)
        seen.go.wait(60)
        try:
            store.write("late", b"")
        except StoreError as error:
            seen.refusals.append(str(error))
        seen.ended.set()

    with pytest.raises(KeyboardInterrupt), writing(store, "scratch") as writer, cdk_dask.connect() as cluster:
        threads = sum(cluster.client.nthreads().values())
        cluster.run("stage", lambda _: task(len(seen.started)), range(1000), writer.begin())
    assert not seen.ended.is_set()
    seen.go.set()
    assert seen.ended.wait(60)
    assert "no longer holds the store" in seen.refusals[0]
    assert len(seen.started) <= threads
    assert "late" not in store.names()


def test_an_interrupt_leaves_nothing_queued_on_a_cluster_that_lives_on(cluster, work, seen):
    seen.go = threading.Event()

    def task(_):
        seen.started.append(token := object())
        if seen.started[0] is token:
            os.kill(os.getpid(), signal.SIGINT)
        seen.go.wait(60)

    with pytest.raises(KeyboardInterrupt):
        cluster.run("stage", task, range(1000), work)
    for _ in range(1000):
        if not (left := cluster.client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))):
            break
    seen.go.set()
    assert left == []
