"""What is asked of a queue, and the options that make dask-jobqueue write its job script."""

import shlex
import shutil
import signal
import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask

from cdk_dask.errors import ClusterError

# Dask's HTTP ports cannot be shut and take no certificate, so they stay on loopback and serve only /health.
HTTP_ADDRESS = "127.0.0.1:0"
HTTP_ROUTES = ["distributed.http.health"]
END_MARK = "CDK_DASK_END_MARK"  # in a job's script, stands for the name of the file that it leaves on exit


@dataclass(frozen=True)
class System:
    cluster_class: str
    submit_command: str
    account_option: str
    log_name: str
    list_command: tuple[str, ...]  # with a user's name, it prints the numbers of their jobs
    directives: tuple[str, ...] = ()


SYSTEMS = {
    "slurm": System(
        "SLURMCluster", "sbatch", "account", "%j.log", ("squeue", "--all", "--format=%i", "--user")
    ),
    "pbs": System("PBSCluster", "qsub", "account", "", ("qstat", "-u"), ("-j oe",)),
    "sge": System("SGECluster", "qsub", "project", "", ("qstat", "-u"), ("-S /bin/bash",)),
    "lsf": System("LSFCluster", "bsub", "project", "%J.log", ("bjobs", "-u")),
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
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            import dask_jobqueue
        except ImportError as error:
            raise ClusterError(
                f"A queue needs {error.name}: install cdk-dask with its jobqueue extra."
            ) from None
        if signal.getsignal(signal.SIGINT) is not on_interrupt:  # the import makes Ctrl-C exit with success
            signal.signal(signal.SIGINT, on_interrupt)
        if not shutil.which(system.submit_command):
            raise ClusterError(
                f"cluster.queue.system is {self.system}, but there is no {system.submit_command} command "
                "here. Submit from a login node of the cluster."
            )
        return getattr(dask_jobqueue, system.cluster_class)

    def configured(self, option: str) -> Any:
        return dask.config.get(f"jobqueue.{self.system}.{option}", None)


def cluster_options(queue: Queue, settings: dict[str, Any], private: Path, logs: Path) -> dict[str, Any]:
    # dask-jobqueue quotes nothing, so paths travel in lines of our own rather than in its options.
    system = SYSTEMS[queue.system]
    mark_end = f"touch {shlex.quote(str(private / END_MARK))} 2>/dev/null"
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
