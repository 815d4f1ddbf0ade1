"""Describing pictures on the workers, in batches. One that an interrupted attempt described is kept."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from cdk_dask import descriptors
from cdk_dask.archive.roots import Root
from cdk_dask.cluster import Cluster
from cdk_dask.collection import pictures
from cdk_dask.collection.picture_files import photos_in
from cdk_dask.collection.stored import Pixels
from cdk_dask.readers.features import FeatureSource
from cdk_dask.store import Folder, Work, fingerprint, load, save
from cdk_dask.store.pieces import Place, Runs, read_pieces, write_piece

_BATCH = "batch-"  # starts the name of a described batch's record
log = logging.getLogger("cdk_dask")


@dataclass(frozen=True)
class Batches:
    """`facts` has each picture's `content` and `looks`. Beside it lie as many pieces for each of `widths`."""

    facts: Runs
    widths: dict[str, int]

    @classmethod
    def of(cls, folder: Folder, records: Sequence[dict[str, Any]]) -> Batches:
        # In an order that an interruption does not change, and that follows the files' own.
        records = sorted((each for each in records if each["count"]), key=lambda r: (r["first"], r["place"]))
        facts = Runs(
            folder / "facts", [each["place"] for each in records], [each["count"] for each in records]
        )
        return cls(facts, records[0]["widths"] if records else {})

    def views(self, index: Folder) -> dict[str, BatchRows]:
        """Each task is sent one of these, so the list of batches goes to `index`."""
        save(index, np.column_stack([self.facts.places, self.facts.lengths]))
        above = Folder(index.root, self.facts.folder.inside.rpartition("/")[0])
        return {
            name: BatchRows(
                rows=len(self.facts), width=width, seekable=True, folder=above / name, index=index
            )
            for name, width in self.widths.items()
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class BatchRows(FeatureSource):
    """One view of the described batches, or their regions, end to end."""

    folder: Folder
    index: Folder

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.width

    def take(self, rows: np.ndarray, columns: slice) -> np.ndarray:
        return self._matrix(self._runs().take(rows))[:, columns]

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        runs = self._runs()
        return (self._matrix(runs[low : min(low + size, stop)]) for low in range(start, stop, size))

    def _runs(self) -> Runs:
        index = load(self.index)
        return Runs(self.folder, index[:, :1].tolist(), index[:, 1].tolist())

    def _matrix(self, table: pa.Table) -> np.ndarray:
        return np.concatenate([rows.flatten().to_numpy() for rows in table[0].chunks]).reshape(-1, self.width)


def recorded(work: Work) -> list[dict[str, Any]]:
    """The record of each batch that any attempt at this `work` described, whatever its files were called."""
    names = sorted(name for name in work.finished() if name.startswith(_BATCH))
    return [kept[0] for name in names if (kept := work.recall(name))]


def batch_size(wanted: int, pixels: Pixels) -> int:
    return int(np.clip(wanted // 32, *((4, 32) if pixels.embed else (16, 128))))


def describe_on(
    cluster: Cluster, work: Work, part: Work, roots: Sequence[Root], wanted: Runs, pixels: Pixels
) -> list[dict[str, Any]]:
    """The record of each piece of `wanted`, with what it `skipped`. The batches outlast the `part`."""
    shared = work, roots, wanted.folder, pixels
    return cluster.run("describe pictures", _describe, wanted.places, part, *shared) if len(wanted) else []


def look_on(cluster: Cluster, part: Work, roots: Sequence[Root], unseen: Runs) -> Runs:
    """The `content` and `looks` of pictures that were described earlier."""
    shared = roots, unseen.folder, (folder := part.scratch / "looked")
    if len(unseen):
        cluster.run("look at pictures", _look, unseen.places, part, *shared)
    return replace(unseen, folder=folder)


def learn_codebooks(
    cluster: Cluster, work: Work, roots: Sequence[Root], sample: Runs, pixels: Pixels
) -> dict[str, np.ndarray]:
    """Once for the `work`, since what it has described depends on them."""
    views = [view for view in pixels.views if descriptors.needs_codebook(view)]
    work.once("codebooks", lambda: cluster.run("codebooks", _learn, views, work, work.scratch, roots, sample))
    return {view: load(work.scratch / "codebooks" / view) for view in views}


def _learn(scratch: Folder, roots: Sequence[Root], sample: Runs, view: str) -> None:
    photos = [photo for piece in sample for photo in photos_in(piece, roots)]
    save(scratch / "codebooks" / view, pictures.learn_codebook(view, photos))


def _look(roots: Sequence[Root], unseen: Folder, looked: Folder, place: Place) -> None:
    [piece] = read_pieces(unseen, [place])
    photos = photos_in(piece, roots)
    looks = {name: look for name, (_, look) in pictures.readable(photos, {})}
    found = {"content": piece["content"], "looks": [looks.get(photo.id, "") for photo in photos]}
    write_piece(looked, place, pa.table(found))


def _describe(work: Work, roots: Sequence[Root], wanted: Folder, pixels: Pixels, place: Place) -> Any:
    [piece] = read_pieces(wanted, [place])
    codebooks = {view: load(Folder(work.data.root, path)) for view, path in pixels.codebooks.items()}
    photos, contents = photos_in(piece, roots), piece["content"].to_numpy()
    found, folder = pictures.describe(photos, pixels, codebooks), work.scratch / "described"
    is_read = np.array([photo.id not in found.skipped for photo in photos])
    place = [int(fingerprint(contents[is_read].tolist())[:15], 16)]
    widths = {name: rows.shape[1] for name, rows in found.views.items()}
    record = {"place": place, "first": found.ids[:1], "count": len(found.ids), "widths": widths}
    if found.ids:
        for name, rows in found.views.items():
            write_piece(
                folder / name,
                place,
                pa.table({"": pa.FixedSizeListArray.from_arrays(rows.ravel(), widths[name])}),
            )
        write_piece(folder / "facts", place, pa.table({"content": contents[is_read], "looks": found.looks}))
        work.record(f"{_BATCH}{place[0]}", record)
    return record | {"skipped": dict(zip(map(str, contents[~is_read]), found.skipped.values(), strict=True))}
