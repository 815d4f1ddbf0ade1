"""What a collection knows of its picture files, so that an update reads only those that changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from os.path import normpath, relpath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cdk_dask.archive.digest import picture_digest
from cdk_dask.archive.identity import Sighting, follow, text_digests
from cdk_dask.archive.photo_text import READER_VERSION
from cdk_dask.archive.photos import PhotoFile, UnreadableImage, root_of
from cdk_dask.archive.roots import Root, places
from cdk_dask.collection.rows import either_tags, gather_tags, load_tags, row_blocks, save_tags, values_at
from cdk_dask.collection.views import spans
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, reaching
from cdk_dask.store import Array, Folder, fingerprint, store_kind
from cdk_dask.tags import TagLists

if TYPE_CHECKING:
    from cdk_dask.collection.collection import Collection

_TEXTS = ("stamps", "digests", "looks")
_PROBES = 16  # pictures that are looked for in a folder, to tell whether it is the collection's


@dataclass(frozen=True)
class Catalogue:
    """An entry for each of so many `images`, in blocks. It is empty for one whose file is not known.

    Its `stamps` change with the name, size or times of the file or of its sidecars. Its `digests` are of the
    picture alone. Its `looks` tell an edit from another picture. Its tags are the file's own, if read.
    """

    folder: Folder | None
    arrays: dict[str, Array]
    images: int

    @classmethod
    def of(cls, collection: Collection | None) -> Catalogue:
        if collection is None:
            return cls(None, {}, 0)
        return cls.at(collection.store, collection.manifest.catalogue, len(collection))

    @classmethod
    def at(cls, store: Folder, path: str | None, images: int) -> Catalogue:
        folder = None if path is None else store / path
        has_looks = folder is not None and "looks" in folder.names()  # Format 2 has none.
        arrays = {name: Array.open(folder / name) for name in _TEXTS[: 2 + has_looks]} if folder else {}
        return cls(folder, arrays, images)

    @classmethod
    def planned(cls, folder: Folder, images: int) -> Catalogue:
        chunks = [row_blocks(images)[0].stop]
        return cls(
            folder, {n: Array.planned(folder / n, [images], object, chunks).declare() for n in _TEXTS}, images
        )

    def __len__(self) -> int:
        return self.images

    def write(self, block: slice, stamps: Any, digests: Any, looks: Any, tags: TagLists) -> None:
        for name, texts in zip(_TEXTS, (stamps, digests, looks), strict=True):
            self.arrays[name][block] = texts
        save_tags(self._tags_folder(block), tags)

    def texts(self, name: str, rows: np.ndarray) -> np.ndarray:
        found = np.full(len(rows), "", object)
        if array := self.arrays.get(name):
            inside = rows < array.shape[0]  # The rest were appended from feature files.
            found[inside] = values_at(array, rows[inside])
        return found

    def tags_at(self, rows: np.ndarray) -> TagLists:
        stored = self.arrays["stamps"].shape[0] if self.arrays else 0
        inside, size = rows < stored, self._block_rows
        found = gather_tags(lambda block: load_tags(self._tags_folder(block)), stored, rows[inside], size)
        return either_tags(inside, found, TagLists.empty(int((~inside).sum())))

    def digests_of(self, name: str) -> np.ndarray:
        """A number for each text of that `name`, which is 0 for an empty one."""
        found = np.zeros(self.images, np.uint64)
        if array := self.arrays.get(name):
            for block in spans(array.shape[0], array.chunks[0]):
                found[block] = contents_of(array[block])
        return found

    def contents(self) -> np.ndarray:
        return self.digests_of("digests")

    def contents_with_looks(self) -> np.ndarray:
        return self.contents() * (self.digests_of("looks") > 0)

    @property
    def _block_rows(self) -> int:
        """In format 2, all the tags are in one block."""
        return self.arrays["looks"].chunks[0] if "looks" in self.arrays else self.images

    def _tags_folder(self, block: slice) -> Folder:
        assert self.folder is not None
        return self.folder / (f"tags-{block.start // self._block_rows}" if block.start else "tags")


def contents_of(digests: Sequence[str] | np.ndarray) -> np.ndarray:
    """Pictures' `digests` as numbers. An empty one is 0."""
    return text_digests(digests) * np.fromiter(map(bool, digests), bool, len(digests))


class PictureFiles:
    """Which files are the pictures that a collection saw. A `folder` is one of its `picture_folders`."""

    def __init__(self, collection: Collection) -> None:
        self._collection, self._catalogue = collection, Catalogue.of(collection)

    def sightings(self, rows: Sequence[int] | np.ndarray) -> list[Sighting]:
        ids, looks = self._collection.ids, self._catalogue.texts("looks", np.array(rows, int))
        return [Sighting(ids[row], self._digests[row], look) for row, look in zip(rows, looks, strict=True)]

    def tags(self, row: int) -> list[str]:
        """The keywords that the file itself had."""
        tags = self._tags
        return [
            tags.vocabulary[n] for n in tags.incidence.indices[slice(*tags.incidence.indptr[row : row + 2])]
        ]

    def holds(self, row: int, folder: PathLike) -> bool:
        """Whether that image's file in the `folder` is still its picture. Any is, if it has no digest."""
        return not self._digests[row] or _is_in(folder, self._collection.ids[row], self._digests[row])

    def find(self, folder: PathLike, photos: Sequence[PhotoFile]) -> list[int]:
        """The row of each of the `photos`, wherever it has moved. It is -1 for one that is new or edited."""
        stamps, root, now = (
            self._catalogue.texts("stamps", np.arange(len(self._collection))),
            Root(folder),
            [],
        )
        untouched = {stamp.split(" ")[0]: digest for stamp, digest in zip(stamps, self._digests, strict=True)}
        for photo in photos:
            digest = "unreadable"
            with suppress(UnreadableImage), reaching(f"{folder}/{photo.id}"):
                digest = untouched.get(stamp_of(root, photo)) or picture_digest(folder, photo)
            now.append(Sighting(root.prefix + photo.id, digest))
        seen = zip(self._collection.ids, self._digests, strict=True)
        return follow([Sighting(id, digest, gone=True) for id, digest in seen], now).tolist()

    @cached_property
    def _digests(self) -> np.ndarray:
        return self._catalogue.texts("digests", np.arange(len(self._collection)))

    @cached_property
    def _tags(self) -> TagLists:
        return self._catalogue.tags_at(np.arange(len(self._collection)))

    def check_own(self) -> None:
        """Before writing among the pictures: a copy of a collection must not take its original's."""
        collection, home = self._collection, self._collection.manifest.home
        for then, now in zip(collection.manifest.picture_folders, collection.picture_folders, strict=True):
            if home is None:
                rival = next((each for each in _places(collection, then) if each != now), None)
                doubt = rival and f"its pictures are both in {now} and in {rival}"
            else:
                is_copy = home != str(collection.store) and now == then and store_kind(Folder.at(home))
                doubt = (
                    f"it is a copy of {home}, and shares that one's pictures in {now}" if is_copy else None
                )
            if doubt:
                raise InputError(
                    f"{collection.store}: {doubt}. Repeat the `run`, with the right ones as --images"
                )


def whereabouts(collection: Collection, folder: str) -> str:
    """Where the pictures are that the `collection` read from `folder`."""
    if collection.manifest.home is None and ("://" in folder or Path(root_of(folder)).is_dir()):
        return folder
    return next(iter(_places(collection, folder)), folder)


def _places(collection: Collection, folder: str) -> list[Root]:
    """Other folders that hold its pictures, and lie to the collection as `folder` did, or may have done."""
    home, here = collection.manifest.home, str(collection.store)
    if home == here or "://" in f"{home}{here}{folder}":
        return []
    if home is not None:
        nearby = [normpath(Path(here, relpath(folder, home)))]
    else:  # Before format 3 a collection did not say where it was.
        tails = [Path(*Path(folder).parts[1:][-depth:]) for depth in (1, 2)]
        nearby = [str(above / tail) for above in Path(here).parents[:3] for tail in (Path(), *tails)]
    prefix = collection.manifest.prefixes.get(folder, "")
    found = [Root(place, prefix) for place in nearby if place != folder and Path(root_of(place)).is_dir()]
    probes = list(islice(_probes(collection, prefix), _PROBES)) if found else []
    return [root for root in found if any(_is_in(root, *probe) for probe in probes)]


def _probes(collection: Collection, prefix: str) -> Iterator[tuple[str, str]]:
    """The ids and digests of a few pictures from all over each block, of those that have this `prefix`."""
    rows, catalogue = collection.rows, Catalogue.of(collection)
    others = tuple(set(collection.manifest.prefixes.values()) - {"", prefix})
    for block in rows.blocks:
        ids = rows.ids_at(block)
        own = [n for n, id in enumerate(ids) if id.startswith(prefix) and not id.startswith(others)]
        own = own[:: len(own) // _PROBES + 1]
        yield from zip(
            [ids[n] for n in own], catalogue.texts("digests", block.start + np.array(own, int)), strict=True
        )


def _is_in(folder: PathLike, id: str, digest: str) -> bool:
    """Whether the `folder` has a picture of that `id`, with this `digest` if that is known."""
    for root, name in places([folder], id):
        with suppress(InputError):
            return digest in (picture_digest(root, name), "")
    return False


def stamp_of(root: Root, photo: PhotoFile) -> str:
    """Starts the `photo`'s stamp in a catalogue, for as long as its files are untouched."""
    return fingerprint(root.prefix, photo, READER_VERSION)
