"""What happens around a task, on its worker."""

from __future__ import annotations

import ctypes
import pickle
import sys
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from cdk_dask.cluster.checks import Versions, check_versions, own_versions
from cdk_dask.store import Work

_MALLOPT = {-1: 128 << 20, -3: 32 << 20}  # glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, in bytes
_PROCESS = uuid.uuid4().hex


@dataclass(frozen=True)
class Call:
    """A task, pickled, so that Dask does not search its arguments and the scheduler imports no numerics."""

    name: str
    work: Work
    versions: Versions
    task_and_shared: bytes
    item: bytes
    client_process: str = field(default_factory=lambda: _PROCESS)

    def __call__(self) -> Any:
        # A worker that joins late can be given a task before the client has checked it.
        check_versions("a worker", own_versions(), self.versions)
        return self.work.once(self.name, self._run)

    def _run(self) -> Any:
        task, shared = pickle.loads(self.task_and_shared)
        item = pickle.loads(self.item)
        if self.client_process != _PROCESS:
            _tune_worker()
        with thread_pools().select(user_api="openmp").limit(limits=1):  # each thread has its own setting
            return task(*shared, item)


def _tune_worker() -> None:
    """These settings are never restored, because the worker's other threads are running tasks too."""
    thread_pools().limit(limits=1)
    if sys.platform == "linux":
        # Dask's default gives every freed block back to the system, and each is then paged in again.
        with suppress(AttributeError):  # another C library
            for option, size in _MALLOPT.items():
                ctypes.CDLL(None).mallopt(option, size)


def thread_pools() -> ThreadpoolController:
    """The BLAS and OpenMP libraries in this process."""
    return _thread_pools(len(sys.modules))


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them is slow, and only an import loads another."""
    return ThreadpoolController()
