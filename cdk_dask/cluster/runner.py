"""Running a stage's tasks: a few at a time, each recorded when done, with progress."""

from __future__ import annotations

import logging
import queue
import sys
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from cdk_dask.cluster.checks import check_workers
from cdk_dask.errors import ClusterError
from cdk_dask.store import Work

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("cdk_dask")
_USABLE = 0.75  # Dask pauses a worker at 80% of its limit
_IDLE_BYTES = 400 << 20  # a worker with its libraries loaded


class Cluster:
    """A connected cluster. `seconds` adds up the time of each stage run on it."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.seconds: dict[str, float] = {}
        self._paths: list[str] = []
        self._checked: set[str] = set()

    def require(self, *paths: object) -> None:
        """Every worker, now and as more join, must have matching packages and see these paths."""
        self._paths += map(str, paths)
        self._checked.clear()
        with self._naming_failures():
            self._threads()

    def task_memory(self) -> int:
        """Bytes that one task may use on the worker that has least for each thread."""
        with self._naming_failures():
            self._threads()
            workers = self.client.run(_memory_probe(), on_error="ignore").values()
        return max(0, min(int((limit * _USABLE - _IDLE_BYTES) / threads) for limit, threads in workers))

    def run(
        self, stage: str, task: Callable[..., Any], items: Sequence[Any], work: Work, *shared: Any
    ) -> list:
        """`task(*shared, item)` for each item that `work` has no record of. Returns every result, in order.

        A task writes its blocks to a store and returns small JSON data, so the scheduler holds nothing.
        """
        started = time.perf_counter()
        names = [f"{stage.replace(' ', '-')}-{index}" for index in range(len(items))]
        finished = work.finished()
        results = {name: kept[0] for name in names if name in finished and (kept := work.recall(name))}
        if results:
            log.info("%s: resuming, %d of %d tasks were already done", stage, len(results), len(names))
        waiting = deque((name, item) for name, item in zip(names, items, strict=True) if name not in results)
        running: dict[Any, str] = {}
        ended: queue.SimpleQueue = queue.SimpleQueue()
        # The limit is for workers inside this process: it is undone here when the stage ends.
        with self._naming_failures(), threadpool_limits(1), _progress(stage, len(names), len(results)) as bar:
            try:
                while waiting or running:
                    window = 2 * self._threads()
                    while waiting and len(running) < window:
                        name, item = waiting.popleft()
                        call = _Call(task, (*shared, item), work, name)
                        future = self.client.submit(call, key=f"{name}-{uuid.uuid4().hex[:8]}")
                        running[future] = name
                        future.add_done_callback(ended.put)
                    try:
                        future = ended.get(timeout=1)
                    except queue.Empty:
                        continue
                    if future.status in ("pending", "lost"):  # its worker died holding the result
                        future.add_done_callback(ended.put)
                        continue
                    results[running[future]] = future.result()
                    del running[future]
                    bar.update()
            finally:
                for future in running:  # an interrupt or a failure: drop what has not started
                    future.release()
        self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - started
        return [results[name] for name in names]

    def _threads(self) -> int:
        """Wait for a worker if there is none, and check the ones that are new."""
        said = -float("inf")
        while True:
            if self.client.status != "running":
                raise ConnectionError("the connection closed")
            if threads := self.client.nthreads():
                break
            if time.monotonic() - said > 60:
                log.warning("Waiting for workers to join %s", self.client.scheduler.address)
                said = time.monotonic()
            time.sleep(0.2)
        if new := sorted(set(threads) - self._checked):
            check_workers(self.client, new, self._paths)
            self._checked.update(new)
        return sum(threads.values())

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        again = "Finished work is kept: run the same command again to resume"
        try:
            yield
        except KilledWorker as error:
            raise ClusterError(
                f"{error.task} killed several workers; give them more memory. {again}"
            ) from None
        except (CancelledError, CommClosedError, ConnectionError, TimeoutError) as error:
            raise ClusterError(f"lost the scheduler ({error}). {again}") from None


def worker_memory_for(task_memory: int) -> int:
    """The limit, rounded up, at which a worker with one thread allows a task this much."""
    return int((task_memory + _IDLE_BYTES) / _USABLE // 1e8 + 1) * 10**8


class _Call:
    """One opaque callable, so that Dask does not search the arguments for tasks and collections."""

    def __init__(self, task: Callable[..., Any], arguments: tuple, work: Work, name: str) -> None:
        self.task, self.arguments, self.work, self.name = task, arguments, work, name

    def __call__(self) -> Any:
        if kept := self.work.recall(self.name):
            return kept[0]
        threadpool_limits(1)
        result = self.task(*self.arguments)
        self.work.record(self.name, result)
        return result


def _memory_probe() -> Callable[..., tuple[int, int]]:
    def probe(dask_worker: Any) -> tuple[int, int]:
        from distributed.system import MEMORY_LIMIT

        return dask_worker.memory_manager.memory_limit or MEMORY_LIMIT, dask_worker.state.nthreads

    return probe


def _progress(stage: str, total: int, done: int) -> tqdm:
    notebook = "ipykernel" in sys.modules
    live = notebook or sys.stderr.isatty()  # a log file gets a line now and then, not a flicker
    return tqdm(
        desc=stage,
        total=total,
        initial=done,
        unit="task",
        file=sys.stdout if notebook else sys.stderr,
        delay=0 if notebook else 1 if live else 5,
        mininterval=0.2 if live else 10,
        disable=total == done or not log.isEnabledFor(logging.WARNING),
    )
