"""How well the pixels predict each keyword: kernel ridge regression, with each image left out in turn."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import linalg, stats

_SHARPNESS = 1.5
_RIDGE = 1.0


def pixel_kernel(views: Sequence[Iterable[np.ndarray]]) -> np.ndarray:
    """The mean of `exp(1.5 (cos - 1))` over centred `views`. Each comes as slabs of its columns."""
    return np.asarray(sum(np.exp(_SHARPNESS * (_cosines(view) - 1)) for view in views)) / len(views)


def left_out_scores(kernel: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Images x keywords: each image's score from a fit to the other images' `labels`."""
    inverse = linalg.inv(kernel + _RIDGE * np.eye(len(kernel), dtype=kernel.dtype))
    targets = (labels - labels.mean(axis=0)).astype(kernel.dtype)
    return targets - inverse @ targets / inverse.diagonal()[:, None]


def areas_under_curve(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each column, the chance that a labelled image scores above an unlabelled one, or else 0.5."""
    positives = labels.sum(axis=0)
    lead = (stats.rankdata(scores, axis=0) * labels).sum(axis=0) - positives * (len(labels) + 1) / 2
    return 0.5 + lead / np.maximum(positives * (len(labels) - positives), 1)


def _cosines(slabs: Iterable[np.ndarray]) -> np.ndarray:
    centred = (slab - slab.mean(axis=0) for slab in slabs)
    products = np.asarray(sum(slab @ slab.T for slab in centred))
    lengths = np.sqrt(products.diagonal()) + 1e-12
    return products / lengths / lengths[:, None]
