"""A picture's regions: patches that look alike, each group with one embedding in the space of texts.

A picture's regions are stored as one row of bytes: their number, the rows of the grid of patches, each
patch's region, and then each region's unit embedding at four bits a value. The embeddings are first turned by
a fixed rotation. That spreads their few large values over all the columns, so that one step suits them all.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from hashlib import shake_128

import numpy as np
from scipy.fft import dct

DEFAULT_REGIONS = 30  # 11,718 bytes a picture with the default model
MOST_REGIONS = 64

_HEADER = 2
_STEP = 0.335  # in deviations: the best for 16 even levels of a normal variable (Max, 1960)
_LEVELS = np.arange(16, dtype=np.float32) - 7.5
_PAIRS = np.stack([np.tile(_LEVELS, 16), np.repeat(_LEVELS, 16)], axis=1)  # the two values of each byte


def encode_regions(tokens: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    """A row of bytes for each picture, with `count` regions.

    `tokens` are pictures x tokens x width. `places` are pictures x rows x columns: each patch's token.
    """
    rows = []
    for vectors, grid in zip(_unit(tokens), places, strict=True):
        patches = grid.ravel()
        labels = _ward_groups(vectors, patches, count)
        members = np.zeros((count, len(vectors)), np.float32)
        np.add.at(members, (labels, patches), 1)
        turned = rotated(_unit(members @ vectors))
        codes = np.floor(turned * (turned.shape[1] ** 0.5 / _STEP) + 8).clip(0, 15).astype(np.uint8)
        packed = codes[:, ::2] | codes[:, 1::2] << 4
        rows.append(np.concatenate([[count, len(grid)], labels, packed.ravel()]).astype(np.uint8))
    return np.array(rows)


@dataclass(frozen=True)
class Regions:
    """Those of some pictures. A plain picture may have fewer than the rest, and its others have no share."""

    places: np.ndarray  # pictures x rows x columns: each patch's region, on a grid over the whole picture
    shares: np.ndarray  # pictures x regions: how much of its picture each covers
    vectors: np.ndarray  # pictures x regions x width, each of length 1, to be compared with `rotated` texts

    @classmethod
    def decode(cls, rows: np.ndarray, width: int) -> Regions:
        """From one or more `rows` of `encode_regions`, whose embeddings had this `width`."""
        pictures, (count, height) = len(rows), rows[0, :_HEADER].tolist()
        start = rows.shape[1] - count * -(-width // 2)
        labels = rows[:, _HEADER:start]
        sizes = np.bincount((labels + count * np.arange(pictures)[:, None]).ravel(), None, pictures * count)
        vectors = _PAIRS.view(np.uint64).take(rows[:, start:]).view(np.float32).reshape(pictures, count, -1)
        shares = np.float32(1 / labels.shape[1]) * sizes.reshape(pictures, count).astype(np.float32)
        return cls(labels.reshape(pictures, height, -1), shares, _unit(vectors))


def rotated(vectors: np.ndarray) -> np.ndarray:
    """In the basis of stored regions: fixed random signs, then a cosine transform. The width becomes even."""
    width = vectors.shape[-1]
    return dct(vectors * _signs(width), n=width + width % 2, norm="ortho").astype(np.float32)


@cache
def _signs(width: int) -> np.ndarray:
    """From a hash, because NumPy's random numbers may change between its releases."""
    return np.float32(1) - 2 * (np.frombuffer(shake_128(b"regions").digest(width), np.uint8) & 1)


def _ward_groups(vectors: np.ndarray, patches: np.ndarray, count: int) -> np.ndarray:
    """Each patch's group among at most `count`, by Ward's criterion. `patches` are rows of unit `vectors`."""
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.spatial.distance import squareform

    if len(patches) < 2:
        return np.zeros(len(patches), int)
    distances = np.sqrt((2 - 2 * vectors @ vectors.T).clip(0))
    np.fill_diagonal(distances, 0)
    return fcluster(ward(squareform(distances[patches][:, patches], checks=False)), count, "maxclust") - 1


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors)).clip(1e-20)[..., None]
