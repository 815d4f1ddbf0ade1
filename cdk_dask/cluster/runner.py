"""Running a stage's tasks: a few at a time, each recorded when done, with progress."""

from __future__ import annotations

import logging
import queue
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import cloudpickle

from cdk_dask.cluster.checks import check_scheduler, check_workers, own_versions
from cdk_dask.cluster.tasks import Call, thread_pools
from cdk_dask.errors import ClusterError
from cdk_dask.progress import Progress
from cdk_dask.store import Work

if TYPE_CHECKING:
    from distributed import Client, Future

log = logging.getLogger("cdk_dask")
_USABLE = 0.75  # Dask pauses a worker at 80% of its limit
_IDLE_BYTES = 400 << 20  # a worker with its libraries loaded
_LOOK_SECONDS = 0.5  # between looks at which workers there are
_REMINDER_SECONDS = 60
_STALL_SECONDS = 10  # between looks for paused workers, while no task ends
_BACKLOG = (
    32  # tasks submitted beyond the workers' needs, from which an adaptive cluster sees that it should grow
)
NO_WORKERS = "cdk-dask-no-workers"  # the scheduler's metadata under this key says why none will come
_AGAIN = "Finished work is kept: run the same command again to resume"


class Cluster:
    """A connected cluster. `seconds` adds up the time of each stage run on it."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.seconds: dict[str, float] = {}
        self._paths: list[str] = []
        self._checked: set[str] = set()
        self._thread_count, self._next_look = 0, 0.0
        self._demand: Future | None = None

    def close(self) -> None:
        """Let an adaptive cluster retire its last worker."""
        self._demand = None

    def require(self, *paths: object) -> None:
        """Every worker, now and as more join, must have matching packages and see these paths."""
        self._paths += map(str, paths)
        self._checked.clear()
        with self._talking():
            check_scheduler(self.client)
        self._look()

    def task_memory(self) -> int:
        """Bytes that one task may use on the worker that has least for each thread."""
        self._look()
        while not (workers := self._states()):  # the only one may die between the two questions
            self._look()
        return max(0, min(int((each["limit"] * _USABLE - _IDLE_BYTES) / each["threads"]) for each in workers))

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
        common = cloudpickle.dumps((task, shared))
        calls = deque(
            Call(name, work, own_versions(), common, cloudpickle.dumps(item))
            for name, item in zip(names, items, strict=True)
            if name not in results
        )
        # The limit is for workers inside this process, which gets its threads back when the stage ends.
        with thread_pools().limit(limits=1), Progress(stage, len(names), len(results)) as bar:
            results |= self._results(calls, bar)
        self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - started
        return [results[name] for name in names]

    def _results(self, waiting: deque[Call], bar: Progress) -> dict[str, Any]:
        results: dict[str, Any] = {}
        running: dict[Future, Call] = {}
        ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        quiet_since, was_stalled = time.monotonic(), False
        try:
            while waiting or running:
                if time.monotonic() >= self._next_look:
                    self._look()
                while waiting and len(running) < 2 * self._thread_count + _BACKLOG:
                    call = waiting.popleft()
                    with self._talking():
                        key = f"{call.name}-{uuid.uuid4().hex[:8]}"
                        future = self.client.submit(call, key=key, priority=-len(results) - len(running))
                    running[future] = call
                    future.add_done_callback(ended.put)
                try:
                    future = ended.get(timeout=_LOOK_SECONDS)
                except queue.Empty:
                    if time.monotonic() - quiet_since > _STALL_SECONDS:
                        quiet_since, was_stalled = time.monotonic(), self._is_stalled(was_stalled)
                        while was_stalled and running:  # Dask would leave them with the paused workers
                            future, call = running.popitem()
                            future.release()
                            waiting.appendleft(call)
                    continue
                if future not in running:
                    continue
                if future.status in ("pending", "lost"):  # its worker died holding the result
                    future.add_done_callback(ended.put)
                    continue
                results[running[future].name] = self._result(future, running[future].name)
                del running[future]
                quiet_since, was_stalled = time.monotonic(), False
                bar.update()
        finally:
            for future in running:  # an interrupt or a failure: drop what has not started
                future.release()
        return results

    def _is_stalled(self, was_stalled: bool) -> bool:
        """Whether a worker is paused and no task runs. If all stay paused, the job cannot go on."""
        workers = self._states()
        paused = [each for each in workers if each["paused"]]
        if not paused or any(each["executing"] for each in workers):
            return False
        if was_stalled and len(paused) == len(workers):
            raise ClusterError(
                f"every worker is paused, because it uses most of its {paused[0]['limit'] / 1e6:,.0f} MB of "
                f"memory. Give each more, as with fewer --workers or a larger --memory. {_AGAIN}"
            )
        return True

    def _states(self) -> list[dict[str, Any]]:
        with self._talking():
            return list(self.client.run(_state_probe(), on_error="ignore").values())

    def _result(self, future: Future, name: str) -> Any:
        from distributed import KilledWorker

        with self._talking():
            error = future.exception() if future.status == "error" else None
            if error is None:
                return future.result()
        if isinstance(error, KilledWorker | MemoryError):
            cause = "ran out of memory" if isinstance(error, MemoryError) else "was running when workers died"
            raise ClusterError(f"the task {name} {cause}; give the workers more memory a thread. {_AGAIN}")
        self._look()  # if a new worker is the cause, its check says so more clearly
        raise error

    def _look(self) -> None:
        """Wait for a worker if there is none, and check the ones that are new."""
        reminder = 0.0
        with self._talking():
            while not (threads := self.client.nthreads()):
                if cause := self.client.get_metadata(NO_WORKERS, None):
                    raise ClusterError(f"{cause}. {_AGAIN}")
                # An adaptive cluster starts a worker only for a task, and keeps one that holds a result.
                self._demand = self._demand or self.client.submit(int, pure=False)
                if time.monotonic() >= reminder:
                    log.warning("Waiting for workers to join %s", self.client.scheduler.address)
                    reminder = time.monotonic() + _REMINDER_SECONDS
                time.sleep(0.2)
                self._check_connected()
            if new := sorted(set(threads) - self._checked):
                self._checked |= check_workers(self.client, new, self._paths)
        self._thread_count, self._next_look = sum(threads.values()), time.monotonic() + _LOOK_SECONDS

    def _check_connected(self) -> None:
        if self.client.status != "running":
            raise ConnectionError("the connection closed")

    @contextmanager
    def _talking(self) -> Iterator[None]:
        """Wrap only calls to the scheduler, so that a task's own OSError is not read as a lost scheduler."""
        try:
            self._check_connected()
            yield
        except (CancelledError, OSError):
            raise ClusterError(f"lost the scheduler, or it cancelled the tasks. {_AGAIN}") from None


def worker_memory_for(task_memory: int) -> int:
    """The limit, rounded up, at which a worker with one thread allows a task this much."""
    return int((task_memory + _IDLE_BYTES) / _USABLE // 1e8 + 1) * 10**8


def _state_probe() -> Callable[..., dict[str, Any]]:
    def probe(dask_worker: Any) -> dict[str, Any]:
        from distributed.system import MEMORY_LIMIT

        limit, state = dask_worker.memory_manager.memory_limit or MEMORY_LIMIT, dask_worker.state
        paused = dask_worker.status.name == "paused"
        return {
            "limit": limit,
            "threads": state.nthreads,
            "paused": paused,
            "executing": state.executing_count,
        }

    return probe
