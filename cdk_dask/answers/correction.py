"""The default recipe's scores, corrected by what people's answers say about the other images."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from cdk_dask.answers import answer_model
from cdk_dask.store import Folder, save
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.evidence import Observed


def save_correction(folder: Folder, scores: np.ndarray, match: np.ndarray, answers: np.ndarray) -> None:
    """Learn from held-out `scores`, the tag `match` and `answers` (+1, -1 or 0), all images x concepts.

    The images with no answer stand for the collection, and set the scales.
    """
    odds, columns = answer_model.log_odds(scores), np.flatnonzero(answers.any(axis=0))
    unasked = ~answers.any(axis=1)
    scales, weights = answer_model.moments(odds[unasked] if unasked.sum() > 1000 else odds), []
    for column in columns.tolist():
        rows = np.flatnonzero(answers[:, column])
        features = answer_model.answer_features(odds[rows], column, match[rows, column], scales)
        weights.append(answer_model.fit_correction(features, odds[rows, column], answers[rows, column] > 0))
    for name, values in ("columns", columns), ("scales", scales), ("weights", np.array(weights)):
        save(folder / "correction" / name, values)


def correct(arrays: ArrayCache, observed: Observed, scores: np.ndarray) -> np.ndarray:
    """Change `scores` in place, and return what was added to their log odds."""
    columns, scales, weights = (arrays.get(f"correction/{name}") for name in ("columns", "scales", "weights"))
    odds, match = answer_model.log_odds(scores), observed.matcher.match(observed.images.tags)[:, columns]
    shifts = np.zeros_like(scores)
    shifts[:, columns] = answer_model.corrections(odds, columns, match.toarray(), scales, weights)
    scores[:, columns] = expit(odds + shifts)[:, columns]
    return shifts
