"""Kernel ridge regression over any number of images, through a map on a few of them (Nystrom's method).

With `F = (k(images, landmarks) - mean) B`, where `B B'` inverts the landmarks' own kernel, the weights solve
`(F' F + ridge I) w = F' y`. Both sides are sums over images, so one pass serves every concept and fold. Where
every image is a landmark, this is exact kernel ridge regression on the centred kernel.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from cdk_dask.recipe.embedding_kernel import embedding_kernel

LANDMARKS = 2048
MAX_IMAGES = 1000  # that choose the ridge
# The ridge is the first plus the second times the likeliest noise, squared. Sparse tags get far more.
LEAST_RIDGE, NOISE_FACTOR = 1.0, 8.0
_NOISES = 2.0 ** np.arange(-4, 1.25, 0.25)


class LandmarkMap(NamedTuple):
    """`landmarks` are unit vectors, `centre` is their mean, and `means` are those of their own kernel."""

    landmarks: np.ndarray
    centre: np.ndarray
    means: np.ndarray

    @classmethod
    def on(cls, landmarks: np.ndarray) -> tuple[LandmarkMap, np.ndarray]:
        """The map on these `landmarks`, and their own kernel."""
        centre = landmarks.mean(axis=0)
        gram = embedding_kernel(landmarks, landmarks, centre)
        return cls(landmarks, centre, gram.mean(axis=0)), gram

    def kernel(self, vectors: np.ndarray) -> np.ndarray:
        """Images x landmarks, from the images' unit `vectors`. A score is this times its coefficients."""
        kernel = embedding_kernel(vectors, self.landmarks, self.centre)
        kernel -= self.means
        return kernel


def choose_ridge(gram: np.ndarray, labels: np.ndarray) -> float:
    """From the `gram` matrix and `labels` of a random sample, read as draws from a Gaussian process."""
    gram, labels = gram[:MAX_IMAGES, :MAX_IMAGES], labels[:MAX_IMAGES]
    targets = (labels - labels.mean(axis=0))[:, labels.std(axis=0) > 0]
    values, vectors = np.linalg.eigh(gram - gram.mean(axis=0) - gram.mean(axis=1)[:, None] + gram.mean())
    variances = values.clip(0) + _NOISES[:, None]
    misfit = len(gram) * np.log((1 / variances) @ (vectors.T @ targets) ** 2).sum(axis=1)
    noise = _NOISES[np.argmin(misfit + targets.shape[1] * np.log(variances).sum(axis=1))]
    return float(LEAST_RIDGE + NOISE_FACTOR * noise**2)


def solve_ridge(square: np.ndarray, moments: np.ndarray, basis: np.ndarray, ridge: float) -> np.ndarray:
    """Landmarks x concepts coefficients, from `square` (F' F), `moments` (F' y), `basis` (B), `ridge`."""
    system = square + np.diag(np.full(len(square), ridge))  # in float64, so that it stays positive
    return basis @ linalg.cho_solve(linalg.cho_factor(system.T, overwrite_a=True), moments).astype(np.float32)
