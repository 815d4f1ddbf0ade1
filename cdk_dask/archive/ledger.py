"""The record, in a photo folder, of the keywords that `write-back` gave each photo.

A keyword's place in the hierarchy says that it is ours. The record is for when a program has flattened that.
"""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from cdk_dask.archive.digest import picture_digest
from cdk_dask.archive.identity import Sighting, follow
from cdk_dask.archive.listing import modified_at
from cdk_dask.archive.photos import PhotoFile, UnreadableImage, root_of
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, locate

KEYWORD_LEDGER = ".cdk-dask-keywords.json"


class LedgerEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    digest: str  # With `look`, this is the picture as it was last seen.
    size: int  # With `modified`, this tells whether the file has changed since.
    modified: float
    written: tuple[str, ...] = ()  # in its sidecars now
    ever: tuple[str, ...] = ()  # also those withdrawn since, which a copy may still hold
    refused: tuple[str, ...] = ()  # removed by a person
    embedded: tuple[str, ...] = ()  # which a person had copied into the picture
    sidecars: tuple[str, ...] = ()  # the endings of those that hold `written`, such as `.jpg.xmp`
    look: str = ""


Ledger = dict[
    str, LedgerEntry
]  # by the photo's id; if another picture has taken that, `//` and its digest follow


def followed(ledger: Ledger, pictures: Sequence[Sighting]) -> dict[str, str]:
    """For the id of each of the `pictures` that the `ledger` knows, the name of its entry."""
    names = list(ledger)
    seen = [Sighting(n.partition("//")[0], e.digest, e.look, "//" in n) for n, e in ledger.items()]
    return {now.id: names[row] for now, row in zip(pictures, follow(seen, pictures), strict=True) if row >= 0}


def renamed(ledger: Ledger, pictures: Sequence[Sighting]) -> Ledger:
    """The `ledger` under the ids that the `pictures` have now. Those that are away keep their entries."""
    ids, taken = {name: id for id, name in followed(ledger, pictures).items()}, {now.id for now in pictures}
    return {ids.get(n) or (f"{n}//{e.digest}" if n in taken else n): e for n, e in ledger.items()}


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
    entry, by_name = _recorded(folder, photo)
    entries = [entry] if entry else (by_name.get(_name(photo.id)) or by_name.get("", {})).values()
    return {word for entry in entries for word in (entry.ever if in_picture else entry.written)}


def sidecar_keywords(folder: PathLike, photo: PhotoFile, sidecar: PhotoFile) -> tuple[str, ...]:
    """The keywords that we last wrote into this very `sidecar` of the `photo` below `folder`."""
    entry, _ = _recorded(folder, photo)
    return entry.written if entry and sidecar.id.removeprefix(photo.stem) in entry.sidecars else ()


def _recorded(folder: PathLike, photo: PhotoFile) -> tuple[LedgerEntry | None, dict[str, Ledger]]:
    """The folder being read may lie above or below the one that was written to."""
    fs, root = locate(root_of(folder))
    parent = path = f"{root.rstrip('/')}/{photo.id}"
    while (parent := parent.rpartition("/")[0]) not in ("", "/"):
        with suppress(FileNotFoundError, PermissionError, NotADirectoryError):
            info = fs.info(f"{parent}/{KEYWORD_LEDGER}")
            index = _indexed(fs, f"{parent}/{KEYWORD_LEDGER}", info["size"], modified_at(info))
            now = Sighting(path[len(parent) + 1 :], "unreadable")
            with suppress(UnreadableImage):
                now = now._replace(digest=picture_digest(folder, photo))
            near = index.get(now.digest, {}) | index.get(_name(now.id), {})
            return near.get(followed(near, [now]).get(now.id, "")), index
    return None, {}


@lru_cache(maxsize=1)
def _indexed(fs: Any, path: str, *version: float) -> dict[str, Ledger]:
    """The entries by digest and by name. The empty name has all."""
    ledger, index = decode_ledger(fs.cat_file(path), path), defaultdict[str, Ledger](dict)
    for id, entry in ledger.items():
        index[entry.digest][id] = index[_name(id.partition("//")[0])][id] = entry
    return {**index, "": ledger}


def _name(id: str) -> str:
    return posixpath.splitext(posixpath.basename(id))[0]
