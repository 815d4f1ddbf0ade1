"""Each concept's surest images for some lists, chosen a block of images at a time."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from cdk_dask.annotations import NOT_KEPT, Annotations

Eligible = tuple[Annotations, dict[str, np.ndarray]]  # a dense block, and its cells that each list may take
_LOWEST_FIRST = {"wrong"}  # the lower its score, the likelier that a tag is wrong
_CELL = np.dtype([("row", int), ("column", int), ("id", object), ("merit", np.float32), ("assigned", bool)])


def best_cells(blocks: Iterable[Eligible], k: int) -> dict[str, pd.DataFrame]:
    """Each list's `k` surest cells a concept, the surest first, from `blocks` that are in order.

    A cell has a `row`, `column`, `id`, `concept` and `score`, and whether it is `assigned`. In a tie, the
    earlier image goes first. A score that was not kept is NaN, and only ever in a list of the lowest.
    """
    lists: dict[str, _Shortlist] = {}
    first = 0
    for block, eligible in blocks:
        for name, cells in eligible.items():
            if name not in lists:
                lists[name] = _Shortlist(np.array(block.concepts, object), k, name in _LOWEST_FIRST)
            lists[name].offer(block, cells, first)
        first += len(block)
    return {name: each.to_frame() for name, each in lists.items()}


class _Shortlist:
    """A cell is looked at only if its merit passes its concept's `bar`: the `k`th best so far."""

    def __init__(self, concepts: np.ndarray, k: int, lowest_first: bool) -> None:
        self.concepts, self.k, self.sign = concepts, k, -1 if lowest_first else 1
        self.bar = np.full(len(concepts), NOT_KEPT)
        self.parts, self.waiting = [np.empty(0, _CELL)], 0

    def offer(self, block: Annotations, eligible: np.ndarray, first: int) -> None:
        passes = (block.scores > self.bar if self.sign > 0 else block.scores < -self.bar) & eligible
        for column in np.flatnonzero(np.count_nonzero(passes, axis=0) > 2 * self.k):
            rows = np.flatnonzero(passes[:, column])
            order = np.argsort(-self.sign * block.scores[rows, column], kind="stable")
            passes[rows[order[self.k :]], column] = False
        columns, rows = np.nonzero(passes.T)
        cells = np.empty(len(rows), _CELL)
        cells["row"], cells["column"], cells["id"] = first + rows, columns, np.array(block.ids, object)[rows]
        cells["merit"], cells["assigned"] = (
            self.sign * block.scores[rows, columns],
            block.assigned[rows, columns],
        )
        self.parts.append(cells)
        self.waiting += len(cells)
        if self.waiting > len(self.parts[0]) // 2:
            self._prune()

    def to_frame(self) -> pd.DataFrame:
        cells = self._prune()
        cells = cells[np.lexsort((cells["column"], cells["row"], -cells["merit"]))]
        scores = self.sign * cells["merit"]
        frame = pd.DataFrame({name: cells[name] for name in ("row", "column", "id")})
        frame = frame.assign(concept=self.concepts[cells["column"]]).astype({"id": str, "concept": str})
        return frame.assign(score=np.where(scores == NOT_KEPT, np.nan, scores), assigned=cells["assigned"])

    def _prune(self) -> np.ndarray:
        cells = np.concatenate(self.parts)
        order = np.lexsort((-cells["merit"], cells["column"]))
        columns = cells["column"][order]
        places = np.arange(len(order)) - np.searchsorted(columns, columns)
        self.bar[columns[places == self.k - 1]] = cells["merit"][order[places == self.k - 1]]
        self.parts, self.waiting = [cells[order[places < self.k]]], 0
        return self.parts[0]
