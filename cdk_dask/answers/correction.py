"""What a few answers say about a concept's other images.

A Bayesian logistic regression corrects the concept's log odds. It reads a constant, which moves the cut-off;
the log odds themselves, which sharpens or softens them; the tag match; and the image's log odds for every
concept, which stand for what it looks like. The likelihood is that of an answer given its question.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

LEVEL = 1.5  # the prior's standard deviation for the constant, in log odds
SLOPE = 0.15  # the same, for the weight of the concept's own log odds
MATCH = 1.0  # the same, for the weight of a tag that names the concept
LIKENESS = 2.0  # the same, for all concepts' log odds together
SURE = 0.9  # An answer about a surer pair counts for less, so that one slip cannot upset a concept.
_STEPS = 50  # of the fit
Examples = tuple[np.ndarray, np.ndarray, np.ndarray]  # answered images' log odds, tag match and answers


class Correction(NamedTuple):
    """Each concept in `columns` has a row of `weights` for `features_of`. A model stores all three."""

    columns: np.ndarray
    scales: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, examples: Mapping[int, Examples], scales: np.ndarray) -> Correction:
        weights = [
            _most_probable(features_of(odds, column, match, scales), odds[:, column], present)
            for column, (odds, match, present) in examples.items()
        ]
        return cls(np.array(list(examples)), scales, np.array(weights))

    def shifts(self, odds: np.ndarray, match: np.ndarray) -> np.ndarray:
        """What to add to the log `odds` of its concepts, each of which has a column of `match`."""
        (level, slope, tag), (means, factors) = self.weights.T[:3], self.scales
        likeness = (self.weights[:, 3:] * factors).T.astype(odds.dtype)
        constant = LEVEL * level - means @ likeness
        return constant + SLOPE * slope * odds[:, self.columns] + MATCH * tag * match + odds @ likeness


def log_odds(scores: np.ndarray) -> np.ndarray:
    return logit(np.clip(scores, 1e-5, 1 - 1e-5))


def scales_of(odds: np.ndarray) -> np.ndarray:
    """Each concept's mean, and the factor that gives all together the standard deviation `LIKENESS`."""
    return np.array(
        [odds.mean(axis=0), LIKENESS / np.sqrt(odds.shape[1]) / np.maximum(odds.std(axis=0), 0.1)]
    )


def features_of(odds: np.ndarray, column: int, match: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """A row an image, scaled so that each weight's prior is a standard normal distribution."""
    own = [np.full(len(odds), LEVEL), SLOPE * odds[:, column], MATCH * match]
    return np.column_stack([*own, (odds - scales[0]) * scales[1]])


def _most_probable(features: np.ndarray, odds: np.ndarray, present: np.ndarray) -> np.ndarray:
    # Newton's steps can diverge here. A bound on the curvature, 1/4, makes every step an improvement.
    trust = np.minimum(expit(odds) * expit(-odds) / (SURE * (1 - SURE)), 1)
    _, sizes, right = np.linalg.svd(features * np.sqrt(trust)[:, None], full_matrices=False)
    reduced, weights = features @ right.T, np.zeros(len(sizes))
    for _ in range(_STEPS):
        errors = trust * (present - expit(odds + reduced @ weights))
        weights += (reduced.T @ errors - weights) / (1 + sizes**2 / 4)
    return weights @ right
