"""A table of true concepts, matched to any number of images and read a block of them at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.annotations import block_rows
from cdk_dask.cluster.inline import Inline
from cdk_dask.collection import join
from cdk_dask.collection.rows import row_blocks
from cdk_dask.collection.views import spans
from cdk_dask.progress import Progress
from cdk_dask.readers.truth import named_concepts, no_concept
from cdk_dask.store import Folder, Work


class TruthTable(join.TableRows):
    def about(self, concepts: Sequence[str]) -> TruthBlocks:
        return TruthBlocks(self, concepts)


class TruthBlocks:
    """The truth knows nothing of an image that it does not list, or of a concept that is never `named`."""

    def __init__(self, table: TruthTable, concepts: Sequence[str]) -> None:
        self._table, self._concepts = table, concepts
        self.named, others = np.zeros(len(concepts), bool), set()
        for block in row_blocks(table.fit.images):
            true, unknown = named_concepts(table.block(block)[0], concepts)
            self.named |= true.sum(axis=0) > 0
            others.update(unknown)
        self.ignored_names = sorted(others)
        if not self.named.any():
            raise no_concept(table.fit.label, self.ignored_names, concepts)

    def blocks(self, stage: str = "read the truth") -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Each block's rows, its images x concepts, and which of its images are listed."""
        step = block_rows(len(self._concepts))
        with Progress(stage, self._table.fit.images, unit="image") as progress:
            for block, true, listed in self._sparse_blocks():
                for rows in spans(len(listed), step):
                    yield (
                        slice(block.start + rows.start, block.start + rows.stop),
                        true[rows].toarray(),
                        listed[rows],
                    )
                    progress.update(rows.stop - rows.start)

    def says(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of these `rows` and `columns`, whether it is true, and whether that is known."""
        found = np.zeros((2, len(rows)), bool)
        for block, true, listed in self._sparse_blocks():
            if (inside := (rows >= block.start) & (rows < block.stop)).any():
                own = rows[inside] - block.start
                found[:, inside] = true[own, columns[inside]], listed[own] & self.named[columns[inside]]
        return found[0], found[1]

    def _sparse_blocks(self) -> Iterator[tuple[slice, sparse.csr_array, np.ndarray]]:
        for block in row_blocks(self._table.fit.images):
            names, listed = self._table.block(block)
            yield block, named_concepts(names, self._concepts)[0], listed


@contextmanager
def open_truth(
    truth: Any, read_ids: Callable[[slice], Sequence[str]], images: int, label: str = ""
) -> Iterator[TruthTable]:
    """The table `truth` for so many `images`, whose ids `read_ids` gives, and which `label` names."""
    with TemporaryDirectory(prefix="cdk-dask-") as folder:
        ids = join.Ids(images, read_ids)
        if images > join.BUCKET_ROWS:
            ids.check_distinct(label, 0)
        rows = join.Join(Work(Folder(folder), Folder(folder)), ids).match(Inline(), truth, "truth")
        yield TruthTable(rows.fit, rows.block)
