"""The record, at the top of a photo folder, of what `write-back` gave each picture and what was refused.

It remembers what a sidecar cannot: once that is lost, or in an export whose hierarchy has been dropped.
Several run folders may share it, so it knows its pictures by `identity.follow`, and not by one run's keys.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from cdk_dask.archive.digest import picture_digest
from cdk_dask.archive.identity import Sighting, follow
from cdk_dask.archive.listing import modified_at
from cdk_dask.archive.photos import PhotoFile, UnreadableImage, root_of
from cdk_dask.archive.sidecar_note import mark
from cdk_dask.errors import InputError
from cdk_dask.readers.our_keywords import leaf, spelling
from cdk_dask.readers.sources import PathLike, locate

KEYWORD_LEDGER = ".cdk-dask-keywords.json"


class LedgerEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    digest: str  # With `look`, this is the picture as it was last seen.
    size: int  # With `modified`, this tells whether the file has changed since.
    modified: float
    written: tuple[str, ...] = ()  # our keywords in its sidecars now
    ever: tuple[str, ...] = ()  # also those withdrawn since, which a copy may still hold
    refused: tuple[str, ...] = ()  # words that a person has removed
    embedded: tuple[str, ...] = ()  # ours that a person had copied into the picture
    sidecars: tuple[str, ...] = ()  # the endings of those that hold `written`, such as `.jpg.xmp`
    look: str = ""
    filed: tuple[str, ...] = ()  # those of `ever` that went into the owner's tree too
    theirs: tuple[str, ...] = ()  # the `word_mark` of each of a person's keywords that is a concept


Ledger = dict[
    str, LedgerEntry
]  # by the photo's id; if another picture has taken that, `//` and a digest follow


def word_mark(keyword: str) -> str:
    return mark(leaf(keyword).casefold())


def followed(ledger: Ledger, pictures: Sequence[Sighting]) -> dict[str, str]:
    """For the id of each of the `pictures` that the `ledger` knows, the name of its entry."""
    names = list(ledger)
    seen = [Sighting(n.partition("//")[0], e.digest, e.look, "//" in n) for n, e in ledger.items()]
    return {now.id: names[row] for now, row in zip(pictures, follow(seen, pictures), strict=True) if row >= 0}


def renamed(ledger: Ledger, pictures: Sequence[Sighting]) -> tuple[Ledger, set[str]]:
    """The `ledger` under the ids that the `pictures` have now, with no entry lost; and those that moved."""
    ids, taken = {name: id for id, name in followed(ledger, pictures).items()}, {now.id for now in pictures}
    entries = {ids.get(n) or (f"{n}//{e.digest}" if n in taken else n): e for n, e in ledger.items()}
    return entries, {id for name, id in ids.items() if name != id}


def decode_ledger(content: bytes | None, label: str) -> Ledger:
    """The record in `content`, which is None where there is no file. `label` names the file in messages."""
    try:
        return {} if content is None else msgspec.json.decode(content, type=Ledger)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{label} is damaged ({error}). It says which keywords are machine-made: "
            "restore it from a backup, or delete it to go by the keywords' hierarchy alone."
        ) from None


class Recollection:
    """What the nearest ledger has on the `photo` below `folder`. Nothing is read until it is asked."""

    def __init__(self, folder: PathLike, photo: PhotoFile) -> None:
        self._folder, self._photo = folder, photo

    def written_in(self, ending: str) -> tuple[str, ...]:
        """What we last wrote into its sidecar with this `ending`."""
        return entry.written if (entry := self._entry) and ending in entry.sidecars else ()

    def among(self, flat: Sequence[str], withdrawn_too: bool) -> set[str]:
        """Our keywords in a file of the photo that has these `flat` ones."""
        if entry := self._entry:
            return _ours(entry, entry.ever if withdrawn_too else entry.written)
        return _common(_ours(entry, entry.ever) for entry in self._originals(flat))

    def filed(self, flat: Sequence[str]) -> set[str]:
        entries = [self._entry] if self._entry else self._originals(flat)
        return _common(_ours(entry, entry.filed) for entry in entries)

    def _originals(self, flat: Sequence[str]) -> list[LedgerEntry]:
        """The pictures that it could be an export of. A keyword is then ours only if it is so in them all."""
        if self._nearest is None:
            return []
        index, id = self._nearest
        words = frozenset(word_mark(spelling(word)) for word in flat) & index.words
        namesakes = [entry for entry in index.near.get(_name(id), {}).values() if _could_give(entry, words)]
        return namesakes or index.giving(words)

    @cached_property
    def _entry(self) -> LedgerEntry | None:
        if self._nearest is None:
            return None
        index, id = self._nearest
        now = Sighting(id, "unreadable")
        with suppress(UnreadableImage):
            now = Sighting(id, picture_digest(self._folder, self._photo))
        near = index.near.get(now.digest, {}) | index.near.get(_name(id), {})
        return near.get(followed(near, [now]).get(id, "")) if near else None

    @cached_property
    def _nearest(self) -> tuple["_Index", str] | None:
        """With the photo's id there. The folder being read may lie above or below the one written to."""
        fs, root = locate(root_of(self._folder))
        parent = path = f"{root.rstrip('/')}/{self._photo.id}"
        while (parent := parent.rpartition("/")[0]) not in ("", "/"):
            with suppress(FileNotFoundError, PermissionError, NotADirectoryError):
                info = fs.info(file := f"{parent}/{KEYWORD_LEDGER}")
                return _indexed(fs, file, info["size"], modified_at(info)), path[len(parent) + 1 :]
        return None


class _Index:
    """Of the pictures that have had keywords of ours."""

    def __init__(self, ledger: Ledger) -> None:
        self.near: dict[str, Ledger] = defaultdict(dict)  # by digest, and by name
        self._kinds = {}
        for id, entry in ledger.items():
            if entry.ever:
                self.near[entry.digest][id] = self.near[_name(id.partition("//")[0])][id] = entry
                self._kinds[entry.ever, entry.filed, entry.theirs] = entry
        self._having = defaultdict(list)
        for entry in self._kinds.values():
            for word in {*map(word_mark, entry.ever), *entry.theirs}:
                self._having[word].append(entry)
        self.words = {word_mark(keyword) for entry in self._kinds.values() for keyword in entry.ever}

    def giving(self, words: frozenset[str]) -> list[LedgerEntry]:
        fewest = min((self._having[word] for word in words), key=len, default=[])
        return [entry for entry in fewest if _could_give(entry, words)]


@lru_cache(maxsize=2)
def _indexed(fs: Any, path: str, *version: float) -> _Index:
    return _Index(decode_ledger(fs.cat_file(path), path))


def _could_give(entry: LedgerEntry, words: frozenset[str]) -> bool:
    """Whether that picture has had all of these `words`, and at least one of them from us."""
    return bool(ours := words.difference(entry.theirs)) and ours <= set(map(word_mark, entry.ever))


def _ours(entry: LedgerEntry, keywords: Iterable[str]) -> set[str]:
    return {keyword for keyword in keywords if word_mark(keyword) not in entry.theirs}


def _common(sets: Iterable[set[str]]) -> set[str]:
    return set.intersection(*(list(sets) or [set()]))


def _name(id: str) -> str:
    return posixpath.splitext(posixpath.basename(id))[0]
