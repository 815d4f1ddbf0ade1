"""What a few answers say about a concept's other images, and which answers would say most.

A Bayesian logistic regression corrects the concept's log odds. It reads a constant, which moves the cut-off;
the log odds themselves, which sharpens or softens them; the tag match; and the image's log odds for every
concept, which stand for what it looks like. The likelihood is that of an answer given its question, so it
does not matter how the questions were chosen.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit

# How far each correction may go before any answer, in log odds.
LEVEL, SLOPE, MATCH, LIKENESS = 1.5, 0.15, 1.0, 2.0
# An answer about a pair that was this sure, or surer, counts for less: one odd picture, or one slip, must
# not upset a whole concept.
SURE = 0.9
CANDIDATES = 200  # for each concept
NEARNESS = 1.5  # how far from its cut-off a pair can be, in log odds, and still be moved across
MOVED = 0.03  # the errors that a unit of variance costs there, against one that an answer mends itself
_CURVATURE = 0.2  # p (1 - p) of a typical question
_STEPS = 50


def log_odds(scores: np.ndarray) -> np.ndarray:
    return logit(np.clip(scores, 1e-5, 1 - 1e-5))


def moments(odds: np.ndarray) -> np.ndarray:
    """Each concept's mean, and the factor that gives all of them together the spread `LIKENESS`."""
    return np.array(
        [odds.mean(axis=0), LIKENESS / np.sqrt(odds.shape[1]) / np.maximum(odds.std(axis=0), 0.1)]
    )


def answer_features(odds: np.ndarray, column: int, match: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """A row an image, from its log `odds` for every concept and its `match` for the one in `column`."""
    own = [np.full(len(odds), LEVEL), SLOPE * odds[:, column], MATCH * match]
    return np.column_stack([*own, (odds - scales[0]) * scales[1]])


def fit_correction(features: np.ndarray, odds: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The likeliest weights, given one concept's answers and its log `odds` on their images."""
    # Newton's steps can diverge here. A bound on the curvature, 1/4, makes every step an improvement.
    trust = np.minimum(expit(odds) * expit(-odds) / (SURE * (1 - SURE)), 1)
    _, sizes, right = np.linalg.svd(features * np.sqrt(trust)[:, None], full_matrices=False)
    reduced, weights = features @ right.T, np.zeros(len(sizes))
    for _ in range(_STEPS):
        errors = trust * (present - expit(odds + reduced @ weights))
        weights += (reduced.T @ errors - weights) / (1 + sizes**2 / 4)
    return weights @ right


def corrections(
    odds: np.ndarray, columns: np.ndarray, match: np.ndarray, scales: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """`answer_features @ weights`. Each of the `columns` has a column of `match` and a row of `weights`."""
    likeness = (weights[:, 3:] * scales[1]).T.astype(odds.dtype)
    level = LEVEL * weights[:, 0] - scales[0] @ likeness
    return level + SLOPE * weights[:, 1] * odds[:, columns] + MATCH * weights[:, 2] * match + odds @ likeness


def candidates(margins: np.ndarray, stakes: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the images near a cut-off, and how much is at stake in those that each stands for.

    `margins` are the log odds less the cut-off's. An image whose `stakes` are 0 is never drawn.
    """
    near = stakes * np.exp(-0.5 * np.minimum((margins / NEARNESS) ** 2, 100))
    running = np.cumsum(near)
    marks = (np.arange(CANDIDATES) + 0.5) * running[-1] / CANDIDATES
    drawn = np.bincount(np.searchsorted(running, marks), minlength=len(near))
    nearest = np.argpartition(-near, min(least, len(near)) - 1)[:least]  # a few images may take every draw
    rows = np.union1d(np.flatnonzero(drawn), nearest)
    rows = rows[stakes[rows] > 0]
    return rows, drawn[rows] * running[-1] / CANDIDATES


def best_questions(
    features: np.ndarray,
    answered: np.ndarray,
    odds: np.ndarray,
    stakes: np.ndarray,
    shares: np.ndarray,
    count: int,
) -> list[tuple[float, int]]:
    """The worth and the number of the `count` best candidates, each chosen given those before it.

    An answer mends its own pair, as far as that was in doubt, and narrows the doubt about all the others.
    `answered` holds the features of the answers so far; `stakes` and `shares` are as in `candidates`.
    """
    _, sizes, right = np.linalg.svd(answered, full_matrices=False)
    known = features @ right.T * sizes / np.sqrt(sizes**2 + 1 / _CURVATURE)
    covariance, chance = features @ features.T - known @ known.T, expit(odds)
    noise, own = 1 / np.maximum(chance * (1 - chance), 1e-6), stakes * np.minimum(chance, 1 - chance)
    chosen = []
    for _ in range(min(count, len(odds))):
        spread = covariance.diagonal() + noise
        worth = own + MOVED / NEARNESS * (shares @ covariance**2) / spread
        best = int(worth.argmax())
        chosen.append((float(worth[best]), best))
        covariance = covariance - np.outer(covariance[best], covariance[best] / spread[best])
        own[best] = -np.inf
    return chosen
