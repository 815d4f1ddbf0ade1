"""The order in which the folds' images are gathered, so that no task reads scattered rows.

A fold is a pool of random images, which all concepts share, and each concept's further positives, its
`extras`. The pools are gathered first, and then each batch of concepts' extras. Where the folds use few
images between them, each is gathered once, and their `whole` Gram matrix is cheaper than their blocks.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cdk_dask.store import Folder, load_all, save_all
from cdk_dask.training.folds import Folds

FEW_IMAGES = 6000  # up to this many, the whole Gram matrix and the support images themselves are kept
_MOST_CONCEPTS = 128  # in a batch


@dataclass(frozen=True)
class Batch:
    """Some concepts, and where their further positives are gathered."""

    number: int
    concepts: range
    span: slice
    extras: int


@dataclass(frozen=True)
class FoldLayout:
    whole: bool
    gathered: int
    distinct: int
    pool_span: slice
    largest_pool: int
    most_extras: int
    batches: list[Batch]

    @property
    def largest_fold(self) -> int:
        return self.largest_pool + self.most_extras


@dataclass(frozen=True)
class Members:
    """`rows` are the gathered images' row numbers in the collection; the rest are positions in `rows`."""

    rows: np.ndarray
    pools: list[np.ndarray]
    extras: list[list[np.ndarray]]

    def ordered(self, by: np.ndarray) -> Members:
        """With each pool and each list of extras sorted by a value for every image of the collection."""

        def sort(lists: list[np.ndarray]) -> list[np.ndarray]:
            return [each[np.argsort(by[self.rows[each]], kind="stable")] for each in lists]

        return Members(self.rows, sort(self.pools), list(map(sort, self.extras)))

    def save(self, folder: Folder) -> None:
        lists = self.pools + [positions for concept in self.extras for positions in concept]
        sizes = np.array([len(positions) for positions in lists]).reshape(-1, len(self.pools))
        save_all(
            folder, {"rows": self.rows, "positions": np.concatenate(lists).astype(np.int32), "sizes": sizes}
        )

    @classmethod
    def load(cls, folder: Folder) -> Members:
        rows, positions, sizes = load_all(folder, "rows", "positions", "sizes")
        lists = np.split(positions, np.cumsum(sizes)[:-1])
        pools, *extras = (
            lists[start : start + sizes.shape[1]] for start in range(0, sizes.size, sizes.shape[1])
        )
        return cls(rows, pools, extras)


def arrange(folds: Folds, batch_extras: int) -> tuple[FoldLayout, Members]:
    """A batch holds as many concepts as keep its further positives, over all folds, within `batch_extras`."""
    counts = [sum(map(len, concept)) for concept in folds.extras]
    everyone = _union(folds.pools + [rows for concept in folds.extras for rows in concept])
    whole = len(everyone) <= FEW_IMAGES or len(folds.pools) == 1
    pieces = [everyone if whole else _union(folds.pools)]
    pools = [np.searchsorted(pieces[0], rows) for rows in folds.pools]
    batches, extras, start = [], [], 0
    for number, concepts in enumerate(_runs(counts, batch_extras * (2 if whole else 1))):
        if not whole:
            start += len(pieces[-1])
            pieces.append(_union([rows for c in concepts for rows in folds.extras[c]]))
        extras += [[start + np.searchsorted(pieces[-1], rows) for rows in folds.extras[c]] for c in concepts]
        span = slice(start, start + len(pieces[-1]))
        batches.append(Batch(number, concepts, span, sum(counts[c] for c in concepts)))
    rows = np.concatenate(pieces)
    most_extras = max(len(positions) for concept in extras for positions in concept)
    largest_pool = max(map(len, pools))
    layout = FoldLayout(
        whole, len(rows), len(everyone), slice(0, len(pieces[0])), largest_pool, most_extras, batches
    )
    return layout, Members(rows, pools, extras)


def _union(lists: list[np.ndarray]) -> np.ndarray:
    return np.flatnonzero(np.bincount(np.concatenate(lists)))


def _runs(counts: list[int], limit: int) -> list[range]:
    starts, total = [0], 0
    for index, count in enumerate(counts):
        if index > starts[-1] and (total + count > limit or index - starts[-1] == _MOST_CONCEPTS):
            starts.append(index)
            total = 0
        total += count
    return [range(a, b) for a, b in zip(starts, [*starts[1:], len(counts)], strict=True)]
