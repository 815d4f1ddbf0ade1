"""How the owner files keywords: their tree, and the names that their photos give to faces and places.

A collection keeps only flat tags, so this is read from a few photos of each keyword.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from cdk_dask.archive.photo_text import PhotoFiling, photo_filing
from cdk_dask.archive.photos import list_source
from cdk_dask.archive.roots import Root
from cdk_dask.collection.collection import Collection
from cdk_dask.drafting.candidates import FEWEST_IMAGES
from cdk_dask.errors import InputError
from cdk_dask.matching.text import fold
from cdk_dask.readers.bookkeeping import Levels
from cdk_dask.readers.sources import reaching
from cdk_dask.tags import TagLists

_PHOTOS_A_KEYWORD = 4
_MOST_PHOTOS = 4000


@dataclass
class Filing:
    """The sets hold folded words, but `headings` has the owner's spelling."""

    paths: Counter[Levels] = field(default_factory=Counter)
    people: set[str] = field(default_factory=set)
    places: set[str] = field(default_factory=set)
    bookkeeping: set[str] = field(default_factory=set)
    headings: set[str] = field(default_factory=set)  # levels that hardly a photo has without one below

    @classmethod
    def of(cls, photos: Iterable[PhotoFiling], tags: TagLists) -> Filing:
        """`tags` are those of the archive that the `photos` are from."""
        filing = cls()
        for photo in photos:
            filing.paths.update(photo.paths)
            filing.people.update(map(fold, photo.people))
            filing.places.update(map(fold, photo.places))
            filing.bookkeeping.update(map(fold, photo.bookkeeping))
        column = {tag: at for at, tag in enumerate(tags.vocabulary)}
        filing.bookkeeping -= set(map(fold, column))  # A person's `jpg` or `Velvia` is theirs.
        below = defaultdict(set)
        for path in filing.paths:
            for level, child in zip(path, path[1:], strict=False):
                if level in column and child in column and child != level:
                    below[level].add(column[child])
        images = tags.incidence.T.tocsr()
        for level, children in below.items():
            if (
                len(np.setdiff1d(images[[column[level]]].indices, images[list(children)].indices))
                < FEWEST_IMAGES
            ):
                filing.headings.add(level)
        return filing


def read_filing(collection: Collection, rows: np.ndarray, tags: TagLists) -> Filing:
    """From the photos at these `rows`, which have these `tags`. Photos that are away tell nothing."""
    if not collection.picture_folders:
        return Filing()
    return Filing.of(_read(collection, collection.rows.ids_at(rows[_examples(tags)])), tags)


def _examples(tags: TagLists) -> np.ndarray:
    """A few images of each tag, far apart. Rare tags are left out first."""
    images = tags.incidence.T.tocsr()
    counts, chosen = np.diff(images.indptr), set()
    for tag in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        steps = np.linspace(0, counts[tag] - 1, _PHOTOS_A_KEYWORD).astype(int)
        chosen.update(images.indices[images.indptr[tag] + steps].tolist())
        if len(chosen) >= _MOST_PHOTOS:
            break
    return np.array(sorted(chosen), int)


def _read(collection: Collection, ids: Iterable[str]) -> Iterator[PhotoFiling]:
    wanted = set(ids)
    for root in map(Root, collection.picture_folders if wanted else ()):
        try:
            photos = list_source(root).photos
        except InputError:
            continue
        with reaching(root):
            yield from (photo_filing(root, photo) for photo in photos if root.prefix + photo.id in wanted)
