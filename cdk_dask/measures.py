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
    truth, step = np.asarray(truth, bool), max(_CELLS_PER_BLOCK // max(scores.shape[1], 1), 1)
    rows, columns = np.nonzero(truth)
    precisions = np.empty(len(rows))
    for start in range(0, len(rows), step):  # each true cell is compared with its own row
        cells = slice(start, start + step)
        own, true = scores[rows[cells]], truth[rows[cells]]
        level = scores[rows[cells], columns[cells]][:, None]
        above, tied = own > level, own == level
        counts = (np.count_nonzero(each, axis=1) for each in (above, tied, above & true, tied & true))
        precisions[cells] = _expected_precision(*counts)
    total = np.bincount(rows, minlength=len(scores))
    return np.bincount(rows, precisions, len(scores)) / np.where(total > 0, total, np.nan)


def ap_by_concept(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.array(list(map(ap_of_concept, scores.T, np.asarray(truth, bool).T)))


def ap_of_concept(scores: np.ndarray, truth: np.ndarray) -> float:
    """`ap_by_image` for one long row. `truth` is a mask, or the numbers of the true images."""
    levels, hits = np.unique(scores[truth], return_counts=True)
    if not (total := hits.sum()):
        return float("nan")
    ordered = np.sort(scores[scores > levels[0]])  # often few, since the rest cannot be above a true image
    above = len(ordered) - np.searchsorted(ordered, levels, "right")
    tied = len(ordered) - np.searchsorted(ordered, levels, "left") - above
    tied[0] = np.count_nonzero(scores == levels[0])
    return float(hits @ _expected_precision(above, tied, total - hits.cumsum(), hits) / total)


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
    last = max(scores.shape[1] - k, 0)
    least = np.partition(scores, last, axis=1)[:, last, None]
    assigned, tied, truth = scores > least, scores == least, np.asarray(truth, bool)
    room = min(k, scores.shape[1]) - np.count_nonzero(assigned, axis=1)
    crowded = np.count_nonzero(tied, axis=1) > room
    assigned[~crowded] |= tied[~crowded]
    room, tied, true = room[crowded, None], tied[crowded], truth[crowded]
    for group in (tied & ~true, tied & true):
        places = np.cumsum(group, axis=1, dtype=np.int32)
        assigned[crowded] |= group & (places <= room)
        room = room - places[:, -1:]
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


def _expected_precision(
    above: np.ndarray, tied: np.ndarray, hits_above: np.ndarray, hits_tied: np.ndarray
) -> np.ndarray:
    """At a true item, which is equally likely to take any place in its tie. The counts of the tie include it.

    In a tie of n items with r true, each earlier place is then true with chance (r - 1) / (n - 1).
    """
    chance = (hits_tied - 1) / np.maximum(tied - 1, 1)
    reciprocals = np.where(tied > 1, digamma(above + tied + 1) - digamma(above + 1), 1 / (above + 1))
    return chance + (hits_above + 1 - chance * (above + 1)) * reciprocals / tied
