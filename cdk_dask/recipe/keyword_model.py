"""A concept's score from an image's other keywords: ridge regression on unit-length TF-IDF rows.

The labels come from the tags, so the keywords that name the concept are hidden from its model.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

RIDGE = 10.0
MAX_STEPS = 20
TOLERANCE = 1e-2
# Beyond these counts, the images of a class are sampled and weighted.
MAX_POSITIVES = 10_000
MAX_NEGATIVES = 40_000


def keyword_rarity(incidence: sparse.csr_array) -> np.ndarray:
    """Each keyword's inverse document frequency; 0 for a keyword used once, which links no images."""
    counts = np.bincount(incidence.indices, minlength=incidence.shape[1])
    tagged = np.count_nonzero(np.diff(incidence.indptr))
    return np.where(counts > 1, 1 + np.log((1 + tagged) / (1 + counts)), 0).astype(np.float32)


def keyword_scores(
    incidence: sparse.csr_array, rarity: np.ndarray, weights: np.ndarray, own: sparse.csr_array
) -> np.ndarray:
    """Images x concepts. `weights` and `own` (the keyword names the concept) are keywords x concepts."""
    used, columns = np.unique(incidence.indices, return_inverse=True)
    present = sparse.csr_array(
        (np.ones(len(columns)), columns, incidence.indptr), shape=(incidence.shape[0], len(used))
    )
    squares = rarity[used].astype(float) ** 2
    lengths = (present @ squares)[:, None] - (present.multiply(squares) @ own[used]).toarray()
    # A keyword that counts has a rarity of at least 1, so a smaller length means that none is left.
    return (present @ weights[used]) / np.sqrt(np.maximum(lengths, 1))


def fit_keywords(
    incidence: sparse.csr_array, rarity: np.ndarray, own: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One concept's weights for `keyword_scores`, and every image's score from every fold.

    `own` marks the keywords that name the concept. Fold f learns from the images outside group f; a single
    group makes one fold of all the images. The weights are the folds' mean.
    """
    rarity = np.where(own, 0, rarity).astype(np.float32)
    lengths = np.sqrt(incidence @ rarity**2)
    rows, importance = _sample(labels, lengths > 0)
    folds = int(groups.max(initial=0)) + 1
    if labels[rows].all() or not labels[rows].any():
        return np.zeros(len(rarity), np.float32), np.zeros((len(labels), folds), np.float32)

    chosen = incidence[rows]
    values = rarity[chosen.indices] / np.repeat(lengths[rows], np.diff(chosen.indptr))
    features = sparse.csr_array((values, chosen.indices, chosen.indptr), shape=chosen.shape)
    seen = (groups[rows, None] != np.arange(folds)) | (folds == 1)
    weights = rarity[:, None] * _ridge(
        features, labels[rows], (importance[:, None] * seen).astype(np.float32)
    )
    return weights.mean(axis=1), (incidence @ weights) / np.maximum(lengths, 1)[:, None]


def _sample(labels: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to learn from, and how many images each stands for."""
    generator = np.random.default_rng(0)
    rows, importance = [], []
    for members, limit in ((labels & usable, MAX_POSITIVES), (~labels & usable, MAX_NEGATIVES)):
        found = np.flatnonzero(members)
        kept = np.sort(generator.choice(found, limit, replace=False)) if len(found) > limit else found
        rows.append(kept)
        importance.append(np.full(len(kept), len(found) / max(len(kept), 1)))
    return np.concatenate(rows), np.concatenate(importance)


def _ridge(features: sparse.csr_array, labels: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Solve `(X' S X + RIDGE I) w = X' S (y - mean y)` for each column S of `importance`.

    Conjugate gradients on all the folds at once, so that a step reads the sparse matrix only twice.
    """
    targets = labels.astype(np.float32)
    means = targets @ importance / np.maximum(importance.sum(axis=0), 1)
    transposed = features.T
    residual = transposed @ (importance * (targets[:, None] - means))
    diagonal = transposed.power(2) @ importance + RIDGE
    weights = np.zeros_like(residual)
    direction = residual / diagonal
    error = _dots(residual, direction)
    goal = TOLERANCE**2 * error
    for _ in range(MAX_STEPS):
        if (error <= goal).all():
            break
        image = transposed @ (importance * (features @ direction)) + RIDGE * direction
        step = error / _dots(direction, image)
        weights += step * direction
        residual -= step * image
        scaled = residual / diagonal
        previous, error = error, _dots(residual, scaled)
        direction = scaled + error / previous * direction
    return weights


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Column by column; never 0, since a fold without positives has nothing to solve."""
    return np.maximum(np.einsum("kf,kf->f", left, right), 1e-20)
