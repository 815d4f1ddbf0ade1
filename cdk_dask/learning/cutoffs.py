"""A cut-off for each concept, from calibrated scores alone or refined on a few labelled images.

Cut-offs are concepts x 2: a column for untagged images, then one for tagged images. With true probabilities,
the cut-off that maximises the F measure is half of that maximum (Lipton, Elkan and Naryanaswamy, 2014).
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit

from cdk_dask.learning.calibration import Calibration

LEVELS = 1000
BLOCK = 4096
LOWEST = 0.05
# A concept needs this many true examples for its own best cut-off to count as much as the common shift.
TRUST = 20
SHIFTS = np.array(sorted(np.linspace(-4, 4, 33), key=abs))


def fit_cutoffs(
    calibration: Calibration,
    visual: np.ndarray,
    keyword: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
    shared: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The cut-offs, and the pair common to all concepts, to be passed as `shared` when concepts are added.

    Each lies midway between the concept's own best and the best for all concepts together, since a hard
    concept's own best would put it on most images. The arguments are those of `fit_calibration`.
    """
    concepts = labels.shape[1]
    images, mass = np.zeros((2, concepts * 2 * LEVELS))
    first_level = np.arange(concepts * 2).reshape(concepts, 2) * LEVELS
    tagged = np.flatnonzero(counts)
    for rows in np.split(tagged, range(BLOCK, len(tagged), BLOCK)):
        # Every tagged image is also scored as if it had no tags.
        for column, keep in enumerate((False, True)):
            parts = calibration.parts(visual[rows], keyword[rows], labels[rows] & keep, counts[rows] * keep)
            scores = parts.scores()
            levels = ((1 - scores) * (LEVELS - 1)).astype(int) + first_level[:, column]
            images += np.bincount(levels.ravel(), minlength=len(images))
            mass += np.bincount(levels.ravel(), scores.ravel(), len(mass))
    images, mass = images.reshape(concepts, 2, LEVELS), mass.reshape(concepts, 2, LEVELS)
    if shared is None:
        shared = _best_expected_f(images.sum(axis=0), mass.sum(axis=0)) / 2
    return np.maximum((_best_expected_f(images, mass) / 2 + shared) / 2, LOWEST), shared


def image_cutoffs(cutoffs: np.ndarray, tagged: np.ndarray) -> np.ndarray:
    """Images x concepts: the cut-off that each score must reach."""
    return cutoffs.T[tagged.astype(int)]


def refine_cutoffs(
    cutoffs: np.ndarray, scores: np.ndarray, truth: np.ndarray, tagged: np.ndarray
) -> np.ndarray:
    """Move the cut-offs towards those that do best on labelled images, as far as their number warrants.

    `scores` (held out, for training images) and `truth` are images x concepts. The cut-offs of tagged and of
    untagged images each move on their own images' evidence.
    """
    refined = cutoffs.astype(float)
    for column in (0, 1):
        rows = tagged == column
        known = truth[rows]
        if not known.any():
            continue
        candidates = expit(logit(cutoffs[:, column]) + SHIFTS[:, None])
        assigned = np.array([(scores[rows] >= candidate).sum(axis=0) for candidate in candidates])
        right = np.array([((scores[rows] >= candidate) & known).sum(axis=0) for candidate in candidates])
        examples = known.sum(axis=0)
        common = SHIFTS[np.argmax(right.sum(axis=1) / (assigned.sum(axis=1) + examples.sum()))]
        common *= examples.sum() / (examples.sum() + TRUST)
        own = SHIFTS[np.argmax(right / np.maximum(assigned + examples, 1), axis=0)]
        shift = common + (own - common) * examples / (examples + TRUST)
        refined[:, column] = expit(logit(cutoffs[:, column]) + shift)
    return refined


def _best_expected_f(images: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """From the count and the summed probability at each score level, the highest level first."""
    right = mass.cumsum(axis=-1)
    return (2 * right / np.maximum(images.cumsum(axis=-1) + right[..., -1:], 1)).max(axis=-1)
