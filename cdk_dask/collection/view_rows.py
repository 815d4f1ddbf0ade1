"""Reading a view's rows, as histograms or as vectors, however they are stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cdk_dask.collection.views import CHUNK_ROWS, Reader, View, rows_of, spans
from cdk_dask.store import Array
from cdk_dask.tags import TagLists

Rows = slice | np.ndarray
RegionReader = Callable[[Rows], np.ndarray]  # the stored regions of some of a block's images
_ALL = slice(None)


@dataclass(frozen=True)
class ViewArray:
    """One view of a whole collection."""

    view: View
    stored: Array

    def __len__(self) -> int:
        return self.stored.shape[0]

    def histograms(self, rows: Rows = _ALL, bins: slice = _ALL) -> np.ndarray:
        """These bins of a range of rows, or of the rows with these numbers."""
        if not self.view.vectors:
            return self._read(rows, bins)
        # Scaling needs whole rows, so they are read a chunk at a time.
        numbers = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        order = np.argsort(numbers, kind="stable")
        out = np.empty((len(numbers), len(range(self.view.width)[bins])), self.view.dtype)
        for band in spans(len(order), CHUNK_ROWS):
            out[order[band]] = self.view.encode(self._read(numbers[order[band]], _ALL), self.view.name)[
                :, bins
            ]
        return out

    def vectors(self, rows: Rows = _ALL) -> np.ndarray:
        """These rows, each of length 1."""
        return self.view.unit_vectors(self._read(rows, _ALL))

    def _read(self, rows: Rows, columns: slice) -> np.ndarray:
        return self.stored[rows, columns] if isinstance(rows, slice) else self.stored.take(rows, columns)


@dataclass(frozen=True)
class Images:
    """A block of images. `fingerprints` stand for their ids and features, so that a model knows its own."""

    read: Reader
    vectors: Callable[[int], np.ndarray]  # by view number, each of length 1
    tags: TagLists
    keys: np.ndarray  # permanent in a collection, and otherwise their fingerprints
    fingerprints: np.ndarray
    ids: Callable[[], Sequence[str]] = list  # read only for a graph; the estimator's rows have none
    regions: RegionReader | None = None

    @classmethod
    def held(
        cls,
        views: Sequence[View],
        histograms: Sequence[np.ndarray],
        raw: Sequence[np.ndarray],
        tags: TagLists,
        keys: np.ndarray,
    ) -> Images:
        """From each view's rows in memory, as `View.encode` gives them and as they came."""
        return cls(
            lambda n, bins: histograms[n][:, bins], lambda n: views[n].unit_vectors(raw[n]), tags, keys, keys
        )

    def named(self, ids: Callable[[], Sequence[str]]) -> Images:
        return replace(self, ids=ids)

    def take(self, rows: np.ndarray) -> Images:
        facts = self.tags.take(rows), self.keys[rows], self.fingerprints[rows]
        taken = Images(rows_of(self.read, rows), lambda view: self.vectors(view)[rows], *facts)
        if regions := self.regions:
            taken = replace(taken, regions=lambda some: regions(rows[some]))
        return taken.named(lambda: [ids[row] for row in rows] if (ids := self.ids()) else [])


def region_reader(stored: Array | None, rows: Rows) -> RegionReader | None:
    """For the block of these `rows` of a collection, if it has `stored` regions."""
    if stored is None:
        return None
    numbers = np.arange(*rows.indices(stored.shape[0])) if isinstance(rows, slice) else rows
    return lambda some: stored.take(numbers[some], _ALL)


def reader(arrays: Sequence[ViewArray], rows: Rows) -> Reader:
    return lambda view, bins: arrays[view].histograms(rows, bins)
