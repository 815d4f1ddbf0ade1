"""Start workers as jobs of SLURM, PBS, SGE or LSF, through dask-jobqueue."""

import asyncio
import logging
import shlex
import shutil
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from distributed import Client, Security

from cdk_dask.errors import ClusterError

log = logging.getLogger("cdk_dask")

POLL_SECONDS = 0.5
REMINDER_SECONDS = 60
# Dask's HTTP ports cannot be shut and take no certificate, so they stay on loopback and serve only /health.
HTTP_ADDRESS = "127.0.0.1:0"
HTTP_ROUTES = ["distributed.http.health"]


@dataclass(frozen=True)
class System:
    cluster_class: str
    submit_command: str
    account_option: str
    log_name: str
    directives: tuple[str, ...] = ()


SYSTEMS = {
    "slurm": System("SLURMCluster", "sbatch", "account", "%j.log"),
    "pbs": System("PBSCluster", "qsub", "account", "", ("-j oe",)),
    "sge": System("SGECluster", "qsub", "project", "", ("-S /bin/bash",)),
    "lsf": System("LSFCluster", "bsub", "project", "%J.log"),
}


@dataclass(frozen=True)
class Queue:
    """`jobs` workers, each one process of `cores` threads. What is None comes from Dask's configuration."""

    system: str
    jobs: int
    cores: int
    memory: str
    walltime: str | None = None
    partition: str | None = None
    account: str | None = None
    host: str | None = None
    interface: str | None = None
    python: str | None = None
    directives: Sequence[str] = ()
    prologue: Sequence[str] = ()

    def cluster_class(self) -> Any:
        """dask-jobqueue's class for this system, once it is clear that jobs can be submitted from here."""
        system = SYSTEMS[self.system]
        try:
            import cryptography  # noqa: F401
            import dask_jobqueue
        except ImportError as error:
            raise ClusterError(
                f"A queue needs {error.name}: install cdk-dask with its jobqueue extra."
            ) from None
        if not shutil.which(system.submit_command):
            raise ClusterError(
                f"cluster.queue.system is {self.system}, but there is no {system.submit_command} command "
                "here. Submit from a login node of the cluster."
            )
        return getattr(dask_jobqueue, system.cluster_class)

    def configured(self, option: str) -> Any:
        return dask.config.get(f"jobqueue.{self.system}.{option}", None)


@contextmanager
def queue_cluster(queue: Queue, folder: Path) -> Iterator[Client]:
    """Yield a client once the first worker has joined; cancel every job on the way out.

    The workers must see `folder`. It takes their logs and, while the cluster lives, its private key.
    """
    cluster_class = queue.cluster_class()
    logs = folder.absolute() / "workers"
    logs.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        private = Path(stack.enter_context(TemporaryDirectory(prefix="private-", dir=logs.parent)))
        settings = _closed_settings(private)
        stack.enter_context(dask.config.set(settings))
        try:
            cluster = stack.enter_context(cluster_class(**_options(queue, settings, private, logs)))
            cluster.sync(_submit, cluster, queue.jobs)
        except (RuntimeError, ValueError) as error:
            cause = str(error).rpartition("stderr:")[2].strip()
            raise ClusterError(f"Could not start workers on {queue.system}: {cause}") from None
        client = stack.enter_context(Client(cluster))
        _await_first_worker(client, queue, private, logs)
        replacing = asyncio.run_coroutine_threadsafe(_replace_lost_jobs(cluster), cluster.loop.asyncio_loop)
        stack.callback(replacing.cancel)
        yield client


def _closed_settings(private: Path) -> dict[str, Any]:
    """Dask settings for mutual TLS with a new certificate, which is written to `private`."""
    security = Security.temporary()
    certificate, key = private / "tls.crt", private / "tls.key"
    certificate.write_text(security.tls_ca_file)
    key.touch(mode=0o600)
    key.write_text(security.tls_worker_key)
    settings: dict[str, Any] = {
        "distributed.comm.require-encryption": True,
        "distributed.comm.tls.ca-file": str(certificate),
        "distributed.scheduler.http.routes": HTTP_ROUTES,
        "distributed.worker.http.routes": HTTP_ROUTES,
    }
    for role in ("scheduler", "worker", "client"):
        settings[f"distributed.comm.tls.{role}.cert"] = str(certificate)
        settings[f"distributed.comm.tls.{role}.key"] = str(key)
    return settings


def _options(queue: Queue, settings: dict[str, Any], private: Path, logs: Path) -> dict[str, Any]:
    # dask-jobqueue quotes nothing, so paths travel in lines of our own rather than in its options.
    system = SYSTEMS[queue.system]
    mark_end = f"mktemp {shlex.quote(str(private / 'ended.XXXXXX'))} >/dev/null"
    exports = [
        f"export DASK_{name.upper().replace('.', '__').replace('-', '_')}={shlex.quote(str(value))}"
        for name, value in settings.items()
    ]
    interface = None if queue.host else queue.interface or queue.configured("interface")
    listen = {"interface": interface} if interface else {"host": queue.host or socket.gethostname()}
    return {
        "job_name": "cdk-dask",
        "cores": queue.cores,
        "memory": queue.memory,
        "processes": 1,  # Dask notices the loss of a job only if the job is a single worker
        "walltime": _walltime(queue),
        "queue": queue.partition,
        system.account_option: queue.account,
        "interface": interface,
        "python": shlex.quote(queue.python or queue.configured("python") or sys.executable),
        "protocol": "tls://",
        "scheduler_options": {**listen, "dashboard": False, "dashboard_address": HTTP_ADDRESS},
        "worker_extra_args": [
            *queue.configured("worker-extra-args"),
            *("--no-dashboard", "--dashboard-address", HTTP_ADDRESS),
        ],
        "job_extra_directives": [
            f"-o {shlex.quote(f'{logs}/{system.log_name}')}",
            *system.directives,
            *(queue.configured("job-extra-directives") or ()),
            *queue.directives,
        ],
        "job_script_prologue": [
            f"trap {shlex.quote(mark_end)} EXIT",
            *(queue.configured("job-script-prologue") or ()),
            *queue.prologue,
            *exports,
        ],
    }


def _walltime(queue: Queue) -> str | None:
    if queue.walltime and queue.system == "lsf":  # LSF takes no seconds
        return queue.walltime.rpartition(":")[0]
    return queue.walltime


async def _submit(cluster: Any, jobs: int) -> None:
    cluster.scale(jobs=jobs)
    await cluster  # raises what the queue refused, which scale alone would only log


async def _replace_lost_jobs(cluster: Any) -> None:
    """Dask forgets a job soon after walltime or a fault takes its worker; awaiting it submits another."""
    while True:
        await asyncio.sleep(POLL_SECONDS * 10)
        try:
            await cluster
        except RuntimeError as error:
            log.warning("Could not replace a lost worker; trying again. %s", error)


def _await_first_worker(client: Client, queue: Queue, private: Path, logs: Path) -> None:
    next_reminder = 0.0
    while not client.nthreads():
        if len(list(private.glob("ended.*"))) >= queue.jobs:
            raise ClusterError(
                f"Every {queue.system} job ended before its worker reached {client.scheduler.address}. "
                f"Their logs are in {logs}. Check python, prologue and interface under cluster.queue."
            )
        if time.monotonic() >= next_reminder:
            log.info("Waiting for %s to start the first of %d workers", queue.system, queue.jobs)
            next_reminder = time.monotonic() + REMINDER_SECONDS
        time.sleep(POLL_SECONDS)
