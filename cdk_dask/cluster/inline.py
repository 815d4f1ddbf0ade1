"""No cluster at all, for a job that takes less time than starting one."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import psutil

from cdk_dask.cluster.runner import Cluster
from cdk_dask.cluster.tasks import thread_pools
from cdk_dask.store import Work


class Inline(Cluster):
    """Runs each task in the calling thread, and records none: such a job is not worth resuming."""

    def __init__(self) -> None:
        self.seconds = {}

    def require(self, *paths: object) -> None:
        """The caller is the only worker."""

    def task_memory(self) -> int:
        return int(psutil.virtual_memory().total)

    def run(
        self, stage: str, task: Callable[..., Any], items: Sequence[Any], work: Work, *shared: Any
    ) -> list:
        started = time.perf_counter()
        with thread_pools().limit(limits=1):  # as on a worker, so that sums round alike
            results = [task(*shared, item) for item in items]
        self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - started
        return results


def in_task() -> bool:
    """Whether a Dask worker is running this thread."""
    if "distributed" not in sys.modules:
        return False
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True
