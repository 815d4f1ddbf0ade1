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
    samples = [random.choice(_flat(grids), _SAMPLES_AN_IMAGE, replace=False) for grids in images]
    if not samples:
        raise InputError("no readable image to learn visual words from")
    sample = np.concatenate(samples)
    centred = sample - sample.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1][:, :AXES].T
    return np.concatenate([axes, _cluster(sample @ axes.T, random) @ axes]).astype(np.float32)


def pyramid(grids: Grids, codebook: np.ndarray) -> np.ndarray:
    """Square roots of the word counts in the whole image, then in each horizontal band."""
    axes = codebook[:AXES]
    words = codebook[AXES:] @ axes.T
    counts = np.zeros((BANDS, WORDS))
    for grid in grids:
        for band, rows in enumerate(np.array_split(grid, BANDS)):
            counts[band] += np.bincount(_nearest(_flat([rows]) @ axes.T, words), minlength=WORDS)
    return np.sqrt(np.concatenate([counts.sum(axis=0), counts.ravel()]))


def _flat(grids: Grids) -> np.ndarray:
    return np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in grids])


def _nearest(points: np.ndarray, words: np.ndarray) -> np.ndarray:
    closeness = points @ words.T
    closeness -= 0.5 * np.einsum("ij,ij->i", words, words)
    return closeness.argmax(axis=1)


def _cluster(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    distinct = np.unique(points, axis=0)  # Drawings repeat the blank patch thousands of times.
    if len(distinct) <= WORDS:
        return np.resize(distinct, (WORDS, AXES))
    start = random.choice(distinct, WORDS, replace=False)
    with threadpool_limits(1, "openmp"):  # More threads would sum in a varying order.
        return KMeans(WORDS, init=start, n_init=1, max_iter=10).fit(distinct).cluster_centers_
