"""A job's status and log, in a local folder. A lock there shows that its process is alive."""

from __future__ import annotations

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cdk_dask.errors import CdkError, InputError, StoreError
from cdk_dask.store import Folder

POLL_SECONDS = 0.2
_STATUS = "status.json"
_LOOK_SECONDS = 0.1  # a reader of the status holds the lock for less than this


@dataclass(frozen=True)
class Status:
    """`state` is running, finished, failed, cancelled or lost. Its last `stage` has `done` of `total`."""

    state: str
    host: str
    pid: int
    started: str
    ended: str | None = None
    cause: str | None = None
    stage: str | None = None
    done: int = 0
    total: int = 0

    def __str__(self) -> str:
        times = f"started {self.started}" + (f", ended {self.ended}" if self.ended else "")
        cause = f": {self.cause}" if self.cause else ""
        stage = f", stage '{self.stage}'" if self.stage else ""
        progress = f", {self.done:,} of {self.total:,} done" if self.total else ""
        return f"{self.state} (process {self.pid} on {self.host}, {times}{stage}{progress}){cause}"


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.log = self.folder / "log.txt"
        self.cancel_request = self.folder / "cancel"
        self._lock = FileLock(self.folder / "lock")
        self._own: Status | None = None  # what this process last wrote
        self._writing = threading.Lock()

    def create(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self.log.touch()
        except OSError as error:
            raise StoreError(
                f"cannot keep the job's status in {self.folder}: {error.strerror}. Give --record DIR"
            ) from None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Say that the job runs while inside the block, and then how it ended."""
        try:
            held = self._lock.acquire(timeout=10 * _LOOK_SECONDS)
        except Timeout:
            raise StoreError(f"this job is already {self.last_written()}. Wait, or give --cancel") from None
        with held:
            self.cancel_request.unlink(missing_ok=True)
            self._write(Status("running", socket.gethostname(), os.getpid(), _now()))
            try:
                yield
            except KeyboardInterrupt:
                self.update(state="cancelled", ended=_now())
                raise
            except Exception as error:
                cause = str(error) if isinstance(error, CdkError) else f"{type(error).__name__}; see the log"
                self.update(state="failed", ended=_now(), cause=cause)
                raise
            self.update(state="finished", ended=_now(), stage=None, done=0, total=0)

    def update(self, **changes: Any) -> None:
        """Change the status of the job that runs here, from any thread, until it has ended."""
        with self._writing:
            if self._own and not self._own.ended and (status := replace(self._own, **changes)) != self._own:
                self._write(status)

    def status(self) -> Status:
        status = self.last_written()
        if status is None:
            raise InputError(f"{self.folder} holds no record: this job has not been submitted")
        if status.state != "running":
            return status
        try:
            with self._lock.acquire(timeout=_LOOK_SECONDS):
                status = self.last_written() or status
        except Timeout:
            return status
        if status.state != "running":
            return status
        return replace(status, state="lost", cause="its process was killed. Submit it again to resume")

    def wait(self) -> Status:
        while (status := self.status()).state == "running":
            time.sleep(POLL_SECONDS)
        return status

    def cancel(self) -> Status:
        """Ask through a file, because a signal could not reach a job on another login node."""
        if self.status().state == "running":
            self.cancel_request.touch()
        return self.wait()

    def last_written(self) -> Status | None:
        try:
            return Status(**json.loads(Folder.at(self.folder).read(_STATUS) or b""))
        except (ValueError, TypeError):
            return None

    def _write(self, status: Status) -> None:
        Folder.at(self.folder).write_json(_STATUS, asdict(status))
        self._own = status


def _now() -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %z")
