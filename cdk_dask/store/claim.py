"""One writer at a time. A claim is a numbered file that its holder keeps rewriting."""

from __future__ import annotations

import json
import logging
import os
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from cdk_dask.errors import StoreError
from cdk_dask.store.disk import process_space
from cdk_dask.store.folder import Folder
from cdk_dask.store.manifest import CLAIMS

BEAT_SECONDS = 2.0
LAPSE_SECONDS = 30.0
log = logging.getLogger("cdk_dask")
_held_here: set[str] = set()  # the tokens of this process's live claims; any other of its claims is dead


class Claim:
    """Taken on entry, released on exit. A claim whose holder has died is taken over.

    `permit` is a file that exists while the claim is held. The holder's tasks write only while it does.
    """

    def __init__(self, store: Folder) -> None:
        self._folder = store / CLAIMS
        self._token = uuid.uuid4().hex
        self._holder = {"processes": process_space(), "pid": os.getpid(), "token": self._token}
        self.permit = self._folder / f"permit-{self._token}"
        self._released = threading.Event()
        self._beating = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Claim:
        dead = self._claims()
        if any(self._is_alive(name, text) for name, text in dead.items()):
            raise self._in_use()
        # Rivals that saw the same claims choose the same number, and only one can create it.
        self._name = str(max(map(int, dead), default=0) + 1)
        _held_here.add(self._token)
        self._beating.start()
        try:
            if not self._folder.create_exclusively(self._name, self._text()):
                raise self._in_use()
            if any(name != self._name and text != dead.get(name) for name, text in self._claims().items()):
                raise self._in_use()  # a rival that saw other claims
            for name in self._folder.names():
                if name in dead or not name.isdigit():  # also their permits and half-written files
                    (self._folder / name).remove()
            self._folder.write(f"permit-{self._token}")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._beating.join()
        _held_here.discard(self._token)
        with suppress(StoreError):  # the next writer takes over a claim that cannot be removed
            self.permit.remove()
            if self._is_ours():
                (self._folder / self._name).remove()
        if self._folder.is_local:
            with suppress(OSError):  # Zarr readers warn of a folder that is not a group
                Path(str(self._folder)).rmdir()
                Path(self._folder.root).rmdir()  # empty only if nothing was ever written

    def confirm(self) -> None:
        """A holder that was suspended for long may have been taken for dead."""
        if not (self._is_ours() and self._folder.read(f"permit-{self._token}") is not None):
            raise StoreError(f"{self._folder.root}: another writer took over while this one was stalled")

    def _is_ours(self) -> bool:
        return self._token.encode() in (self._folder.read(self._name) or b"")

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with suppress(StoreError):  # the work itself reports a full or unreachable store
                if self._is_ours():
                    self._folder.write(self._name, self._text())

    def _is_alive(self, name: str, seen: bytes) -> bool:
        with suppress(ValueError, KeyError):  # killed between creating the file and filling it
            holder = json.loads(seen)
            if holder["processes"] == self._holder["processes"]:
                if holder["pid"] == os.getpid():
                    return holder["token"] in _held_here
                return _is_running(holder["pid"], holder["time"])
        # Clocks differ between machines, so watch for a change rather than read the time.
        log.warning(
            "%s is claimed from another machine; waiting up to %g s to see if that writer is alive",
            self._folder.root,
            LAPSE_SECONDS,
        )
        deadline = time.monotonic() + LAPSE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 4)
            now = self._folder.read(name)
            if now != seen:
                return now is not None
        return False

    def _claims(self) -> dict[str, bytes]:
        names = [name for name in self._folder.names() if name.isdigit()]
        return {name: text for name in names if (text := self._folder.read(name)) is not None}

    def _text(self) -> bytes:
        return json.dumps({**self._holder, "time": time.time()}).encode()

    def _in_use(self) -> StoreError:
        return StoreError(f"{self._folder.root} is being written by another process; wait for it, or stop it")


def _is_running(pid: int, alive_at: float) -> bool:
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= alive_at + 1
    except psutil.NoSuchProcess:
        return False
