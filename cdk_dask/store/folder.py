"""A place in a store, on disk or in object storage, and its small files."""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fsspec

from cdk_dask.errors import InputError, StoreError
from cdk_dask.store import disk

# In a task, the file that must exist for it to write.
PERMIT: ContextVar[Folder | None] = ContextVar("permit", default=None)


@dataclass(frozen=True)
class Folder:
    """`root` is a store's absolute path or URL and `inside` a path below it. Small enough for any task."""

    root: str
    inside: str = ""

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> Folder:
        text = os.fspath(location).removeprefix("file://")
        if "://" not in text:
            return cls(str(Path(text).expanduser().resolve()))
        url = urlsplit(text)
        if "@" in text or url.query:
            raise InputError(
                f"a {url.scheme}:// address may not hold credentials or a query; set them in the environment"
            )
        return cls(text.rstrip("/"))

    def __truediv__(self, name: str) -> Folder:
        return Folder(self.root, f"{self.inside}/{name}".strip("/"))

    def __str__(self) -> str:
        return f"{self.root}/{self.inside}" if self.inside else self.root

    @property
    def is_local(self) -> bool:
        return "://" not in self.root

    @property
    def filesystem(self) -> fsspec.AbstractFileSystem:
        return _filesystem("file" if self.is_local else self.root.partition("://")[0])

    def read(self, name: str) -> bytes | None:
        return self.read_many([name])[0]

    def read_many(self, names: list[str]) -> list[bytes | None]:
        """Each file's bytes, or None where it is missing. Object storage fetches them at once."""
        paths = [f"{self}/{name}" for name in names]
        with self._naming_failures():
            if self.is_local:
                return [disk.read(path) for path in paths]
            found = self.filesystem.cat_ranges(paths, None, None, on_error="return")
            for item in found:
                if isinstance(item, Exception) and not isinstance(item, disk.ABSENT):
                    raise item
        return [None if isinstance(item, Exception) else item for item in found]

    def write(self, name: str, *pieces: bytes | memoryview, synced: bool = False) -> None:
        """A reader sees the old file or the new one, never a part; if `synced`, also after a power cut."""
        check_permit()
        with self._naming_failures():
            if not self.is_local:
                self.filesystem.pipe_file(f"{self}/{name}", b"".join(pieces))
                return
            disk.write(Path(f"{self}/{name}"), pieces, synced)

    def create_exclusively(self, name: str, data: bytes) -> bool:
        """True for exactly one of any number of callers."""
        path = f"{self}/{name}"
        with self._naming_failures():
            if self.is_local:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
            try:
                with self.filesystem.open(path, "xb") as file:
                    file.write(data)
            except OSError as error:
                if error.errno in (errno.EEXIST, errno.EINVAL) or isinstance(error, FileExistsError):
                    return False  # S3 reports the lost race as EINVAL
                if error.errno in _FULL and self.is_local:
                    Path(path).unlink(missing_ok=True)  # made, but not filled
                raise
        return True

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value).encode())

    def names(self) -> list[str]:
        with self._naming_failures(), suppress(*disk.ABSENT):
            return sorted(Path(path).name for path in self.filesystem.ls(str(self), detail=False))
        return []

    def files(self) -> dict[str, int]:
        """Every file below, by its path from here, with its size."""
        with self._naming_failures():
            found = self.filesystem.find(str(self), detail=True)
        prefix = str(self).partition("://")[2] or str(self)
        return {path.partition(prefix + "/")[2]: info["size"] for path, info in found.items()}

    def remove(self) -> None:
        """On disk, a folder is there whole or not at all, even if this process is killed meanwhile."""
        path = Path(str(self))
        with self._naming_failures(), suppress(*disk.ABSENT):
            if not self.is_local:
                self.filesystem.rm(str(self), recursive=True)
            elif path.is_dir() and not path.is_symlink():
                shutil.rmtree(path.rename(disk.aside(path)), ignore_errors=True)
            else:
                path.unlink()

    def sync(self) -> None:
        """Wait until all below would survive a power cut. Object storage waits in every write."""
        if self.is_local:
            with self._naming_failures():
                for folder, _, names in os.walk(str(self), topdown=False):
                    for name in (*names, "."):
                        disk.sync(Path(folder, name))

    def free_bytes(self) -> int | None:
        """None for object storage, which states no limit."""
        if not self.is_local:
            return None
        path = Path(str(self))
        return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in _FULL:
                cause = "the disk is full. Free some space and run the same command again"
            else:
                cause = error.strerror or str(error)
            raise StoreError(f"{self.root}: {cause}") from None
        except Exception as error:
            if self.is_local:
                raise
            # Each object store's client has its own classes for no credentials and no connection.
            raise StoreError(f"{self.root}: {error}") from None


_FULL = (errno.ENOSPC, errno.EDQUOT)


def check_permit() -> None:
    """Dask cannot stop a running task, which might then write over the work of the store's next writer."""
    permit = PERMIT.get()
    if permit is not None and Folder(permit.root).read(permit.inside) is None:
        raise StoreError(
            f"{permit.root}: this job no longer holds the store, or a worker sees another folder at that path"
        )


@cache
def _filesystem(protocol: str) -> fsspec.AbstractFileSystem:
    try:
        # Other processes write to the same store, so a remembered listing would be wrong.
        return fsspec.filesystem(protocol, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(f"{protocol}:// addresses cannot be opened: {error}") from None
