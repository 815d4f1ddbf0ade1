"""The truth, in the order of the featured annotations."""

from __future__ import annotations

from cdk_dask.annotations import Annotations
from cdk_dask.readers.alignment import match_rows, take_rows
from cdk_dask.readers.tables import TagTable
from cdk_dask.readers.truth import concept_matrix


class Truth:
    """`true` is images x concepts. It knows nothing of an unlisted image, or of a concept never named."""

    def __init__(self, table: TagTable, annotations: Annotations) -> None:
        rows = match_rows(table, annotations.ids)
        self.true, _ = concept_matrix(take_rows(table.tags, rows), annotations.concepts, table.label)
        self._listed, self._named = rows >= 0, self.true.sum(axis=0) > 0

    def says(self, row: int, column: int) -> bool | None:
        return bool(self.true[row, column]) if self._listed[row] and self._named[column] else None
