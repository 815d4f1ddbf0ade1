"""What a collection knows of its picture files, so that an update reads only those that changed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from os.path import normpath, relpath
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cdk_dask.archive.digest import picture_digest
from cdk_dask.archive.identity import Sighting, follow
from cdk_dask.archive.photos import PhotoFile, UnreadableImage, root_of
from cdk_dask.collection.rows import load_tags, save_tags
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, reaching
from cdk_dask.store import Folder, fingerprint, load, save, store_kind
from cdk_dask.tags import TagLists

if TYPE_CHECKING:
    from cdk_dask.collection.collection import Collection

_PROBES = 16  # pictures that are looked for in a folder, to tell whether it is the collection's


@dataclass(frozen=True)
class Catalogue:
    """An entry a picture. Its texts are empty for an image whose file is not known."""

    stamps: list[str]  # change with the name, size or times of the file or of its sidecars
    digests: list[str]  # of the picture alone, whatever its name and metadata
    looks: list[str]  # by which an edit is told from another picture; format 2 has none
    tags: TagLists  # the file's own, if they were read

    @classmethod
    def of(cls, collection: Collection) -> Catalogue:
        return cls.at(collection.store, collection.manifest.catalogue, len(collection))

    @classmethod
    def at(cls, store: Folder, path: str | None, images: int) -> Catalogue:
        """An entry for each of so many `images`, of which the first are stored at `path`."""
        known = cls([], [], [], TagLists.empty(0))
        if path is not None:
            folder = store / path
            stamps, digests = (load(folder / name).tolist() for name in ("stamps", "digests"))
            looks = load(folder / "looks").tolist() if "looks" in folder.names() else [""] * len(stamps)
            known = cls(stamps, digests, looks, load_tags(folder / "tags"))
        blank = [""] * (images - len(known.stamps))  # rows from feature files
        return known + cls(blank, blank, blank, TagLists.empty(len(blank)))

    def save(self, folder: Folder) -> None:
        for name in ("stamps", "digests", "looks"):
            save(folder / name, getattr(self, name))
        save_tags(folder / "tags", self.tags)

    def __add__(self, other: Catalogue) -> Catalogue:
        tags = TagLists.stack([self.tags, other.tags])
        return Catalogue(
            self.stamps + other.stamps, self.digests + other.digests, self.looks + other.looks, tags
        )

    def take(self, rows: Sequence[int]) -> Catalogue:
        stamps, digests, looks = ([of[row] for row in rows] for of in (self.stamps, self.digests, self.looks))
        return Catalogue(stamps, digests, looks, self.tags.take(np.array(rows, int)))


class PictureFiles:
    """Which files are the pictures that a collection saw."""

    def __init__(self, collection: Collection) -> None:
        self._collection, self._catalogue = collection, Catalogue.of(collection)

    def sightings(self, rows: Sequence[int] | np.ndarray) -> list[Sighting]:
        ids, seen = self._collection.rows.ids_at(np.array(rows, int)), self._catalogue
        return [Sighting(id, seen.digests[row], seen.looks[row]) for id, row in zip(ids, rows, strict=True)]

    def holds(self, row: int, folder: PathLike) -> bool:
        """Whether that image's id in the `folder` is still its picture. Any is, if it has no digest."""
        [seen] = self.sightings([row])
        with suppress(InputError):
            return not seen.digest or seen.digest == picture_digest(folder, seen.id)
        return False

    def find(self, folder: PathLike, photos: Sequence[PhotoFile]) -> list[int]:
        """The row of each of the `photos`, wherever it has moved. It is -1 for one that is new or edited."""
        seen, now = self.sightings(range(len(self._collection))), []
        untouched = {stamp.split(" ")[0]: row for row, stamp in enumerate(self._catalogue.stamps)}
        for photo in photos:
            now.append(Sighting(photo.id, "unreadable"))
            with suppress(UnreadableImage), reaching(f"{folder}/{photo.id}"):
                row = untouched.get(stamp_of(photo))
                now[-1] = Sighting(
                    photo.id, picture_digest(folder, photo) if row is None else seen[row].digest
                )
        return follow([each._replace(look="", gone=True) for each in seen], now).tolist()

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


def _places(collection: Collection, folder: str) -> list[str]:
    """Other folders that hold its pictures, and lie to the collection as `folder` did, or may have done."""
    home, here = collection.manifest.home, str(collection.store)
    if home == here or "://" in f"{home}{here}{folder}":
        return []
    if home is not None:
        places = [normpath(Path(here, relpath(folder, home)))]
    else:  # Before format 3 a collection did not say where it was.
        tails = [Path(*Path(folder).parts[1:][-depth:]) for depth in (1, 2)]
        places = [str(above / tail) for above in Path(here).parents[:3] for tail in (Path(), *tails)]
    rows = np.unique(np.linspace(0, len(collection) - 1, _PROBES).astype(int))
    places = [place for place in places if place != folder and Path(root_of(place)).is_dir()]
    files = PictureFiles(collection)
    return [place for place in places if any(files.holds(row, place) for row in rows)]


def stamp_of(photo: PhotoFile) -> str:
    """Starts the `photo`'s stamp in a catalogue, for as long as its files are untouched."""
    return fingerprint(photo)
