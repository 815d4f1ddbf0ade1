"""The record, in a photo folder, of the keywords that `write-back` gave each photo.

A keyword's place in the hierarchy says that it is ours. The record is for when a program has flattened that.
"""

import posixpath
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from cdk_dask.archive.digest import picture_digest
from cdk_dask.archive.listing import modified_at
from cdk_dask.archive.photos import PhotoFile, UnreadableImage, root_of
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, locate

KEYWORD_LEDGER = ".cdk-dask-keywords.json"


class LedgerEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    digest: str  # of the picture, by which it is found after a move
    size: int  # With `modified`, this tells that the digest still holds.
    modified: float
    written: tuple[str, ...] = ()  # in its sidecars now
    ever: tuple[str, ...] = ()  # also those withdrawn since, which a copy may still hold
    refused: tuple[str, ...] = ()  # removed by a person
    embedded: tuple[str, ...] = ()  # which a person had copied into the picture
    sidecars: tuple[str, ...] = ()  # the endings of those that hold `written`, such as `.jpg.xmp`


Ledger = dict[str, LedgerEntry]  # by the photo's id


def decode_ledger(content: bytes | None, label: str) -> Ledger:
    """The record in `content`, which is None where there is no file. `label` names the file in messages."""
    try:
        return {} if content is None else msgspec.json.decode(content, type=Ledger)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{label} is damaged ({error}). It says which keywords are machine-made: "
            "restore it from a backup, or delete it to go by the keywords' hierarchy alone."
        ) from None


def recorded_keywords(folder: PathLike, photo: PhotoFile, in_picture: bool) -> set[str]:
    """The keywords that we gave the `photo` below `folder`; with `in_picture`, withdrawn ones too.

    A photo is found by its pixels. An exported or edited one is found by its name, and if it has another
    name too, then every keyword that we gave any photo counts.
    """
    if (record := _nearest(folder, photo)) is None:
        return set()
    index = record.by_digest_or_name
    entries = record.of_picture(folder, photo) or index.get(_name(photo.id)) or index[""]
    return {word for entry in entries for word in (entry.ever if in_picture else entry.written)}


def sidecar_keywords(folder: PathLike, photo: PhotoFile, sidecar: PhotoFile) -> tuple[str, ...]:
    """The keywords that we last wrote into this very `sidecar` of the `photo` below `folder`."""
    record, ending = _nearest(folder, photo), sidecar.id.removeprefix(photo.stem)
    entries = [] if record is None else record.of_picture(folder, photo)
    return next((entry.written for entry in entries if ending in entry.sidecars), ())


class _Record(NamedTuple):
    """What a ledger has on one photo."""

    named: LedgerEntry | None  # the entry under its id
    by_digest_or_name: dict[str, list[LedgerEntry]]

    def of_picture(self, folder: PathLike, photo: PhotoFile) -> list[LedgerEntry]:
        """The entry under its id, unless only others have its pixels: then those."""
        entries = []
        with suppress(UnreadableImage):
            entries = self.by_digest_or_name.get(picture_digest(folder, photo), [])
        return [self.named] if self.named and (self.named in entries or not entries) else entries


def _nearest(folder: PathLike, photo: PhotoFile) -> _Record | None:
    """The folder being read may lie above or below the one that was written to."""
    fs, root = locate(root_of(folder))
    parent = path = f"{root.rstrip('/')}/{photo.id}"
    while (parent := parent.rpartition("/")[0]) not in ("", "/"):
        with suppress(FileNotFoundError, PermissionError, NotADirectoryError):
            info = fs.info(f"{parent}/{KEYWORD_LEDGER}")
            ledger, index = _indexed(fs, f"{parent}/{KEYWORD_LEDGER}", info["size"], modified_at(info))
            return _Record(ledger.get(path[len(parent) + 1 :]), index)
    return None


@lru_cache(maxsize=1)
def _indexed(fs: Any, path: str, *version: float) -> tuple[Ledger, dict[str, list[LedgerEntry]]]:
    """The entries by digest and by name. The empty name has one entry with every keyword."""
    ledger, index = decode_ledger(fs.cat_file(path), path), defaultdict(list)
    for id, entry in ledger.items():
        index[entry.digest].append(entry)
        index[_name(id)].append(entry)
    words = tuple({word for entry in ledger.values() for word in entry.ever})
    return ledger, {**index, "": [LedgerEntry("", 0, 0, words, words)]}


def _name(id: str) -> str:
    return posixpath.splitext(posixpath.basename(id))[0]
