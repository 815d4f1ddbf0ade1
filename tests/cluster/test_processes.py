"""Local worker processes: what they are checked for, who can reach them, and when they end."""

import subprocess
import sys
from contextlib import suppress

import dask
import numpy as np
import psutil
import pytest
from distributed import Client, Security
from threadpoolctl import threadpool_info, threadpool_limits

import cdk_dask
from cdk_dask.cluster import Cluster
from cdk_dask.cluster.checks import own_versions
from cdk_dask.errors import ClusterError, StoreError
from cdk_dask.store import Folder, writing

UNGUARDED = """
import sys
import cdk_dask
from cdk_dask.store import Folder, writing

print("started", flush=True)
for workers in (None, 2):
    store = Folder.at(f"store-{workers}")
    with writing(store, "scratch") as writer, cdk_dask.connect(workers=workers) as cluster:
        print(cluster.run("square", lambda n: n * n, range(4), writer.begin()), flush=True)
        if workers:
            sys.stdin.read()
"""


def ports():
    processes = filter(is_alive, [psutil.Process(), *psutil.Process().children(recursive=True)])
    return {c.laddr for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN}


@pytest.fixture(scope="module")
def ports_before():
    return ports()


@pytest.fixture(scope="module")
def client(ports_before):
    with cdk_dask.connect(workers=1) as cluster:
        yield cluster.client


def worker_of(client):
    [address] = client.nthreads()
    return address


def test_a_script_needs_no_guard_and_its_workers_die_with_it(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(UNGUARDED)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, text=True, **pipes) as script:
        lines = [script.stdout.readline() for _ in range(3)]
        children = psutil.Process(script.pid).children(recursive=True)
        script.kill()
        assert lines == ["started\n", "[0, 1, 4, 9]\n", "[0, 1, 4, 9]\n"]
        assert "Traceback" not in script.stderr.read()
    assert len(children) >= 3
    for _ in range(300):
        if not (alive := [process for process in children if is_alive(process)]):
            break
        psutil.wait_procs(alive, 0.1)
    for process in alive:
        process.kill()
    assert not alive
    assert not list((tmp_path / "temporary").rglob("tls.key"))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_every_port_is_on_loopback(ports_before, client):
    opened = ports() - ports_before
    assert len(opened) >= 3  # scheduler, nanny and worker
    assert {address.ip for address in opened} == {"127.0.0.1"}


def test_a_client_with_another_key_is_refused(client):
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}), pytest.raises(OSError):
        Client(client.scheduler.address, security=Security.temporary(), set_as_default=False)


def test_a_worker_with_another_release_is_named(client, monkeypatch):
    real = own_versions()["zarr"]
    monkeypatch.setitem(own_versions(), "zarr", ".".join([*real.split(".")[:2], "999"]))
    Cluster(client).require()
    monkeypatch.setitem(own_versions(), "zarr", "2.18.0")
    with pytest.raises(ClusterError, match=f"worker {worker_of(client)} has zarr {real}.*zarr==2.18.0"):
        Cluster(client).require()


def test_a_scheduler_with_another_release_is_named(client, monkeypatch):
    monkeypatch.setattr("cdk_dask.cluster.checks.own_versions", lambda: own_versions() | {"cdk-dask": "99.0"})
    with pytest.raises(ClusterError, match=f"the scheduler {client.scheduler.address} has cdk-dask"):
        Cluster(client).require()


def test_a_worker_that_gets_a_task_before_its_check_refuses_it(client, work, monkeypatch):
    cluster = Cluster(client)
    cluster.require()
    monkeypatch.setitem(own_versions(), "cdk-dask", "99.0")
    with pytest.raises(ClusterError, match="a worker has cdk-dask"):
        cluster.run("stage", abs, [0], work)
    assert work.finished() == set()


def test_a_worker_that_cannot_see_the_store_is_named(client, tmp_path):
    np.save(tmp_path / "view.npy", np.ones((4, 3)))
    store = "memory://only-in-this-process"
    with pytest.raises(ClusterError, match=f"worker {worker_of(client)} cannot see {store}/zarr.json"):
        cdk_dask.ingest(store, tmp_path / "view.npy")
    with pytest.raises(ClusterError, match=f"cannot see {tmp_path}/absent .no such file"):
        Cluster(client).require(tmp_path / "absent")


def test_a_worker_that_sees_another_folder_at_the_stores_path_writes_nothing(client):
    store = Folder.at("memory://one-in-each-process")
    client.run(store.write, "zarr.json", b"{}")
    with pytest.raises(StoreError, match="a worker sees another folder"), writing(store, "scratch") as writer:
        cluster = Cluster(client)
        cluster.require(store / "zarr.json")
        cluster.run("stage", abs, [0], writer.begin())
    assert list(client.run(store.names).values()) == [["zarr.json"]]


def test_a_task_in_another_process_has_one_blas_thread(client, work):
    def threads(_=None):
        return sorted({pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"})

    client.submit(lambda: np.ones(1) and threadpool_limits(2) and None).result()
    assert client.submit(threads).result() == [2]
    assert Cluster(client).run("threads", threads, [0], work) == [[1]]
