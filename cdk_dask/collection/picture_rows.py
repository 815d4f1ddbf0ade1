"""The stored rows of every picture that a collection has described, and copying them in a new order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cdk_dask.collection.catalogue import contents_of
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.pictures import REGIONS
from cdk_dask.collection.views import CHUNK_ROWS, REGION_ROWS, spans
from cdk_dask.store import Array, Folder, Work, load, save

if TYPE_CHECKING:
    from cdk_dask.cluster import Cluster

DEPARTED = "departed"  # beside a collection's views: the rows of pictures that have gone, and may come back
Run = dict[str, Any]  # some pictures' rows: an array for each view and for their regions, by its stored name


def stored_runs(collection: Collection | None) -> list[Run]:
    """The rows of the `collection`'s images, and then those of departed ones."""
    if collection is None:
        return []
    run = {f"view-{n}": view.stored for n, view in enumerate(collection.arrays())}
    run |= {} if collection.regions is None else {REGIONS: collection.regions}
    folder = _departed(collection)
    return [run, {name: Array.open(folder / name) for name in run}] if folder.names() else [run]


def departed(collection: Collection | None) -> tuple[np.ndarray, np.ndarray]:
    """A number for the picture of each departed row, and one for its features."""
    if collection is None or not (names := (folder := _departed(collection)).names()):
        return np.empty(0, np.uint64), np.empty(0, np.uint64)
    is_format_2 = "digests" in names
    contents = contents_of(load(folder / "digests")) if is_format_2 else load(folder / "contents")
    return contents, load(folder / "features")


def save_departed(data: Folder, contents: np.ndarray, features: np.ndarray) -> None:
    save(data / DEPARTED / "contents", contents)
    save(data / DEPARTED / "features", features)


def copy_rows(
    cluster: Cluster, work: Work, stage: str, runs: Sequence[Run], rows: Array, folder: Folder
) -> None:
    """Store these `rows` of the `runs`, which are numbered end to end, as new arrays in `folder`."""
    targets, count = {}, rows.shape[0]
    for name, like in runs[0].items():
        shape = (count, like.shape[1])
        if name == REGIONS:
            targets[name] = Array.planned(folder / name, shape, np.uint8, (REGION_ROWS, shape[1])).declare()
        else:
            targets[name] = replace(like, folder=folder / name, shape=shape).declare()
    items = [(name, band) for name in targets for band in spans(count, CHUNK_ROWS)]
    cluster.run(stage, _copy_band, items, work, runs, rows, targets)


def _departed(collection: Collection) -> Folder:
    return collection.store / collection.manifest.arrays[0].rpartition("/")[0] / DEPARTED


def _copy_band(runs: Sequence[Run], order: Array, targets: dict[str, Array], item: tuple[str, slice]) -> None:
    (name, band), target = item, targets[item[0]]
    numbers = order[band]
    for part in spans(len(numbers), target.chunks[0]):
        rows = numbers[part]
        for columns in spans(target.shape[1], target.chunks[1]):
            chunk, start = np.empty((len(rows), columns.stop - columns.start), target.dtype), 0
            for source in (run[name] for run in runs):
                if (inside := (rows >= start) & (rows < start + source.shape[0])).any():
                    chunk[inside] = source.take(rows[inside] - start, columns)
                start += source.shape[0]
            target[band.start + part.start : band.start + part.stop, columns] = chunk
