"""Local files that are there whole or not at all. Every store and every output is written this way."""

import os
import re
import shutil
import socket
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

PARTIAL = r"[^/]*[.][0-9a-f]{32}[.]partial"  # a draft's name; a user's own `download.partial` does not match
ABSENT = (FileNotFoundError, NotADirectoryError)


def process_space() -> str:
    """Names the machine and container. Two processes with the same name see the same process numbers."""
    namespace = Path("/proc/self/ns/pid")
    inode = namespace.stat().st_ino if namespace.exists() else 0
    return f"{socket.gethostname()}/{round(psutil.boot_time())}/{inode}"


_MACHINE = f"{zlib.crc32(process_space().encode()):08x}"


def draft_name(target: Path) -> Path:
    """Its digits name the machine and the process that is writing, and then tell its drafts apart."""
    return target.with_name(f".{target.name[:40]}.{_MACHINE}{os.getpid():08x}{uuid.uuid4().hex[:16]}.partial")


def remove_dead_drafts(folder: Path) -> None:
    """Those that killed processes of this machine left in the `folder`."""
    with suppress(OSError):
        for draft in folder.glob(f".*.{_MACHINE}*.partial"):
            if is_partial(draft.name) and not psutil.pid_exists(int(draft.name[-32:-24], 16)):
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


@contextmanager
def draft_of(target: Path) -> Iterator[Path]:
    """A hidden name beside `target` to build a file or a folder under. What is left there is removed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_name(target)
    try:
        yield draft
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def publish(draft: Path, target: Path, synced: bool) -> None:
    """Give the draft the target's name. If `synced`, a power cut leaves the old file or the new one."""
    if synced:
        sync(draft)
    if draft.is_dir() and target.exists():  # a folder cannot be renamed over another
        with draft_of(target) as retired:
            target.rename(retired)
            try:
                draft.rename(target)
            finally:
                if not target.exists():
                    retired.rename(target)
    else:
        draft.replace(target)
    if synced:
        sync(target.parent)


def write(target: Path, pieces: Iterable[bytes | memoryview], synced: bool) -> None:
    with draft_of(target) as draft:
        with draft.open("wb") as file:
            file.writelines(pieces)
        publish(draft, target, synced)


def is_partial(name: str) -> bool:
    return re.fullmatch(PARTIAL, name) is not None


def read(path: str) -> bytes | None:
    with suppress(*ABSENT):
        return Path(path).read_bytes()
    return None


def sync(path: Path) -> None:
    if os.name == "posix":  # Windows opens no folder, and syncs no file that is open for reading
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
