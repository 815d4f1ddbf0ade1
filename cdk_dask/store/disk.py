"""Local files that are there whole or not at all."""

import os
import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

PARTIAL = ".partial"  # the end of the name of what is half written or half removed
ABSENT = (FileNotFoundError, NotADirectoryError)


def write(target: Path, pieces: Iterable[bytes | memoryview], synced: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = aside(target)
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
        if synced:
            sync(partial)
        partial.replace(target)
        if synced:
            sync(target.parent)
    finally:
        partial.unlink(missing_ok=True)


def is_partial(name: str) -> bool:
    """Whether `aside` made this name. A user's own `download.partial` is not ours to remove."""
    return re.fullmatch(rf".*[.][0-9a-f]{{32}}{re.escape(PARTIAL)}", name) is not None


def read(path: str) -> bytes | None:
    with suppress(*ABSENT):
        return Path(path).read_bytes()
    return None


def aside(path: Path) -> Path:
    return path.with_name(f"{path.name.partition('.')[0]}.{uuid.uuid4().hex}{PARTIAL}")


def sync(path: Path) -> None:
    if os.name == "posix":  # Windows opens no folder, and syncs no file that is open for reading
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
