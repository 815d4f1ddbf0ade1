"""An explicit map `F` with `F F' ~ K0`, from the kernel against a few landmark images."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack


def landmark_basis(gram: np.ndarray) -> np.ndarray:
    """`B` such that `F = k(images, landmarks) B`. Landmarks that repeat others get no weight."""
    factor, pivots, rank, _ = lapack.dpstrf(gram.astype(np.float64), tol=1e-5 * gram.diagonal().max())
    basis = np.zeros(gram.shape, np.float32)
    if rank:
        basis[pivots[:rank] - 1, :rank] = np.triu(lapack.dtrtri(factor[:rank, :rank])[0])
    return basis


def landmark_map(
    to_landmarks: np.ndarray, basis: np.ndarray, diagonal: np.ndarray, signs: int, random: np.random.Generator
) -> np.ndarray:
    """Rows of `F`. What the landmarks miss is mostly `K0`'s diagonal: `signs` random columns restore it."""
    mapped = to_landmarks @ basis
    if not signs:
        return mapped
    missed = np.maximum(diagonal - np.einsum("ij,ij->i", mapped, mapped), 0)
    noise = random.choice(np.array([-1, 1], np.float32), (len(mapped), signs))
    return np.hstack([mapped, noise * np.sqrt(missed / signs, dtype=np.float32)[:, None]])


def leading_directions(rows: np.ndarray, tolerance: float) -> np.ndarray:
    """Orthonormal columns, at least one, that hold all but `tolerance` of such rows' mean squared length.

    Half the rows choose the directions and the other half count them, so the bound holds for unseen rows.
    """
    choosing, counting = rows[::2].astype(np.float64), rows[1::2].astype(np.float64)
    directions = np.linalg.eigh(choosing.T @ choosing)[1]  # the least first
    missed = np.cumsum(np.square(counting @ directions).mean(axis=0))
    return directions[:, np.searchsorted(missed[:-1], tolerance) :].astype(np.float32)
