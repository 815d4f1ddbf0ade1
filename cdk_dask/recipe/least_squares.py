"""Least-squares SVMs (Suykens and Vandewalle, 1999), which take graded labels.

The duals `a` and the intercept `b` solve `(K + RIDGE I) a + b = targets` with `sum(a) = 0`. All concepts of a
fold share the Cholesky factor of its pool, and each extends it by its own further positives.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg

RIDGE = 0.25  # for a kernel whose centred variance is about 1
_BAND = 192  # rows solved at a time


class PoolSolver:
    def __init__(self, pool: np.ndarray) -> None:
        # Centring changes only the intercept, and keeps a nearly constant kernel within float32's precision.
        self._means = pool.mean(axis=1, dtype=float).astype(pool.dtype)
        self._factor = _cholesky(self._centred(pool, self._means, self._means))

    def fit(self, cross: np.ndarray, own: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float]:
        """`cross` is extras x pool and `own` extras x extras. Targets and duals list the pool first."""
        split, means = len(self._means), cross.mean(axis=1, dtype=float).astype(cross.dtype)
        bridge = _solve_in_bands(self._factor, self._centred(cross, means, self._means).T)
        corner = _cholesky(self._centred(own, means, means) - bridge.T @ bridge)
        level = targets.mean()
        sides = np.column_stack([targets - level, np.ones(len(targets))]).astype(cross.dtype)
        upper = _solve(self._factor, sides[:split])
        lower = _solve(corner, _solve(corner, sides[split:] - bridge.T @ upper), "T")
        upper = _solve(self._factor, upper - bridge @ lower, "T")
        fitted, constant = np.vstack([upper, lower]).T.astype(float)
        shift = fitted.sum() / constant.sum()
        duals = fitted - shift * constant
        return duals.astype(np.float32), float(level + shift - duals @ np.concatenate([self._means, means]))

    def left_out(self, duals: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each image's exact score had it been left out of a fit without extras. All are fits x pool."""
        inverse = _solve(self._factor, np.eye(len(self._means), dtype=self._factor.dtype))
        constant = inverse.sum(axis=1) @ inverse
        return targets - duals / (np.einsum("ij,ij->j", inverse, inverse) - constant**2 / constant.sum())

    def _centred(self, block: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        centred = block - rows[:, None]
        centred -= columns - self._means.mean()
        return centred


def _cholesky(gram: np.ndarray) -> np.ndarray:
    gram[np.diag_indices(len(gram))] += RIDGE
    return linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)


def _solve_in_bands(factor: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """In place. SciPy's solver holds the GIL, so most of the work is left to NumPy's products."""
    for top in range(0, len(factor), _BAND):
        band = slice(top, top + _BAND)
        sides[band] = _solve(factor[band, band], sides[band] - factor[band, :top] @ sides[:top])
    return sides


def _solve(factor: np.ndarray, sides: np.ndarray, transposed: str = "N") -> np.ndarray:
    return linalg.solve_triangular(factor, sides, transposed, lower=True, check_finite=False)
