"""Annotations of more images than should be held in memory. They wait in a temporary folder."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from cdk_dask.annotations import Annotations
from cdk_dask.collection import join
from cdk_dask.collection.rows import row_blocks
from cdk_dask.readers.annotation_files import annotation_runs, whole_annotations
from cdk_dask.readers.sources import PathLike
from cdk_dask.store import Folder
from cdk_dask.store.pieces import Runs, write_piece


class LongAnnotations:
    """Has the length, the concepts and the slices of an `Annotations`."""

    def __init__(self, blocks: Iterable[Annotations]) -> None:
        folder, lengths = Folder(tempfile.mkdtemp(prefix="cdk-dask-")), []
        self.visual_only = 0
        weakref.finalize(self, shutil.rmtree, folder.root, ignore_errors=True)
        for number, block in enumerate(filter(len, blocks)):
            cells = {"scores": block.scores, "assigned": block.assigned}
            columns = {n: pa.FixedSizeListArray.from_arrays(c.ravel(), c.shape[1]) for n, c in cells.items()}
            write_piece(folder, [number], pa.table({"id": pa.array(block.ids, pa.string()), **columns}))
            self.concepts, self.visual_only = block.concepts, self.visual_only + block.visual_only
            lengths.append(len(block))
        self._runs = Runs(folder, [[number] for number in range(len(lengths))], lengths)

    def __len__(self) -> int:
        return len(self._runs)

    def __getitem__(self, rows: slice) -> Annotations:
        table = self._runs[slice(*rows.indices(len(self)))]
        scores, assigned = (
            np.array(table[name].combine_chunks().flatten()).reshape(len(table), -1)
            for name in ("scores", "assigned")
        )
        return Annotations(table["id"].to_pylist(), self.concepts, scores, assigned)


AnyAnnotations = Annotations | LongAnnotations


def gathered(blocks: Iterable[Annotations], images: int) -> AnyAnnotations:
    """The `blocks` end to end, which have so many `images` in all."""
    return LongAnnotations(blocks) if images > join.BUCKET_ROWS else Annotations.stack(list(blocks))


def open_annotations(source: AnyAnnotations | PathLike, concepts: Sequence[str] | None) -> AnyAnnotations:
    """Annotations as they are, or those of a file. `concepts` name a run file's columns."""
    if isinstance(source, AnyAnnotations):
        return source
    runs, head, images = annotation_runs(source, concepts), [], 0
    for run in runs:
        head.append(run)
        if (images := images + len(run[0])) > join.BUCKET_ROWS:
            return LongAnnotations(block for block, _ in chain(head, runs))
    return whole_annotations(source, head)


def each_block(annotations: AnyAnnotations) -> Iterator[Annotations]:
    return (annotations[rows] for rows in row_blocks(len(annotations)))


def have_ids(annotations: AnyAnnotations, ids: Iterable[str]) -> bool:
    """Whether the `annotations` are of these `ids`, in this order."""
    rest = iter(ids)
    same = (list(block.ids) == list(islice(rest, len(block))) for block in each_block(annotations))
    return all(same) and next(rest, None) is None
