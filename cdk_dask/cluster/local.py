"""A cluster on this machine, on loopback, that also works from a script with no `__main__` guard."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import dask
import psutil
from dask.system import CPU_COUNT
from dask.utils import parse_bytes
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from cdk_dask.errors import ClusterError, InputError

_LOOPBACK = "127.0.0.1"
_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.limit": "1h",  # compiling holds the GIL, and that is no fault
}
# A worker in this process holds no results to spill, and the caller's own arrays must not pause it.
_IN_PROCESS = {f"distributed.worker.memory.{action}": False for action in ("target", "spill", "pause")}


@contextmanager
def local_client(workers: int | None, memory: str | int | None) -> Iterator[Client]:
    try:
        limit = MEMORY_LIMIT if memory is None else parse_bytes(memory)
    except ValueError:
        raise InputError(f"memory must be a size such as 8GB, not {memory!r}") from None
    processes = workers or (0 if memory is None else CPU_COUNT)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS if processes else _SETTINGS | _IN_PROCESS))
        stack.enter_context(_quiet_logs())
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        cluster = LocalCluster(
            n_workers=0 if processes else 1,
            threads_per_worker=CPU_COUNT,
            processes=False,
            protocol="tcp://",
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=folder,
            memory_limit=limit,
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        client = stack.enter_context(Client(cluster))
        if processes:
            stack.enter_context(_worker_processes(client, processes, limit // processes, folder))
        yield client


@contextmanager
def _worker_processes(client: Client, count: int, memory: int, folder: str) -> Iterator[None]:
    """Started as a command: `multiprocessing` would run the caller's script again in each worker."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address]
    command += ["--nworkers", str(count), "--nthreads", "1", "--memory-limit", str(memory)]
    command += ["--host", _LOOPBACK, "--no-dashboard", "--dashboard-address", f"{_LOOPBACK}:0"]
    command += ["--local-directory", folder, "--death-timeout", "60"]
    environment = {
        **os.environ,
        "DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(dask.config.config),
        # Dask's default gives every freed block back to the system, and each is then paged in again.
        "DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON__MALLOC_TRIM_THRESHOLD_": str(128 << 20),
        "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    }
    with tempfile.TemporaryFile("w+") as output:
        parent = psutil.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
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
            parent.wait()


@contextmanager
def _quiet_logs() -> Iterator[None]:
    """A task's failure reaches the caller as an exception; the worker's log would say it again."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
