"""An output, file or folder, that appears whole or not at all and never costs a person their own work.

A hidden ledger in the output's folder holds a digest of what we wrote there. Whatever no longer matches
was edited, or is someone else's: it is renamed to make room, and never removed.
"""

from __future__ import annotations

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, Any

import xxhash

from cdk_dask.errors import InputError, StoreError
from cdk_dask.readers.sources import PathLike, label_of, reaching
from cdk_dask.store import Folder, check_outside_stores, disk

LEDGER = ".cdk-dask-outputs.json"
log = logging.getLogger("cdk_dask")


class Output:
    """`path` is a local path or a URL. A link is followed."""

    def __init__(self, path: PathLike) -> None:
        self.label, self.place = label_of(path), Folder.at(path)
        self._fs, self._path = self.place.located()

    def exists(self) -> bool:
        with naming(self.label):
            self._fs.invalidate_cache()
            return bool(self._fs.exists(self._path))

    @property
    def made_from(self) -> dict[str, Any]:
        """What its writer said it was made from, even if it has been edited since. Empty if unknown."""
        return (self._entry().get("made_from") or {}) if self.exists() else {}

    def check_place(self) -> None:
        check_outside_stores(self.place)
        if self.place.is_local:
            with naming(self.label), suppress(*disk.ABSENT):
                Path(self._path).stat()  # raises for a loop of links, or a name that is too long
            parent = next(folder for folder in Path(self._path).parents if folder.exists())
            if not (parent.is_dir() and os.access(parent, os.W_OK)):
                raise InputError(f"Cannot write {self.label}: {parent} is not a folder you can write to.")

    def check_file(self, overwrite: bool) -> None:
        """Refuse now a file that could not be written here later."""
        self.check_place()
        if self.exists() and not self._fs.isfile(self._path):
            kind = "a folder" if self._fs.isdir(self._path) else "a device or a pipe"
            raise InputError(f"{self.label} is {kind}. Name a file for the output.")
        self._check_free(overwrite)

    @contextmanager
    def open(self, overwrite: bool, made_from: Any = None) -> Iterator[IO[bytes]]:
        """The `draft` as a file, compressed if its suffix says so. Wrap each write in `naming`."""
        from fsspec.compression import compr
        from fsspec.utils import infer_compression

        self.check_file(overwrite)
        with self.draft(overwrite, made_from) as draft, ExitStack() as stack:
            with naming(self.label):
                file = compr[infer_compression(self.label)](raw := draft.open("xb"), mode="w")
            stack.callback(close_quietly, raw)
            stack.callback(close_quietly, file)
            yield file
            with naming(self.label):
                file.close()
                raw.close()

    @contextmanager
    def draft(self, overwrite: bool, made_from: Any = None) -> Iterator[Path]:
        """A local name to build under. It becomes the output when the block ends without an error."""
        beside = Path(self._path) if self.place.is_local else Path(tempfile.gettempdir(), self.place.name)
        with ExitStack() as stack:
            with naming(self.label):
                disk.remove_dead_drafts(beside.parent)
                draft = stack.enter_context(disk.draft_of(beside))
            yield draft
            self._check_free(overwrite)  # another job may have taken the name meanwhile
            with naming(self.label):
                old, new = _digest(self.place), _digest(Folder(str(draft)))
                if old not in (None, new, *self._entry().get("digests", ())):
                    self.set_aside("is not as cdk-dask wrote it")
                # If this process is killed in between, either version is ours, and neither counts as current.
                self._record({"digests": [old, new] if self.exists() else [new]})
                self._publish(draft)
                self._record({"digests": [new], "made_from": made_from})

    def amend(self, made_from: dict[str, Any]) -> None:
        """Before adding to a folder: keep what is true both of its contents and of the new ones."""
        shared = {name: value for name, value in self.made_from.items() if made_from.get(name) == value}
        with naming(self.label):
            self._record(self._entry() | {"made_from": shared})

    def remove_if_unedited(self) -> None:
        with naming(self.label):
            if _digest(self.place) in self._entry().get("digests", ()):
                self.place.remove()
            elif self.exists():
                log.warning("%s is out of date, but stays, since it may have been edited", self.label)

    def _check_free(self, overwrite: bool) -> None:
        if not overwrite and self.exists() and not (self._fs.isdir(self._path) and not self.place.names()):
            raise InputError(f"{self.label} exists. Choose another name, or pass --overwrite.")

    def set_aside(self, cause: str) -> None:
        stem, dot, suffixes = self.place.name.partition(".")
        taken = set(self.place.parent.names())
        name = next(name for n in count(1) if (name := f"{stem}.kept-{n}{dot}{suffixes}") not in taken)
        kept = (self.place.parent / name).located()[1]
        if self.place.is_local:
            Path(self._path).rename(kept)
        else:  # object storage cannot rename, and the upload then replaces the original
            for file in _files(self.place):
                self._fs.cp_file(self._path + file, kept + file)
        log.warning("%s %s, so it is kept as %s", self.label, cause, name)

    def _publish(self, draft: Path) -> None:
        if self.place.is_local:
            with suppress(FileNotFoundError):
                shutil.copymode(self._path, draft)
            disk.publish(draft, Path(self._path), synced=True)
            return
        old, new = _files(self.place), _files(Folder(str(draft)))
        for file in new:  # object storage shows an upload only when it is complete
            self._fs.put_file(f"{draft}{file}", self._path + file)
        for file in set(old).difference(new):
            self._fs.rm_file(self._path + file)

    def _ledger(self) -> dict[str, dict[str, Any]]:
        """A damaged ledger counts as empty: outputs are then set aside, which loses nothing."""
        with suppress(ValueError, TypeError, AttributeError):
            return {
                name: dict(entry) for name, entry in json.loads(self.place.parent.read(LEDGER) or b"").items()
            }
        return {}

    def _entry(self) -> dict[str, Any]:
        return self._ledger().get(self.place.name, {})

    def _record(self, entry: dict[str, Any]) -> None:
        self.place.parent.write_json(LEDGER, self._ledger() | {self.place.name: entry})


def naming(path: PathLike) -> AbstractContextManager[None]:
    """Give a failed write the file's name. A full disk reaches Python with none."""
    return reaching(path, "write", StoreError)


def close_quietly(file: Any) -> None:
    """After a failure, closing may fail too. The first error is the one to show."""
    with suppress(OSError, ValueError):
        file.close()


def _files(place: Folder) -> list[str]:
    """What to add to the place's own path to reach each of its files: nothing, if it is a file itself."""
    fs, path = place.located()
    return [""] if fs.isfile(path) else [f"/{name}" for name in sorted(place.files().keys() - {LEDGER})]


def _digest(place: Folder) -> str | None:
    """Of a file, or of the names and contents of all files in a folder. None if there are none."""
    (fs, path), files, digest = place.located(), _files(place), xxhash.xxh3_128()
    for name in files:
        digest.update(os.fsencode(name) + b"\0")
        with suppress(IsADirectoryError, FileNotFoundError), fs.open(path + name, "rb") as file:  # links
            while piece := file.read(1 << 22):
                digest.update(piece)
    return digest.hexdigest() if files else None
