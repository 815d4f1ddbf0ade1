"""The kernel on embeddings: `exp(SCALE (cosine - 1))`, after the collection's mean is taken away."""

from __future__ import annotations

import numpy as np

SCALE = 1.25


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """These `rows`, each scaled to length 1. An empty one stays empty."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-6)


def embedding_kernel(left: np.ndarray, right: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Between the unit vectors in the rows of `left` and `right`. `centre` is the mean of such vectors."""
    kernel = unit_rows(left - centre) @ (SCALE * unit_rows(right - centre)).T
    kernel -= SCALE
    return np.exp(kernel, out=kernel)
