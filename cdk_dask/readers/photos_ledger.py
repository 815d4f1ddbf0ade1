"""The record, in a photo folder, of the keywords that `write-back` gave each photo.

A keyword's place in the hierarchy says that it is ours. The record is for when a program has flattened that.
"""

import posixpath
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from cdk_dask.errors import InputError
from cdk_dask.readers.photos import PhotoFile, UnreadableImage, root_of
from cdk_dask.readers.photos_digest import picture_digest
from cdk_dask.readers.photos_listing import modified_at
from cdk_dask.readers.sources import PathLike, locate

LEDGER = ".cdk-dask-keywords.json"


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
    found = _nearest(folder, photo)
    if found is None:
        return set()
    id, ledger, index = found
    entries = []
    with suppress(UnreadableImage):
        entries = index.get(picture_digest(folder, photo), [])
    if id in ledger and (ledger[id] in entries or not entries):
        entries = [ledger[id]]
    entries = entries or index.get(_name(id)) or index[""]
    return {word for entry in entries for word in (entry.ever if in_picture else entry.written)}


def _nearest(folder: PathLike, photo: PhotoFile) -> tuple[str, Ledger, dict[str, list[LedgerEntry]]] | None:
    """The folder being read may lie above or below the one that was written to."""
    fs, root = locate(root_of(folder))
    parent = path = f"{root.rstrip('/')}/{photo.id}"
    while (parent := parent.rpartition("/")[0]) not in ("", "/"):
        with suppress(FileNotFoundError, PermissionError, NotADirectoryError):
            info = fs.info(f"{parent}/{LEDGER}")
            return path[len(parent) + 1 :], *_indexed(
                fs, f"{parent}/{LEDGER}", info["size"], modified_at(info)
            )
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
