"""What a collection knows of its picture files, so that an update reads only those that changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cdk_dask.archive.photos import PhotoFile
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.rows import load_tags, save_tags
from cdk_dask.collection.views import id_digests
from cdk_dask.store import Folder, fingerprint, load, save
from cdk_dask.tags import TagLists


@dataclass(frozen=True)
class Catalogue:
    """An entry a picture. The stamp and the digest are empty for an image whose file is not known."""

    stamps: list[str]  # change with the name, size or time of the file or of its sidecars
    digests: list[str]  # of the picture alone, whatever its name and metadata
    tags: TagLists  # the file's own, if they were read

    @classmethod
    def unknown(cls, images: int) -> Catalogue:
        return cls([""] * images, [""] * images, TagLists.empty(images))

    @classmethod
    def of(cls, collection: Collection | None) -> Catalogue:
        """An entry for each image of the `collection`."""
        if collection is None or collection.manifest.catalogue is None:
            return cls.unknown(len(collection or ()))
        folder = collection.store / collection.manifest.catalogue
        stamps, digests = (load(folder / name).tolist() for name in ("stamps", "digests"))
        known = cls(stamps, digests, load_tags(folder / "tags"))
        return known + cls.unknown(len(collection) - len(stamps))  # rows appended from feature files

    def save(self, folder: Folder) -> None:
        save(folder / "stamps", self.stamps)
        save(folder / "digests", self.digests)
        save_tags(folder / "tags", self.tags)

    def __add__(self, other: Catalogue) -> Catalogue:
        tags = TagLists.stack([self.tags, other.tags])
        return Catalogue(self.stamps + other.stamps, self.digests + other.digests, tags)

    def take(self, rows: Sequence[int]) -> Catalogue:
        stamps, digests = [self.stamps[row] for row in rows], [self.digests[row] for row in rows]
        return Catalogue(stamps, digests, self.tags.take(np.array(rows, int)))


def stamp_of(photo: PhotoFile) -> str:
    """Starts the `photo`'s stamp in a catalogue, for as long as its files are untouched."""
    return fingerprint(photo)


def features_by_id(ids: Sequence[str], keys: np.ndarray) -> dict[str, int]:
    """A digest of each image's features, which stays when its id changes."""
    return dict(zip(ids, (keys - id_digests(ids)).tolist(), strict=True))
