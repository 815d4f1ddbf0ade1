import logging
import socket
import threading

import dask
import psutil
import pytest
from distributed import Client, Scheduler, SpecCluster, Worker, get_worker
from threadpoolctl import threadpool_info, threadpool_limits

import cdk_dask
from cdk_dask.errors import ClusterError, InputError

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
    "options", [{"workers": 0}, {"memory": "lots"}, {"memory": 0}, {"workers": 1, "scheduler_file": "unread"}]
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
