"""One writer at a time. A claim is a numbered file that its holder keeps rewriting; the highest counts."""

from __future__ import annotations

import json
import logging
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from cdk_dask.errors import StoreError
from cdk_dask.store.folder import Folder
from cdk_dask.store.manifest import CLAIMS

BEAT_SECONDS = 2.0
LAPSE_SECONDS = 30.0
log = logging.getLogger("cdk_dask")


class Claim:
    """Taken on entry, released on exit. A claim whose holder has died is taken over."""

    def __init__(self, store: Folder) -> None:
        self._folder = store / CLAIMS
        self._holder = {
            "host": socket.gethostname(),
            "processes": _process_space(),
            "pid": os.getpid(),
            "token": uuid.uuid4().hex,
        }
        self._released = threading.Event()
        self._beating = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Claim:
        earlier = self._numbers()
        if earlier and self._is_alive(str(earlier[-1])):
            raise self._in_use()
        self._number = max(earlier, default=0) + 1
        if not self._folder.create_exclusively(str(self._number), self._text()):
            raise self._in_use()
        self._beating.start()
        try:
            if set(self._numbers()) - {*earlier, self._number}:  # another took a number while we waited
                raise self._in_use()
        except StoreError:
            self.__exit__()
            raise
        for number in earlier:
            (self._folder / str(number)).remove()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._beating.join()
        if self._is_ours():
            (self._folder / str(self._number)).remove()
        if self._folder.is_local:
            with suppress(OSError):  # Zarr readers warn of a folder that is not a group
                Path(str(self._folder)).rmdir()
                Path(self._folder.root).rmdir()  # empty only if nothing was ever written

    def confirm(self) -> None:
        """A holder that was suspended for long may have been taken for dead."""
        if not self._is_ours():
            raise StoreError(f"{self._folder.root}: another writer took over while this one was stalled")

    def _is_ours(self) -> bool:
        held = self._folder.read(str(self._number)) or b""
        return str(self._holder["token"]).encode() in held and self._numbers()[-1] == self._number

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with suppress(StoreError):  # the work itself reports a full or unreachable store
                if self._is_ours():
                    self._folder.write(str(self._number), self._text())

    def _is_alive(self, name: str) -> bool:
        seen = self._folder.read(name)
        if seen is None:
            return False
        with suppress(ValueError, KeyError):  # killed between creating the file and filling it
            holder = json.loads(seen)
            if holder["processes"] == self._holder["processes"]:
                return _is_running(holder["pid"], holder["time"])
        # Clocks differ between machines, so watch for a change rather than read the time.
        log.info("%s is claimed from another machine; checking that its writer is alive", self._folder.root)
        deadline = time.monotonic() + LAPSE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 4)
            now = self._folder.read(name)
            if now != seen:
                return now is not None
        return False

    def _numbers(self) -> list[int]:
        return sorted(int(name) for name in self._folder.names() if name.isdigit())

    def _text(self) -> bytes:
        return json.dumps({**self._holder, "time": time.time()}).encode()

    def _in_use(self) -> StoreError:
        return StoreError(f"{self._folder.root} is being written by another process; wait for it, or stop it")


def _process_space() -> str:
    """Equal for two processes only if a process number means the same to both, which containers undo."""
    namespace = Path("/proc/self/ns/pid")
    inode = namespace.stat().st_ino if namespace.exists() else 0
    return f"{socket.gethostname()}/{round(psutil.boot_time())}/{inode}"


def _is_running(pid: int, alive_at: float) -> bool:
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= alive_at + 1
    except psutil.NoSuchProcess:
        return False
