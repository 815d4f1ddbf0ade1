"""All that is needed only to score with a model of format 2 that holds answers."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from cdk_dask.answers.correction import log_odds
from cdk_dask.store.array_cache import ArrayCache

_SCALES = 1.5, 0.15, 1.0  # of the weights of the constant, the concept's log odds and the tag match


def correct(arrays: ArrayCache, scores: np.ndarray, match: np.ndarray) -> np.ndarray:
    """Change `scores` in place, and return what was added to their log odds. That reads every concept's."""
    columns, scales, weights = (arrays.get(f"correction/{name}") for name in ("columns", "scales", "weights"))
    odds, shifts = log_odds(scores), np.zeros_like(scores)
    level, slope, tag = (weights[:, :3] * _SCALES).T
    likeness = ((odds - scales[0]) * scales[1]) @ weights[:, 3:].T
    shifts[:, columns] = level + slope * odds[:, columns] + tag * match[:, columns] + likeness
    scores[:, columns] = expit(odds + shifts)[:, columns]
    return shifts
