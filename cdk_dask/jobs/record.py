"""A job's status and log, in a local folder. A lock there shows that its process is alive."""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from cdk_dask.errors import CdkError, InputError, StoreError
from cdk_dask.store import Folder

POLL_SECONDS = 0.2
_STATUS = "status.json"
_LOOK_SECONDS = 0.1  # a reader of the status holds the lock for less than this


@dataclass(frozen=True)
class Status:
    """`state` is running, finished, failed, cancelled or lost."""

    state: str
    host: str
    pid: int
    started: str
    ended: str | None = None
    cause: str | None = None

    def __str__(self) -> str:
        times = f"started {self.started}" + (f", ended {self.ended}" if self.ended else "")
        cause = f": {self.cause}" if self.cause else ""
        return f"{self.state} (process {self.pid} on {self.host}, {times}){cause}"


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.log = self.folder / "log.txt"
        self.cancel_request = self.folder / "cancel"
        self._lock = FileLock(self.folder / "lock")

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
            status = Status("running", socket.gethostname(), os.getpid(), _now())
            self._write(status)
            try:
                yield
            except KeyboardInterrupt:
                self._write(replace(status, state="cancelled", ended=_now()))
                raise
            except Exception as error:
                cause = str(error) if isinstance(error, CdkError) else f"{type(error).__name__}; see the log"
                self._write(replace(status, state="failed", ended=_now(), cause=cause))
                raise
            self._write(replace(status, state="finished", ended=_now()))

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


def _now() -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %z")
