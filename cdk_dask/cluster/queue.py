"""Start workers as jobs of SLURM, PBS, SGE or LSF, through dask-jobqueue."""

import asyncio
import getpass
import logging
import re
import subprocess
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from distributed import Client
from distributed.core import Status

from cdk_dask.cluster.keys import new_key_settings
from cdk_dask.cluster.queue_script import END_MARK, HTTP_ROUTES, SYSTEMS, Queue, cluster_options
from cdk_dask.cluster.runner import NO_WORKERS, Cluster
from cdk_dask.errors import ClusterError

log = logging.getLogger("cdk_dask")

POLL_SECONDS = 0.5
RETRY_SECONDS = 60
LISTING_SECONDS = 30  # between asking the queue about jobs that have not joined, which loads its server
STEADY_SECONDS = 30  # a job whose worker stays this long has not failed, however it ends
TRIES = 3
_ENDED = "ended early. Its log is in {}. Check python, prologue, interface and memory under cluster.queue"


@contextmanager
def queue_cluster(queue: Queue, folder: Path) -> Iterator[Client]:
    """Yield a client once the first worker has joined; cancel every job on the way out.

    The workers must see `folder`. It takes their logs and, while the cluster lives, its private key.
    """
    cluster_class = queue.cluster_class()
    logs = folder.absolute() / "workers"
    logs.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        # A job that is ending may still write its end mark while the folder is removed.
        temporary = TemporaryDirectory(prefix="private-", dir=logs.parent, ignore_cleanup_errors=True)
        private = Path(stack.enter_context(temporary))
        settings = new_key_settings(private)
        settings |= {f"distributed.{role}.http.routes": HTTP_ROUTES for role in ("scheduler", "worker")}
        stack.enter_context(dask.config.set(settings))
        options = cluster_options(queue, settings, private, logs)
        job_class = _watched(cluster_class.job_cls, private)
        try:
            cluster = stack.enter_context(cluster_class(job_cls=job_class, **options))
        except (RuntimeError, ValueError) as error:
            raise ClusterError(f"Could not start a scheduler for {queue.system}: {error}") from None
        client = stack.enter_context(Client(cluster))
        keeping = asyncio.run_coroutine_threadsafe(
            _keep_jobs(cluster, queue, logs), cluster.loop.asyncio_loop
        )
        stack.callback(keeping.cancel)
        log.info("Waiting for %s to start the first of %d workers", queue.system, queue.jobs)
        Cluster(client).require()
        yield client


def _watched(job_class: Any, marks: Path) -> Any:
    """dask-jobqueue's job, which also knows whether the queue refused it and whether its script has ended."""

    class WatchedJob(job_class):
        end_mark = marks / END_MARK

        async def start(self) -> None:
            self.end_mark = marks / f"ended-{uuid.uuid4().hex}"
            self.refusal = self.joined_at = self.failed_at = self.listed_at = None
            self.was_listed = self.has_vanished = False
            try:
                await super().start()
            except (OSError, RuntimeError, ValueError) as error:  # raised, it would stop Dask from closing
                self.refusal = str(error).rpartition("stderr:")[2].strip() or "no reason was given"
                self.status = Status.running

        def job_script(self) -> str:
            return super().job_script().replace(END_MARK, self.end_mark.name)

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed

        async def _submit_job(self, script: str) -> str:
            if not getattr(self, "use_stdin", False):
                return await super()._submit_job(script)
            with Path(script).open() as lines:  # dask-jobqueue would discard LSF's reason
                return await self._call([self.submit_command], stdin=lines)

    return WatchedJob


async def _notice_vanished(jobs: list[Any], queue: Queue) -> None:
    """A job that is cancelled while it waits leaves no end mark. One never listed may be elsewhere."""
    now = time.monotonic()
    waiting = [job for job in jobs if job.job_id and not (job.joined_at or job.failed_at or job.refusal)]
    if all(job.listed_at and now - job.listed_at < LISTING_SECONDS for job in waiting):
        return
    for job in waiting:
        job.listed_at = now
    command = [*SYSTEMS[queue.system].list_command, getpass.getuser()]
    with suppress(OSError, subprocess.SubprocessError):  # a server that does not answer has lost no job
        listing = await asyncio.to_thread(
            subprocess.run, command, capture_output=True, check=True, timeout=LISTING_SECONDS + 30
        )
        numbers = re.findall(r"(?m)^\s*(\d+)", listing.stdout.decode(errors="replace"))
        for job in waiting:
            job.was_listed |= job.job_id in numbers
            job.has_vanished = job.was_listed and job.job_id not in numbers


async def _keep_jobs(cluster: Any, queue: Queue, logs: Path) -> None:
    """Submit the jobs and replace those that end. When all keep failing, tell whoever waits for a worker."""
    failures: Counter[str] = Counter()
    tries = 1  # until a worker has shown that the job's script can work, however briefly
    cluster.scale(jobs=queue.jobs)
    while True:
        await cluster  # Dask forgets a job soon after it loses its worker, and this submits another
        await _notice_vanished(list(cluster.workers.values()), queue)
        present, now = {worker.name for worker in cluster.scheduler.workers.values()}, time.monotonic()
        if tries == 1 and any(
            e.get("action") == "add-worker" for _, e in cluster.scheduler.get_events("all")
        ):
            tries = TRIES
        for name, job in list(cluster.workers.items()):
            if name in present:
                job.joined_at = job.joined_at or now
                if now - job.joined_at > STEADY_SECONDS:
                    failures[name] = -1  # so that its own end does not count
            elif not job.failed_at and (job.refusal or job.has_vanished or job.end_mark.exists()):
                job.failed_at = now
                failures[name] += 1
                cause = f"was refused: {job.refusal}" if job.refusal else _ENDED.format(logs)
                allowed = tries
                if job.has_vanished and not job.end_mark.exists():  # that says nothing against its script
                    cause, allowed = "left the queue before its worker joined", TRIES
                if not present and all(failures[each] >= allowed for each in cluster.worker_spec):
                    message = f"Every {queue.system} job keeps failing. The last one {cause}"
                    return cluster.scheduler.set_metadata([NO_WORKERS], message)
                if failures[name]:
                    log.warning("A %s job will be tried again. It %s", queue.system, cause)
            elif job.failed_at and not job.joined_at and now - job.failed_at >= RETRY_SECONDS:
                await job.start()
        await asyncio.sleep(POLL_SECONDS)
