"""Bags of visual words: learn a codebook from local descriptors, and count its words in a spatial pyramid.

A codebook is one array: `AXES` rows of principal axes, then `WORDS` rows of words. Words lie in the span
of the axes, so the nearest one can be found in `AXES` dimensions.
"""

from collections.abc import Iterable

import numpy as np

from cdk_dask.errors import InputError

WORDS = 512
AXES = 48
BANDS = 3

_SAMPLES_AN_IMAGE = 150

Grids = list[np.ndarray]  # one image's descriptors: for each scale, rows x columns x dimensions


def learn(images: Iterable[Grids], seed: int) -> np.ndarray:
    """Principal axes and k-means on a sample of each image's descriptors."""
    random = np.random.default_rng(seed)
    descriptors = (np.concatenate([_flat(grid) for grid in grids]) for grids in images)
    samples = [random.choice(rows, _SAMPLES_AN_IMAGE, replace=False) for rows in descriptors]
    if not samples:
        raise InputError("no readable image to learn visual words from")
    sample = np.concatenate(samples)
    centred = sample - sample.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1][:, :AXES].T
    return np.concatenate([axes, _cluster(sample @ axes.T, random) @ axes]).astype(np.float32)


class Vocabulary:
    """A codebook, unpacked for counting."""

    def __init__(self, codebook: np.ndarray) -> None:
        self._axes = np.asarray(codebook[:AXES], dtype=np.float32).T
        self._words = np.asarray(codebook[AXES:], dtype=np.float32) @ self._axes
        self._half_norms = np.vecdot(self._words, self._words) / 2

    def pyramid(self, grids: Grids) -> np.ndarray:
        """Word counts in the whole image, then in each horizontal band."""
        counts = np.zeros((BANDS, WORDS))
        for grid in grids:
            for band, rows in enumerate(np.array_split(grid, BANDS)):
                counts[band] += np.bincount(self._nearest(_flat(rows)), minlength=WORDS)
        return np.concatenate([counts.sum(axis=0), counts.ravel()])

    def _nearest(self, descriptors: np.ndarray) -> np.ndarray:
        closeness = descriptors @ self._axes @ self._words.T
        closeness -= self._half_norms
        return closeness.argmax(axis=1)


def _flat(grid: np.ndarray) -> np.ndarray:
    return grid.reshape(-1, grid.shape[2])


def _cluster(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    distinct = np.unique(points, axis=0)  # Drawings repeat the blank patch thousands of times.
    if len(distinct) <= WORDS:
        return np.resize(distinct, (WORDS, AXES))
    start = random.choice(distinct, WORDS, replace=False)
    with threadpool_limits(1, "openmp"):  # More threads would sum in a varying order.
        return KMeans(WORDS, init=start, n_init=1, max_iter=10).fit(distinct).cluster_centers_
