"""The stored rows of every picture that a collection has described, and copying them in a new order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cdk_dask.collection.catalogue import Catalogue
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.views import CHUNK_COLUMNS, CHUNK_ROWS, id_digests, spans
from cdk_dask.store import Array, Folder, Work, load, save

if TYPE_CHECKING:
    from cdk_dask.cluster import Cluster

DEPARTED = "departed"  # beside a collection's views: the rows of pictures that have gone, and may come back


@dataclass(frozen=True)
class PictureRows:
    """Runs of rows, end to end. Each run has an array for each view."""

    digests: list[str]  # of each row's picture
    features: np.ndarray  # a digest of each row's views
    runs: list[list[Array]]

    @classmethod
    def of(cls, collection: Collection | None, catalogue: Catalogue) -> PictureRows:
        """The rows of the `collection`'s images, which `catalogue` lists, and then those of departed ones."""
        if collection is None:
            return cls([], np.empty(0, np.uint64), [])
        arrays = [view.stored for view in collection.arrays()]
        rows = cls(catalogue.digests, collection.fingerprints - id_digests(collection.ids), [arrays])
        if not (folder := _departed(collection)).names():
            return rows
        arrays = [Array.open(folder / f"view-{n}") for n in range(len(arrays))]
        return rows + cls(load(folder / "digests").tolist(), load(folder / "features"), [arrays])

    def __add__(self, other: PictureRows) -> PictureRows:
        features = np.concatenate([self.features, other.features])
        return PictureRows(self.digests + other.digests, features, self.runs + other.runs)

    def copy(self, cluster: Cluster, work: Work, rows: Sequence[int]) -> list[str]:
        """Store these `rows` as the `work`'s views, and the others as departed. Returns the views' paths."""
        used = {"", *(self.digests[row] for row in rows)}
        departed = list(
            {digest: row for row, digest in enumerate(self.digests) if digest not in used}.values()
        )
        items = self._planned(work.data, rows)
        if departed:
            save(work.data / DEPARTED / "digests", [self.digests[row] for row in departed])
            save(work.data / DEPARTED / "features", self.features[departed])
            items += self._planned(work.data / DEPARTED, departed)
        cluster.run("store pictures", _copy_band, items, work, self.runs)
        return [(work.data / f"view-{n}").inside for n in range(len(self.runs[0]))]

    def _planned(self, folder: Folder, rows: Sequence[int]) -> list[tuple[int, Array, slice, np.ndarray]]:
        items = []
        for view, like in enumerate(self.runs[0]):
            target = replace(like, folder=folder / f"view-{view}", shape=(len(rows), like.shape[1])).declare()
            items += [(view, target, band, np.array(rows[band])) for band in spans(len(rows), CHUNK_ROWS)]
        return items


def departed_features(collection: Collection) -> np.ndarray:
    folder = _departed(collection)
    return load(folder / "features") if folder.names() else np.empty(0, np.uint64)


def _departed(collection: Collection) -> Folder:
    return collection.store / collection.manifest.arrays[0].rpartition("/")[0] / DEPARTED


def _copy_band(runs: list[list[Array]], item: tuple[int, Array, slice, np.ndarray]) -> None:
    view, target, band, rows = item
    for columns in spans(target.shape[1], CHUNK_COLUMNS):
        chunk, start = np.empty((len(rows), columns.stop - columns.start), target.dtype), 0
        for source in (run[view] for run in runs):
            inside = (rows >= start) & (rows < start + source.shape[0])
            chunk[inside] = source.take(rows[inside] - start, columns)
            start += source.shape[0]
        target[band, columns] = chunk
