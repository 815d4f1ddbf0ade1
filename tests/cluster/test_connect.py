import logging
import socket
import threading
import time

import dask
import psutil
import pytest
from distributed import Client, Scheduler, SpecCluster, Worker, get_worker
from distributed.core import Status
from threadpoolctl import threadpool_info, threadpool_limits

import cdk_dask
from cdk_dask.errors import ClusterError, InputError
from tests.servers.programs import until
from tests.synthetic import synthetic

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
WORKER = {"cls": Worker, "options": {**LOOPBACK, "nthreads": 1}}


@pytest.fixture
def theirs(tmp_path):
    """A cluster that the user started, with no workers yet."""
    options = {**LOOPBACK, "port": 0, "dashboard": False, "scheduler_file": str(tmp_path / "scheduler.json")}
    with SpecCluster(scheduler={"cls": Scheduler, "options": options}, worker=WORKER) as cluster:
        yield cluster


def where(_):
    return get_worker().scheduler.address


def test_the_callers_client_is_used_and_left_open(theirs, work):
    theirs.scale(1)
    with Client(theirs) as client:
        with cdk_dask.connect() as cluster:
            assert cluster.client is client
            assert cluster.run("where", where, [0], work) == [theirs.scheduler_address]
        assert client.submit(abs, -1).result() == 1


def test_each_way_to_name_a_scheduler(theirs, tmp_path):
    address, file = theirs.scheduler_address, str(tmp_path / "scheduler.json")
    for name, setting, value in [
        ("scheduler", "scheduler-address", address),
        ("scheduler_file", "scheduler-file", file),
    ]:
        with cdk_dask.connect(**{name: value}) as cluster:
            assert cluster.client.scheduler.address == address
        with dask.config.set({setting: value}), cdk_dask.connect() as cluster:
            assert cluster.client.scheduler.address == address


def test_a_cluster_with_no_workers_is_waited_for_visibly(theirs, work):
    said = []

    class StartsAWorker(logging.Handler):
        def emit(self, record):
            said.append((record.levelno, record.getMessage()))
            theirs.scale(1)

    log, handler = logging.getLogger("cdk_dask"), StartsAWorker()
    log.addHandler(handler)
    try:
        with cdk_dask.connect(theirs.scheduler_address) as cluster:
            assert cluster.run("where", where, [0], work) == [theirs.scheduler_address]
    finally:
        log.removeHandler(handler)
    assert said == [(logging.WARNING, f"Waiting for workers to join {theirs.scheduler_address}")]


def test_a_scheduler_that_is_not_there(tmp_path):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        ours.bind(("127.0.0.1", 0))  # and never listens
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with (
            pytest.raises(ClusterError, match=f"connect to the scheduler {address}"),
            cdk_dask.connect(address),
        ):
            pass
        with pytest.raises(ClusterError, match="did not appear"), cdk_dask.connect(None, tmp_path / "none"):
            pass


@pytest.mark.parametrize(
    "options",
    [
        {"workers": 0},
        {"memory": "lots"},
        {"memory": 0},
        {"memory": "50MB"},
        {"workers": 1, "scheduler_file": "unread"},
        {"workers": 1, "inline": True},
    ],
)
def test_bad_options(options):
    with pytest.raises(InputError), cdk_dask.connect(**options):
        pass


def listening():
    return {c.laddr for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN}


def test_the_default_cluster_connects_nowhere_and_takes_no_orders_from_a_port(work, monkeypatch):
    from distributed.comm import inproc

    tried = []

    def refuse(*arguments):
        tried.append(arguments[1:])
        raise OSError("this test allows no connection")

    monkeypatch.setattr(inproc.global_manager, "_ip", None)  # as in a new process
    monkeypatch.setattr(socket.socket, "connect", refuse)
    before = listening()
    with cdk_dask.connect() as cluster:
        cluster.require()
        assert cluster.run("where", where, [0], work)[0].startswith("inproc://")
        assert {address.ip for address in listening() - before} == {
            "127.0.0.1"
        }  # Dask's HTTP, with no routes
    assert tried == []
    assert listening() == before


def blas_threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_call_leaves_no_noise_and_no_changed_state(work, capfd, recwarn):
    def state():
        loggers = [logging.getLogger(name) for name in ("", "cdk_dask", "distributed", "tornado")]
        logs = [(log.level, log.propagate, [(h, h.level) for h in log.handlers]) for log in loggers]
        return logs, repr(dask.config.config), blas_threads()

    with threadpool_limits(2):
        before, threads = state(), set(threading.enumerate())
        with cdk_dask.connect() as cluster:
            assert cluster.run("threads", lambda _: list(blas_threads()), range(6), work) == [[1]] * 6
            with pytest.raises(ZeroDivisionError):
                cluster.run("failing", lambda item: 1 / item, [0], work)
        assert state() == before
    assert not [t for t in set(threading.enumerate()) - threads if t.name == "IO loop"]
    assert capfd.readouterr() == ("", "")
    assert not [warning for warning in recwarn if warning.category is not ResourceWarning]


def test_verbs_inside_an_inline_block_start_no_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "cdk_dask.cluster.local.local_client", lambda *_: pytest.fail("a cluster was started")
    )
    synthetic(60).write(tmp_path)
    with cdk_dask.connect(inline=True):
        collection = cdk_dask.ingest(
            tmp_path / "c", tmp_path / "view0.npy", tags=tmp_path / "tags.csv", ids=tmp_path / "ids.txt"
        )
        assert cdk_dask.gram(collection).k0.shape == (60, 60)
    with pytest.raises(pytest.fail.Exception), cdk_dask.connect():
        pass


def test_an_adaptive_cluster_grows_from_no_workers_and_shrinks_again(theirs, work):
    theirs.adapt(minimum=0, maximum=2, interval="50ms", target_duration="200ms", wait_count=20)

    def slow(_):
        time.sleep(0.05)
        return get_worker().address

    with Client(theirs) as client:
        with cdk_dask.connect() as cluster:
            assert cluster.task_memory() > 0
            assert len(set(cluster.run("slow", slow, range(60), work))) == 2
        until(lambda: not client.nthreads(), "the workers to leave", 30)


def pause(dask_worker):
    dask_worker.memory_manager.memory_pause_fraction = False  # or it would resume at once
    dask_worker.status = Status.paused


def test_tasks_leave_a_paused_worker_and_a_job_ends_when_all_are_paused(theirs, work, monkeypatch):
    monkeypatch.setattr("cdk_dask.cluster.runner._STALL_SECONDS", 0.1)
    theirs.scale(2)

    def pausing(_, first=list(theirs.worker_spec)[0]):  # noqa: B008
        if (worker := get_worker()).name == first:
            worker.loop.add_callback(pause, worker)
            time.sleep(0.2)

    with Client(theirs) as client, cdk_dask.connect() as cluster:
        client.wait_for_workers(2)
        assert cluster.run("one", pausing, range(4), work) == [None] * 4
        client.run(pause)
        with pytest.raises(ClusterError, match="every worker is paused"):
            cluster.run("all", abs, range(4), work)
