"""Start workers as jobs of SLURM, PBS, SGE or LSF, through dask-jobqueue."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from distributed import Client
from distributed.core import Status

from cdk_dask.cluster.keys import new_key_settings
from cdk_dask.cluster.queue_script import HTTP_ROUTES, Queue, cluster_options
from cdk_dask.errors import ClusterError

log = logging.getLogger("cdk_dask")

POLL_SECONDS = 0.5
REMINDER_SECONDS = 60
RETRY_SECONDS = 60


@contextmanager
def queue_cluster(queue: Queue, folder: Path) -> Iterator[Client]:
    """Yield a client once the first worker has joined; cancel every job on the way out.

    The workers must see `folder`. It takes their logs and, while the cluster lives, its private key.
    """
    cluster_class = queue.cluster_class()
    logs = folder.absolute() / "workers"
    logs.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        # A job that is ending may still leave its mark here.
        temporary = TemporaryDirectory(prefix="private-", dir=logs.parent, ignore_cleanup_errors=True)
        private = Path(stack.enter_context(temporary))
        settings = new_key_settings(private)
        settings |= {f"distributed.{role}.http.routes": HTTP_ROUTES for role in ("scheduler", "worker")}
        stack.enter_context(dask.config.set(settings))
        options = cluster_options(queue, settings, private, logs)
        try:
            cluster = stack.enter_context(cluster_class(job_cls=_refusable(cluster_class.job_cls), **options))
        except (RuntimeError, ValueError) as error:
            raise ClusterError(f"Could not start a scheduler for {queue.system}: {error}") from None
        refused = cluster.sync(_submit, cluster, queue.jobs)
        if len(refused) == queue.jobs:
            raise ClusterError(f"Could not start workers on {queue.system}: {refused[0]}")
        if refused:
            log.warning(
                "%d of %d jobs were refused and will be tried again: %s", len(refused), queue.jobs, refused[0]
            )
        client = stack.enter_context(Client(cluster))
        _await_first_worker(client, queue.system, queue.jobs - len(refused), private, logs)
        replacing = asyncio.run_coroutine_threadsafe(_replace_lost_jobs(cluster), cluster.loop.asyncio_loop)
        stack.callback(replacing.cancel)
        yield client


def _refusable(job_class: Any) -> Any:
    """A job that keeps the queue's refusal. If it raised, Dask could no longer close the cluster."""

    class Job(job_class):
        refusal: str | None = None

        async def start(self) -> None:
            try:
                await super().start()
                self.refusal = None
            except (OSError, RuntimeError, ValueError) as error:
                self.refusal = str(error).rpartition("stderr:")[2].strip() or "no reason was given"
                self.status = Status.running

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed

        async def _submit_job(self, script: str) -> str:
            if not getattr(self, "use_stdin", False):
                return await super()._submit_job(script)
            with Path(script).open() as lines:  # dask-jobqueue would discard LSF's reason
                return await self._call([self.submit_command], stdin=lines)

    return Job


async def _submit(cluster: Any, jobs: int) -> list[str]:
    """The queue's reason for each job that it refused."""
    cluster.scale(jobs=jobs)
    await cluster
    return [job.refusal for job in cluster.workers.values() if job.refusal]


async def _replace_lost_jobs(cluster: Any) -> None:
    """Dask forgets a job soon after walltime or a fault takes its worker; awaiting it submits another."""
    while True:
        await asyncio.sleep(POLL_SECONDS)
        await cluster
        if refused := [job for job in cluster.workers.values() if job.refusal]:
            await asyncio.sleep(RETRY_SECONDS)
            for job in refused:
                await job.start()
            if causes := [job.refusal for job in refused if job.refusal]:
                log.warning("The queue still refuses %d jobs: %s", len(causes), causes[0])


def _await_first_worker(client: Client, system: str, jobs: int, private: Path, logs: Path) -> None:
    next_reminder = 0.0
    while not client.nthreads():
        if len(list(private.glob("ended.*"))) >= jobs:
            raise ClusterError(
                f"Every {system} job ended before its worker reached {client.scheduler.address}. "
                f"Their logs are in {logs}. Check python, prologue and interface under cluster.queue."
            )
        if time.monotonic() >= next_reminder:
            log.info("Waiting for %s to start the first of %d workers", system, jobs)
            next_reminder = time.monotonic() + REMINDER_SECONDS
        time.sleep(POLL_SECONDS)
