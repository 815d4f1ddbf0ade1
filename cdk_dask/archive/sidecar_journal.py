"""What `--undo` needs. A write-back is one step, whose changes are saved here before they are made."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import msgspec

from cdk_dask.archive.ledger import LedgerEntry
from cdk_dask.errors import StoreError
from cdk_dask.store import Folder

_FINISHED, _LEFT = "finished", "left"


class SidecarEdit(msgspec.Struct):
    name: str
    before: bytes | None  # None for no file
    after: bytes | None
    modified: float  # the file's time before


class PhotoChange(msgspec.Struct):
    id: str
    edits: list[SidecarEdit]
    added: list[str]
    withdrawn: list[str]
    entry_before: LedgerEntry | None
    entry_after: LedgerEntry
    held: list[str] = []  # not written, since a person has removed them
    format: int = 2


class JournalStep:
    """One write-back's changes, in numbered files under `place`."""

    def __init__(self, place: Folder) -> None:
        self.place = place

    @property
    def is_open(self) -> bool:
        """Whether its write-back has not come to an end."""
        return {_FINISHED, _LEFT}.isdisjoint(self.place.names())

    @property
    def left(self) -> set[int] | None:
        """The numbers of the changes that an undo could not take back. None before any undo."""
        content = self.place.read(_LEFT)
        return None if content is None else set(map(int, content.split()))

    def record(self, changes: Sequence[PhotoChange]) -> None:
        name = str(max(_numbers(self.place), default=-1) + 1)
        self.place.write(name, zlib.compress(msgspec.msgpack.encode(changes)), synced=True)

    def changes(self, backwards: bool = False) -> Iterator[PhotoChange]:
        for number in sorted(_numbers(self.place), reverse=backwards):
            try:
                packed = zlib.decompress(self.place.read(str(number)) or b"")
                yield from msgspec.msgpack.decode(packed, type=list[PhotoChange])[:: -1 if backwards else 1]
            except (zlib.error, msgspec.DecodeError):
                raise StoreError(
                    f"{self.place / str(number)} is damaged, so that write-back cannot be undone. "
                    f"Delete {self.place} to go on."
                ) from None

    def finish(self) -> None:
        if _numbers(self.place):
            self.place.write(_FINISHED, synced=True)
        else:
            self.place.remove()

    def keep_only(self, left: Iterable[int]) -> None:
        """After an undo. Changes are numbered from the last."""
        if text := " ".join(map(str, left)):
            self.place.write(_LEFT, text.encode(), synced=True)
        else:
            self.place.remove()


class Journal:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def steps(self) -> list[JournalStep]:
        """Oldest first."""
        return [JournalStep(self.folder / str(number)) for number in sorted(_numbers(self.folder))]

    def step_to_write(self) -> JournalStep:
        """A write-back that was interrupted goes on in its step, so that one undo takes it all back."""
        if (steps := self.steps()) and steps[-1].is_open:
            return steps[-1]
        return JournalStep(self.folder / str(max(_numbers(self.folder), default=0) + 1))

    @cached_property
    def keywords(self) -> set[str]:
        """All that its write-backs have added to any photo."""
        return {keyword for step in self.steps() for change in step.changes() for keyword in change.added}

    @cached_property
    def made_by_0_2(self) -> set[tuple[str, str]]:
        """The sidecars that release 0.2.0 made, each as its picture's digest and its name's ending."""
        made = {}
        for step in self.steps():
            for change in (
                step.changes() if all(first.format == 2 for first in islice(step.changes(), 1)) else ()
            ):
                stem = change.id.rpartition(".")[0]
                for edit in change.edits:
                    if change.format == 2 and None in (edit.before, edit.after):
                        made[change.entry_after.digest, edit.name.removeprefix(stem)] = edit.before is None
        return {sidecar for sidecar, is_there in made.items() if is_there}


def _numbers(folder: Folder) -> list[int]:
    return [int(name) for name in folder.names() if name.isdecimal()]
