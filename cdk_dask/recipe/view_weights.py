"""How much each view counts in the visual kernel, learned from the labels of one pool of images.

The labels are read as draws from a Gaussian process with covariance `sum_v w_v K_v + noise I`, and `w`
maximises their likelihood. Unlike kernel alignment, this gives nothing to a view that only repeats others.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import linalg

MAX_IMAGES = 1000
STEPS = 8
# Each view starts with this many imagined observations in favour of equal shares, which decide tiny pools.
PRIOR_STRENGTH = 1.0
LEAST_VARIANCE = 1e-3  # a flatter view is not scaled up further, since that would scale its rounding too


def view_weights(grams: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Weights `w` such that `sum_v w[v] * grams[v]` is the kernel to train on, with centred variance 1.

    `grams` holds each view's Gram matrix on the same images, `labels` is those images x concepts.
    """
    rows = np.unique(np.linspace(0, len(labels) - 1, min(len(labels), MAX_IMAGES)).astype(int))
    centred = np.stack([_centre(np.asarray(gram)[np.ix_(rows, rows)].astype(float)) for gram in grams])
    variances = np.einsum("vii->v", centred) / len(rows)
    useful = variances > 1e-6
    if not useful.any():
        return np.full(len(grams), 1 / len(grams))
    weights = np.zeros(len(grams))
    shares = _shares(centred[useful] / variances[useful, None, None], labels[rows].astype(float))
    weights[useful] = shares / np.maximum(variances[useful], LEAST_VARIANCE)
    return weights


def _centre(gram: np.ndarray) -> np.ndarray:
    means = gram.mean(axis=0)
    return gram - means - means[:, None] + means.mean()


def _shares(kernels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each unit-variance kernel's share of the explained variance, by MacKay's fixed-point updates."""
    views, images, _ = kernels.shape
    labels = labels[:, labels.std(axis=0) > 0]
    if views == 1 or labels.size == 0:
        return np.full(views, 1 / views)
    targets = labels - labels.mean(axis=0)
    targets /= np.sqrt(np.mean(targets**2))
    concepts = targets.shape[1]
    weights, noise = np.full(views, 0.5 / views), 0.5
    for _ in range(STEPS):
        inverse = linalg.inv(np.tensordot(weights, kernels, 1) + noise * np.eye(images), assume_a="pos")
        duals = inverse @ targets
        outer = duals @ duals.T
        explained = weights**2 * np.tensordot(kernels, outer, 2)
        freedom = weights * np.tensordot(kernels, inverse, 2) * concepts
        weights = (explained + PRIOR_STRENGTH * weights.mean()) / (freedom + PRIOR_STRENGTH)
        noise = max(noise * np.trace(outer) / (np.trace(inverse) * concepts), 0.01)
    return weights / weights.sum()
