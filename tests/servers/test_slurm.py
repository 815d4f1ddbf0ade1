"""Jobs on a real one-node SLURM."""

import getpass
import os
import shutil
import signal
import socket
import threading
import time
from contextlib import ExitStack

import dask
import pytest

from cdk_dask.cluster import connect
from cdk_dask.cluster.queue import POLL_SECONDS, queue_cluster
from cdk_dask.cluster.queue_script import Queue
from cdk_dask.errors import ClusterError
from tests.servers.programs import LOOPBACK, PATH, call, free_ports, serving, until

pytestmark = pytest.mark.servers
QUEUE = {"system": "slurm", "jobs": 2, "cores": 1, "memory": "2GB", "walltime": "00:20:00", "host": LOOPBACK}
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
KillWait=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes={host} Default=YES State=UP
PartitionName=shut Nodes={host} State=DOWN
"""


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    host = socket.gethostname().partition(".")[0]
    text = CONFIGURATION.format(host=host, ports=free_ports(2), user=getpass.getuser(), folder=folder)
    (folder / "slurm.conf").write_text(text)
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "munge.key").touch(mode=0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    env = {"SLURM_CONF": str(folder / "slurm.conf")}
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    munge = ["munged", "--foreground", "--force", f"--origin={LOOPBACK}", f"--socket={folder}/munge.socket"]
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        stack.enter_context(serving(folder / "munge.log", *munge, *files))
        until((folder / "munge.socket").exists, "munge")
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(serving(folder / f"{daemon}.log", daemon, "-D", env=env))
        until(lambda: "idle" in call("sinfo", env=env, check=False).stdout, "the node", 60)
        patch.setenv("SLURM_CONF", env["SLURM_CONF"])
        patch.setenv("PATH", PATH)
        yield env
        call("scancel", "--name", "cdk-dask", env=env)
        until(lambda: not queued(env), "an empty queue")


def queued(slurm):
    return call("squeue", "--noheader", "--format=%i", env=slurm).stdout.split()


def test_a_detached_job_gives_the_local_scores_and_leaves_nothing(slurm, job, tmp_path):
    folder = tmp_path / "it's a $folder"
    folder.mkdir()
    file = job.write(folder, cluster={"queue": QUEUE})
    call("cdk-dask", "submit", file, "--detach", env=slurm)
    assert call("cdk-dask", "submit", file, "--wait").stdout.startswith("finished")
    assert (folder / "out/annotations.csv").read_text() == job.annotations
    until(lambda: not queued(slurm), "an empty queue")
    record = folder / "job.yaml.record"
    assert "Registered to" in "".join(log.read_text() for log in record.glob("workers/*.log"))
    assert "tcp://" not in "".join(log.read_text() for log in record.glob("workers/*.log"))
    assert not list(record.rglob("*.key"))


@pytest.mark.parametrize("by", ["--cancel", "hang-up"])
def test_a_job_says_that_it_waits_and_cancelling_empties_the_queue(slurm, job, tmp_path, by):
    file = job.write(tmp_path, cluster={"queue": QUEUE | {"partition": "shut"}})
    command = ["env", "--default-signal=HUP", "cdk-dask", "submit", file]  # the tests may run under nohup
    with serving(tmp_path / "log", *command, env=slurm) as client:
        until(lambda: "Waiting for slurm" in (tmp_path / "log").read_text(), "a word of the wait")
        until(lambda: len(queued(slurm)) == 2, "both jobs")
        if by == "hang-up":
            client.send_signal(signal.SIGHUP)
        ended = call("cdk-dask", "submit", file, "--wait" if by == "hang-up" else by, check=False)
        assert ended.stdout.startswith("cancelled")
        assert client.wait(60) == 1
    assert not queued(slurm)


def test_a_worker_that_the_queue_takes_is_replaced(slurm, tmp_path):
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "0.1s"}),
        queue_cluster(Queue(**QUEUE | {"jobs": 1}), tmp_path) as client,
    ):
        (first,) = client.nthreads()
        call("scancel", *queued(slurm), env=slurm)  # as walltime does
        until(lambda: set(client.nthreads()) - {first}, "a new worker")
        assert client.submit(abs, -3).result(60) == 3
    until(lambda: not queued(slurm), "an empty queue")


def test_a_job_that_is_cancelled_while_it_waits_is_replaced(slurm, tmp_path, monkeypatch, caplog):
    holding = tmp_path / "sbatch"  # the first job is held, and an administrator then cancels it
    hold = f"mkdir {tmp_path}/once 2>/dev/null && hold=--hold"
    holding.write_text(f'#!/bin/sh\n{hold}\nexec {shutil.which("sbatch")} $hold "$@"\n')
    holding.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{PATH}")
    monkeypatch.setattr("cdk_dask.cluster.queue.RETRY_SECONDS", 0)
    monkeypatch.setattr("cdk_dask.cluster.queue.LISTING_SECONDS", 0)

    def cancel():
        until(lambda: queued(slurm), "the held job")
        time.sleep(6 * POLL_SECONDS)
        call("scancel", *queued(slurm), env=slurm)

    threading.Thread(target=cancel, daemon=True).start()
    with queue_cluster(Queue(**QUEUE | {"jobs": 1}), tmp_path) as client:
        assert "will be tried again. It left the queue before its worker joined" in caplog.text
        assert client.submit(abs, -3).result(60) == 3
    until(lambda: not queued(slurm), "an empty queue")


def test_a_job_that_is_refused_at_first_is_tried_again(slurm, tmp_path, monkeypatch, caplog):
    limit = tmp_path / "sbatch"  # a site's limit on jobs, which refuses one
    refuse = f"mkdir {tmp_path}/once 2>/dev/null && echo too many jobs >&2 && exit 1"
    limit.write_text(f'#!/bin/sh\n{refuse}\nexec {shutil.which("sbatch")} "$@"\n')
    limit.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{PATH}")
    monkeypatch.setattr("cdk_dask.cluster.queue.RETRY_SECONDS", 0)
    with queue_cluster(Queue(**QUEUE), tmp_path) as client:
        assert "will be tried again. It was refused: too many jobs" in caplog.text
        until(lambda: len(client.nthreads()) == 2, "the second worker")
    until(lambda: not queued(slurm), "an empty queue")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"partition": "none"}, "[Ii]nvalid partition"),
        ({"python": "/no/python"}, "Every slurm job keeps failing"),
    ],
)
def test_workers_that_cannot_start_are_an_error_and_not_a_wait(slurm, tmp_path, change, message):
    with pytest.raises(ClusterError, match=message), queue_cluster(Queue(**QUEUE | change), tmp_path):
        pass


def test_a_job_that_dies_before_joining_is_replaced_until_it_keeps_dying(slurm, tmp_path, monkeypatch):
    monkeypatch.setattr("cdk_dask.cluster.queue.RETRY_SECONDS", 0)
    starts = tmp_path / "starts"
    only_first_and_third = [f"echo >> {starts}", f"case $(wc -l < {starts}) in 1|3) ;; *) exit 1 ;; esac"]
    monkeypatch.setattr("cdk_dask.cluster.queue.STEADY_SECONDS", -1)
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "0.1s"}),
        queue_cluster(Queue(**QUEUE | {"jobs": 1, "prologue": only_first_and_third}), tmp_path) as client,
    ):
        (first,) = client.nthreads()
        time.sleep(4 * POLL_SECONDS)  # a worker counts as steady only once it has been seen
        call("scancel", *queued(slurm), env=slurm)
        until(lambda: set(client.nthreads()) - {first}, "the third job's worker")
        time.sleep(4 * POLL_SECONDS)
        call("scancel", *queued(slurm), env=slurm)
        until(lambda: not client.nthreads(), "the worker's end")
        with pytest.raises(ClusterError, match="Every slurm job keeps failing"), connect() as cluster:
            cluster.task_memory()
    assert 5 <= len(starts.read_text()) <= 7
