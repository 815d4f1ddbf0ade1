"""Measures of annotation quality, as fractions. Every array is images x concepts.

An image with no true concept has no value of its own (NaN) and is left out of the means by image. So is a
concept with no true image from the means by concept.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import digamma

_CELLS_PER_BLOCK = 2**18


class TopMeasures(NamedTuple):
    """Corel5k's table: mean precision and recall over concepts, their F1, and concepts with any recall."""

    precision: float
    recall: float
    f1: float
    n_plus: int


def ap_by_image(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each row's average precision: its exact expectation when ties are broken at random."""
    step = max(_CELLS_PER_BLOCK // max(scores.shape[1], 1), 1)
    values = np.empty(len(scores))
    for start in range(0, len(scores), step):
        rows = slice(start, start + step)
        values[rows] = _expected_ap(np.ascontiguousarray(scores[rows]), np.asarray(truth[rows], bool))
    return values


def ap_by_concept(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.array(list(map(ap_of_concept, scores.T, np.asarray(truth, bool).T)))


def ap_of_concept(scores: np.ndarray, truth: np.ndarray) -> float:
    """`ap_by_image` for one long row. Each tie is summed in closed form, so only true images take room."""
    levels, hits = np.unique(scores[truth], return_counts=True)
    ordered, total = np.sort(scores), hits.sum()
    below, up_to = (np.searchsorted(ordered, levels, side) for side in ("left", "right"))
    size, above, hits_above = up_to - below, len(scores) - up_to, total - hits.cumsum()
    chance = (hits - 1) / np.maximum(size - 1, 1)
    reciprocals = np.where(size > 1, digamma(above + size + 1) - digamma(above + 1), 1 / (above + 1))
    precisions = chance + (hits_above + 1 - chance * (above + 1)) * reciprocals / size
    return float(hits @ precisions / total) if total else float("nan")


def map_by_image(scores: np.ndarray, truth: np.ndarray) -> float:
    return mean(ap_by_image(scores, truth))


def map_by_concept(scores: np.ndarray, truth: np.ndarray) -> float:
    return mean(ap_by_concept(scores, truth))


def count_cells(assigned: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """3 x concepts: the hits, the assigned images and the true ones. Blocks of images add up."""
    return np.array(
        [np.count_nonzero(cells, axis=0) for cells in (np.logical_and(assigned, truth), assigned, truth)]
    )


def precision_recall_f1(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each concept, from `count_cells`. The precision of a concept that is never assigned is 0."""
    hits, given, true = counts
    true = np.where(true > 0, true, np.nan)
    return np.where(true > 0, hits / np.maximum(given, 1), np.nan), hits / true, 2 * hits / (given + true)


def f1_by_concept(assigned: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return precision_recall_f1(count_cells(assigned, truth))[2]


def f1_by_image(assigned: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return f1_by_concept(assigned.T, truth.T)


def mf_samples(assigned: np.ndarray, truth: np.ndarray) -> float:
    return mean(f1_by_image(assigned, truth))


def mf_concepts(assigned: np.ndarray, truth: np.ndarray) -> float:
    return mean(f1_by_concept(assigned, truth))


def count_top_cells(scores: np.ndarray, truth: np.ndarray, k: int = 5) -> np.ndarray:
    """Give each image its best `k` concepts. In a tie for the last places, false concepts go first."""
    assigned = np.zeros(scores.shape, bool)
    step = max(_CELLS_PER_BLOCK // scores.shape[1], 1)
    for start in range(0, len(scores), step):
        rows = slice(start, start + step)
        best = np.lexsort((truth[rows], -scores[rows].astype(float)))[:, :k]
        np.put_along_axis(assigned[rows], best, True, axis=1)
    return count_cells(assigned, truth)


def top_measures_of(counts: np.ndarray) -> TopMeasures:
    precisions, recalls, _ = precision_recall_f1(counts)
    precision, recall = mean(precisions), mean(recalls)
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return TopMeasures(precision, recall, f1, int((recalls > 0).sum()))


def mean(values: np.ndarray) -> float:
    """The mean of the values that are defined, or NaN if none is."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else float("nan")


def _expected_ap(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """In a tie of n items with r true, a place is true with chance r / n. If it is, each earlier place
    in the tie is true with chance (r - 1) / (n - 1)."""
    width = scores.shape[1]
    order = np.argsort(scores, axis=1)[:, ::-1]
    ranked, true = np.take_along_axis(scores, order, 1), np.take_along_axis(truth, order, 1)
    opens_tie = np.ones(scores.shape, bool)
    opens_tie[:, 1:] = ranked[:, 1:] != ranked[:, :-1]
    starts = np.flatnonzero(opens_tie)
    tie = np.cumsum(opens_tie) - 1
    size = np.diff(starts, append=scores.size)
    hits = np.add.reduceat(true.ravel(), starts, dtype=np.int64)
    hits_above = (np.cumsum(true, axis=1) - true).ravel()[starts]
    places = np.flatnonzero(hits[tie])
    tie = tie[places]
    earlier = (places - starts[tie]) * (hits[tie] - 1) / np.maximum(size[tie] - 1, 1)
    precision = hits[tie] / size[tie] * (hits_above[tie] + earlier + 1) / (places % width + 1)
    total = true.sum(axis=1)
    return np.bincount(places // width, precision, len(scores)) / np.where(total > 0, total, np.nan)
