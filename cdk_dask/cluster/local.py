"""A cluster on this machine that no other user can reach, and that needs no `__main__` guard in a script."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
import psutil
from dask.system import CPU_COUNT
from dask.utils import parse_bytes
from distributed import Client, Scheduler, SpecCluster, Worker
from distributed.comm import inproc
from distributed.system import MEMORY_LIMIT

from cdk_dask.cluster.keys import new_key_settings
from cdk_dask.errors import ClusterError, InputError

_LEAST_BYTES = 200 * 10**6  # with less, Dask would kill and restart a worker for ever
_LOOPBACK = "127.0.0.1"
_HTTP = f"{_LOOPBACK}:0"  # Dask's HTTP ports cannot be shut, so they get no routes
_SETTINGS: dict[str, Any] = {
    "scheduler-address": None,
    "scheduler-file": None,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.limit": "1h",  # compiling holds the GIL, and that is no fault
}


@contextmanager
def local_client(workers: int | None, memory: str | int | None) -> Iterator[Client]:
    try:
        limit = MEMORY_LIMIT if memory is None else parse_bytes(memory)
    except ValueError:
        limit = 0
    if limit <= 0:
        raise InputError(f"memory must be a size such as 8GB, not {memory!r}")
    processes = workers or (0 if memory is None else CPU_COUNT)
    if processes and limit // processes < _LEAST_BYTES:
        raise InputError(
            f"a worker needs {_LEAST_BYTES / 1e6:.0f} MB to start, and would get "
            f"{limit / processes / 1e6:.0f} MB; give more --memory or fewer --workers"
        )
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        stack.enter_context(
            dask.config.set(_SETTINGS | (new_key_settings(folder) if processes else _in_process()))
        )
        place = {"protocol": "tls://", "host": _LOOPBACK} if processes else {"protocol": "inproc://"}
        place |= {"dashboard_address": _HTTP}
        size = {"nthreads": CPU_COUNT, "memory_limit": limit, "local_directory": folder}
        # Not LocalCluster: its worker's HTTP port is on every interface, unless it also has a dashboard.
        cluster = SpecCluster(
            scheduler={"cls": Scheduler, "options": {**place, "port": 0, "dashboard": False}},
            workers={} if processes else {0: {"cls": Worker, "options": place | size}},
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        for worker in cluster.workers.values():  # after an interrupt, a running task must not delay the end
            stack.callback(cluster.sync, worker.close, executor_wait=False)
        client = stack.enter_context(Client(cluster))
        if processes:
            stack.enter_context(_worker_processes(client, processes, limit // processes, folder))
        yield client


def _in_process() -> dict[str, Any]:
    """Settings for a scheduler and a worker that talk through queues, with no port."""
    # Dask would look up the outward route, only to put an address in the queues' names.
    inproc.global_manager._ip = inproc.global_manager._ip or _LOOPBACK
    # The worker holds no results to spill, and the caller's own arrays must not pause it.
    settings = {f"distributed.worker.memory.{action}": False for action in ("target", "spill", "pause")}
    return settings | {"distributed.comm.require-encryption": False}


@contextmanager
def _worker_processes(client: Client, count: int, memory: int, folder: str) -> Iterator[None]:
    """Started as a command: `multiprocessing` would run the caller's script again in each worker."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("local_workers.py")), folder]
    command += [client.scheduler.address, "--nworkers", str(count), "--nthreads", "1"]
    command += ["--memory-limit", str(memory), "--local-directory", folder, "--death-timeout", "300"]
    command += ["--host", _LOOPBACK, "--protocol", "tls", "--no-dashboard", "--dashboard-address", _HTTP]
    environment = {
        # Dask's variables are in its configuration already, and would override what is set above.
        **{name: value for name, value in os.environ.items() if not name.startswith("DASK_")},
        "CDK_DASK_WORKER_CONFIG": dask.config.serialize(dask.config.config),
        "PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in sys.path),
    }
    with tempfile.TemporaryFile("w+") as output:
        # In a session of their own, Ctrl-C reaches only the client, which then ends them.
        streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
        with psutil.Popen(command, env=environment, start_new_session=True, **streams) as parent:
            try:
                while len(client.nthreads()) < count:
                    if parent.poll() is not None:
                        output.seek(0)
                        raise ClusterError(f"the local workers did not start:\n{output.read()[-1000:]}")
                    time.sleep(0.05)
                yield
            finally:
                # Every write is atomic, so there is nothing to wait for.
                with suppress(psutil.NoSuchProcess):
                    for process in [parent, *parent.children(recursive=True)]:
                        with suppress(psutil.NoSuchProcess):
                            process.kill()
