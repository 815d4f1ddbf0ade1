"""A local file that only grows, a JSON object a line. Several programs may read and append at once."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from cdk_dask.errors import InputError
from cdk_dask.store import disk
from cdk_dask.writers.atomic import naming


class Journal:
    """`path` need not exist yet. `is_entry` tells whether a line's value has the expected shape."""

    def __init__(self, path: str | os.PathLike[str], is_entry: Callable[[Any], bool]) -> None:
        self.path, self._is_entry = Path(path), is_entry
        self._entries: list[dict[str, Any]] = []
        self._bytes_read = self._lines_read = 0

    def read(self) -> list[dict[str, Any]]:
        """Every entry, oldest first. Only what is new since the last call is read from the disk."""
        if not self.path.exists():
            return self._entries
        with naming(self.path), self.path.open("rb") as file:
            file.seek(self._bytes_read)
            lines = file.readlines()
        for line in lines:
            if (entry := self._parse(line)) is not None:
                self._entries.append(entry)
            elif not line.endswith(b"\n"):
                break  # Someone may still be writing it.
            self._bytes_read += len(line)
            self._lines_read += line.endswith(b"\n")
        return self._entries

    def append(self, entry: dict[str, Any]) -> None:
        """Add `entry`, with the time. It is on the disk when this returns."""
        line = json.dumps(entry | {"time": datetime.now(UTC).isoformat(timespec="seconds")}).encode() + b"\n"
        with naming(self.path), FileLock(f"{self.path}.lock"), self.path.open("a+b") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 1, 0))
            if size and file.read(1) != b"\n":  # A write was cut short: what it left keeps a line to itself.
                line = b"\n" + line
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
            if not size:  # The new file's name must outlive a power cut too.
                disk.sync(self.path.parent)

    def _parse(self, line: bytes) -> dict[str, Any] | None:
        """None for a blank line, and for one that was cut short and so was never acknowledged."""
        text = line.strip(b"\0 \r\n")
        try:
            if self._is_entry(entry := json.loads(text)):
                return dict(entry)
        except ValueError:
            if not text or (text.startswith(b"{") and not text.endswith(b'"}')):
                return None
        raise InputError(
            f"{self.path}, line {self._lines_read + 1}: this is not an answer. Mend it or remove the line."
        )
