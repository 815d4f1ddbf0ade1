"""What happens around a task, on its worker."""

from __future__ import annotations

import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from threadpoolctl import LibController, ThreadpoolController

from cdk_dask.cluster.checks import Versions, check_versions, own_versions
from cdk_dask.store import Work


@dataclass(frozen=True)
class Call:
    """Opaque, so that Dask searches no argument for tasks, and the scheduler imports none of the numerics."""

    name: str
    work: Work
    versions: Versions
    task_and_shared: bytes
    item: bytes

    def __call__(self) -> Any:
        # A worker that joins late can be given a task before the client has checked it.
        check_versions("a worker", own_versions(), self.versions)
        return self.work.once(self.name, self._run)

    def _run(self) -> Any:
        task, shared = pickle.loads(self.task_and_shared)
        item = pickle.loads(self.item)
        with _one_thread_each():
            return task(*shared, item)


_lock = threading.Lock()
_running = 0
_threads_before: dict[str, tuple[LibController, int]] = {}


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """BLAS has one setting for the process, which may be the caller's: the last task to end restores it."""
    global _running
    with _lock:
        for library in _libraries(len(sys.modules)):
            _threads_before.setdefault(library.filepath, (library, library.num_threads))
            library.set_num_threads(1)
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            while _threads_before and not _running:
                library, threads = _threads_before.popitem()[1]
                library.set_num_threads(threads)


@lru_cache(maxsize=1)
def _libraries(modules: int) -> list[LibController]:
    """Finding them is slow, and only an import loads another."""
    return ThreadpoolController().lib_controllers
