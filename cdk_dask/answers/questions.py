"""Which questions about a concept would mend the most errors: their own, and those of similar images."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cdk_dask.answers.correction import NEARNESS, Seen, nearness

CANDIDATES = 200  # images near a concept's cut-off, among which its questions are chosen
MOVED = 0.02  # the errors that a unit of variance costs there, against one that an answer mends itself
_CURVATURE = 0.2  # p (1 - p) of a typical question


class Question(NamedTuple):
    worth: float
    row: int


def best_questions(
    seen: Seen, odds: np.ndarray, asked: Seen, stakes: np.ndarray, count: int, weight: int = 1
) -> list[Question]:
    """The `count` best about the images `seen`, whose log `odds` are corrected by those `asked` so far.

    `stakes` are what an error costs in each image, and 0 where none may be asked. Each image stands for
    `weight` of the collection.
    """
    rows, shares = _candidates(odds - seen.cutoffs, stakes, count)
    features = seen.take(rows).features()
    chosen = _one_by_one(features, asked.features(), odds[rows], stakes[rows], shares * weight, count)
    return [Question(worth, int(rows[number])) for worth, number in chosen]


def _candidates(margins: np.ndarray, stakes: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the images near a cut-off, and how much is at stake in those that each stands for.

    `margins` are the log odds less the cut-off's. An image whose `stakes` are 0 is never drawn.
    """
    near = stakes * nearness(margins)
    running = np.cumsum(near)
    marks = (np.arange(CANDIDATES) + 0.5) * running[-1] / CANDIDATES
    drawn = np.bincount(np.searchsorted(running, marks), minlength=len(near))
    nearest = np.argpartition(-near, min(least, len(near)) - 1)[:least]  # a few images may take every draw
    rows = np.union1d(np.flatnonzero(drawn), nearest)
    rows = rows[stakes[rows] > 0]
    return rows, drawn[rows] * running[-1] / CANDIDATES


def _one_by_one(
    features: np.ndarray,
    answered: np.ndarray,
    odds: np.ndarray,
    stakes: np.ndarray,
    shares: np.ndarray,
    count: int,
) -> list[tuple[float, int]]:
    """The worth and the number of the `count` best candidates, each chosen given those before it.

    An answer mends its own pair, as far as that was in doubt, and lowers the variance of all the others.
    `answered` holds the features of the answers so far; `stakes` and `shares` are as in `_candidates`.
    """
    _, sizes, right = np.linalg.svd(answered, full_matrices=False)
    known = features @ right.T * sizes / np.sqrt(sizes**2 + 1 / _CURVATURE)
    covariance, chance = features @ features.T - known @ known.T, expit(odds)
    noise, own = 1 / np.maximum(chance * (1 - chance), 1e-6), stakes * np.minimum(chance, 1 - chance)
    chosen = []
    for _ in range(min(count, len(odds))):
        variance = covariance.diagonal() + noise
        worth = own + MOVED / NEARNESS * (shares @ covariance**2) / variance
        best = int(worth.argmax())
        chosen.append((float(worth[best]), best))
        covariance = covariance - np.outer(covariance[best], covariance[best] / variance[best])
        own[best] = -np.inf
    return chosen
