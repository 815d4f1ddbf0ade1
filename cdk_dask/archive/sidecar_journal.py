"""Changing sidecars so that each change can be taken back, even after a crash.

A write-back is one step. Its changes are saved in the journal before they are made, and the ledger in the
photo folder is written last. A step that never finished is taken back before the next begins.
"""

from __future__ import annotations

import os
import posixpath
import shutil
import stat
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from cdk_dask.archive.keywords import read_sidecar
from cdk_dask.archive.ledger import KEYWORD_LEDGER, Ledger, decode_ledger
from cdk_dask.archive.sidecar_plan import PhotoChange, SidecarEdit, UnusableSidecar
from cdk_dask.errors import StoreError
from cdk_dask.store import Folder, disk

_FINISHED = "finished"


class JournalStep:
    """One write-back's changes, in numbered files under `place`."""

    def __init__(self, place: Folder) -> None:
        self.place = place

    @classmethod
    def last(cls, journal: Folder) -> JournalStep | None:
        return cls(journal / str(number)) if (number := max(_numbers(journal), default=0)) else None

    @classmethod
    def next(cls, journal: Folder) -> JournalStep:
        return cls(journal / str(max(_numbers(journal), default=0) + 1))

    @property
    def is_finished(self) -> bool:
        return _FINISHED in self.place.names()

    def record(self, changes: Sequence[PhotoChange]) -> None:
        name = str(len(_numbers(self.place)))
        self.place.write(name, zlib.compress(msgspec.msgpack.encode(changes)), synced=True)

    def changes(self) -> Iterator[PhotoChange]:
        for number in sorted(_numbers(self.place)):
            try:
                packed = zlib.decompress(self.place.read(str(number)) or b"")
                yield from msgspec.msgpack.decode(packed, type=list[PhotoChange])
            except (zlib.error, msgspec.DecodeError):
                raise StoreError(
                    f"{self.place / str(number)} is damaged, so that write-back cannot be undone. "
                    f"Delete {self.place} to go on."
                ) from None

    def finish(self) -> None:
        if _numbers(self.place):
            self.place.write(_FINISHED, synced=True)

    def reopen(self) -> None:
        """From here on, the step counts as one to take back."""
        (self.place / _FINISHED).remove()


class PhotoFolder:
    """The only files that are ever written here are sidecars and the ledger."""

    def __init__(self, path: str) -> None:
        self.path, self._folder = path, Folder.at(path)

    def read_ledger(self) -> Ledger:
        return decode_ledger(self._folder.read(KEYWORD_LEDGER), str(self._folder / KEYWORD_LEDGER))

    def write_ledger(self, ledger: Ledger) -> None:
        content = msgspec.json.encode(ledger, order="sorted") if ledger else None
        if content != self._folder.read(KEYWORD_LEDGER):
            self._put(KEYWORD_LEDGER, content)

    def read(self, name: str) -> bytes | None:
        return read_sidecar(self.path, name)

    def check_writable(self, edits: Sequence[SidecarEdit]) -> None:
        for edit in edits:
            if not _may_write(self._real(edit.name)):
                raise UnusableSidecar(f"{edit.name} is write-protected, or its folder is")

    def apply(self, edits: Sequence[SidecarEdit]) -> None:
        """Make one photo's `edits`, unless one of its sidecars has changed since it was read."""
        for edit in edits:
            if self.read(edit.name) != edit.before:
                raise UnusableSidecar(f"{edit.name} was saved by another program meanwhile")
        for edit in edits:
            self._put(edit.name, edit.after)

    def restore(self, edit: SidecarEdit) -> None:
        if self.read(edit.name) != edit.before:
            self._put(edit.name, edit.before)
            if edit.before is not None:
                os.utime(self._real(edit.name), (edit.modified, edit.modified))

    def remove_drafts(self, names: set[str]) -> None:
        """Delete what a killed write-back left beside these files."""
        for parent in {posixpath.dirname(name) for name in names}:
            for draft in filter(disk.is_partial, (self._folder / parent).names()):
                (self._folder / parent / draft).remove()

    def _put(self, name: str, content: bytes | None) -> None:
        if content is None:
            (self._folder / name).remove()
        else:
            try:
                _replace(self._real(name), content)
            except OSError as error:
                raise StoreError(f"Cannot write {self._folder / name}: {error.strerror}.") from None

    def _real(self, name: str) -> Path:
        return Path(os.path.realpath(str(self._folder / name)))


def _may_write(file: Path) -> bool:
    if not os.access(file.parent, os.W_OK):
        return False
    return not file.exists() or (file.is_file() and bool(file.stat().st_mode & stat.S_IWUSR))


def _replace(file: Path, content: bytes) -> None:
    """The new file keeps the old one's permissions and, where we may give it away, its owner."""
    with disk.draft_of(file) as draft:
        draft.write_bytes(content)
        with suppress(FileNotFoundError, PermissionError, AttributeError):  # Windows has no chown.
            shutil.copymode(file, draft)
            os.chown(draft, file.stat().st_uid, file.stat().st_gid)
        disk.publish(draft, file, synced=True)


def _numbers(folder: Folder) -> list[int]:
    return [int(name) for name in folder.names() if name.isdecimal()]
