"""A place in a store, on disk or in object storage, and its small files."""

from __future__ import annotations

import errno
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from fsspec.implementations.local import LocalFileSystem

from cdk_dask.errors import InputError, StoreError
from cdk_dask.readers.sources import label_of, locate
from cdk_dask.store import disk

Result = TypeVar("Result")
_AT_ONCE = 16  # requests to object storage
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
            return cls(os.path.realpath(Path(text).expanduser()))  # `Path.resolve` raises on a loop of links
        if label_of(text) != text:
            raise InputError(
                f"the address of {label_of(text)} may not hold credentials or a query; "
                "set them in the environment"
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
    def name(self) -> str:
        return Path(str(self)).name

    @property
    def parent(self) -> Folder:
        """The folder above, as a root of its own. The top of a disk or a bucket is its own parent."""
        if self.is_local:
            return Folder(str(Path(str(self)).parent))
        above = str(self).rpartition("/")[0]
        return Folder(above) if "://" in above else self

    def located(self) -> tuple[Any, str]:
        """The fsspec file system, and this place's name in it, which has forward slashes on Windows too."""
        return (LocalFileSystem(), Path(str(self)).as_posix()) if self.is_local else locate(str(self))

    def read(self, name: str) -> bytes | None:
        return self.read_many([name])[0]

    def read_many(self, names: list[str]) -> list[bytes | None]:
        """Each file's bytes, or None where it is missing. Object storage fetches them at once."""
        with self._naming_failures():
            if self.is_local:
                return [disk.read(f"{self}/{name}") for name in names]
            fs, path = self.located()
            found = fs.cat_ranges([f"{path}/{name}" for name in names], None, None, on_error="return")
            for item in found:
                if isinstance(item, Exception) and not isinstance(item, disk.ABSENT):
                    raise item
        return [None if isinstance(item, Exception) else item for item in found]

    def write(self, name: str, *pieces: bytes | memoryview, synced: bool = False) -> None:
        """A reader sees the old file or the new one, never a part; if `synced`, also after a power cut."""
        check_permit()
        with self._naming_failures():
            if self.is_local:
                disk.write(Path(f"{self}/{name}"), pieces, synced)
            else:
                fs, path = (self / name).located()
                fs.pipe_file(path, b"".join(pieces))

    def each(self, action: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
        """`action` for every item. In object storage they run at once, since each waits for a round trip."""
        if self.is_local or len(items := list(items)) < 2:
            return list(map(action, items))
        with ThreadPoolExecutor(_AT_ONCE) as threads:  # each in this context, which holds the permit
            running = [threads.submit(copy_context().run, action, item) for item in items]
            try:
                return [future.result() for future in running]
            finally:
                threads.shutdown(cancel_futures=True)

    def create_exclusively(self, name: str, data: bytes) -> bool:
        """True for exactly one of any number of callers."""
        fs, path = (self / name).located()
        with self._naming_failures():
            if self.is_local:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
            try:
                with fs.open(path, "xb") as file:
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
        """What lies directly in this folder, without the marker by which S3 may list the folder itself."""
        fs, path = self.located()
        with self._naming_failures(), suppress(*disk.ABSENT):
            return sorted({Path(entry).name for entry in fs.ls(path, detail=False) if entry != f"{path}/"})
        return []

    def files(self) -> dict[str, int]:
        """Every file below, by its path from here, with its size. A folder's marker on S3 is no file."""
        fs, path = self.located()
        with self._naming_failures():
            found = fs.find(path, detail=True)
        below = {entry[len(path) + 1 :]: info["size"] for entry, info in found.items()}
        return {name: size for name, size in below.items() if name and not name.endswith("/")}

    def remove(self, only: str = ".*") -> None:
        """Remove this file, or the files below whose path matches `only`.

        On disk, a folder that holds no others goes in one step, even if this process is killed meanwhile.
        """
        fs, path = self.located()
        with self._naming_failures(), suppress(*disk.ABSENT):
            if fs.isfile(path) or (self.is_local and Path(path).is_symlink()):
                fs.rm_file(path)
                return
            files = self.files()
            doomed = [f"{path}/{name}" for name in files if re.fullmatch(only, name, re.DOTALL)]
            if self.is_local and len(doomed) == len(files):
                shutil.rmtree(Path(path).rename(disk.draft_name(Path(path))), ignore_errors=True)
                return
            # Not `fs.rm`, which takes a bracket in a name for a pattern and removes whatever matches.
            self.each(fs.rm_file, doomed)

    def sync(self, since: float = 0) -> None:
        """Wait until all below would survive a power cut, unless nothing has changed since that time."""
        with self._naming_failures():
            paths = [*Path(str(self)).rglob("*"), Path(str(self))]
            if any(path.lstat().st_mtime >= since for path in paths):
                for path in filter(Path.exists, paths):
                    disk.sync(path)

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
    """Stop a task whose job has lost the store. Dask cannot, and it might write over the next job's work."""
    permit = PERMIT.get()
    if permit is not None and Folder(permit.root).read(permit.inside) is None:
        raise StoreError(
            f"{permit.root}: this job no longer holds the store, or a worker sees another folder at that path"
        )
