"""One SVM on one fold's precomputed kernel, by sequential minimal optimisation.

It picks its pairs and stops as LIBSVM does (Fan, Chen and Lin, JMLR 2005). It reads the fold's blocks where
they lie, and each pass over the images is a branch-free loop that the compiler vectorises.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from cdk_dask.kernels.jit import borrowing, compiled
from cdk_dask.kernels.transpose import transpose_into

_TOLERANCE = 1e-3  # the largest violation of optimality that is left, as in LIBSVM
_MOST_STEPS = 1000  # an image, in case rounding keeps the solver from its tolerance
_KEPT = 0.1  # of the variance along the leading direction; K0 has about 0.6 in all directions together
_LEADING_SAMPLE = 64  # images of the pool from which that direction is estimated
_FAR = np.float32(1e15)  # keeps a dual that is at its bound from being picked
_ZERO, _TINY = np.float32(0), np.float32(1e-12)


def fit_svm(
    pool: np.ndarray, cross: np.ndarray, own: np.ndarray, positive: np.ndarray, cost: float
) -> tuple[np.ndarray, float]:
    """Each image's signed dual coefficient, and the intercept, with the two classes weighted equally.

    The kernel is `[[pool, cross'], [cross, own]]`, in C-ordered float32. `positive` labels its images, and
    `cost` is `C`. A fold of one class has nothing to learn, and scores every image at that class's margin.
    """
    size, positives = len(positive), np.count_nonzero(positive)
    if positives in (0, size):
        return np.zeros(size, np.float32), 1.0 if positives else -1.0
    crossed = np.empty(cross.shape[::-1], np.float32)
    transpose_into(crossed, cross, 0)
    bounds = cost * size / 2 / np.where(positive, positives, positives - size)
    duals, gradient = np.zeros(size), np.where(positive, 1, -1).astype(np.float32)
    diagonal = np.concatenate([pool.diagonal(), own.diagonal()])
    solve = partial(_solve, (pool, crossed, cross, own), bounds.clip(max=0), bounds.clip(0), duals, gradient)
    # A large gamma makes one direction, the images' numbers of links, dwarf the rest, and the steps creep.
    # So most of it is first taken out of the kernel, and its weight is found by the method of multipliers.
    some = slice(None, None, -(-len(pool) // _LEADING_SAMPLE))
    leading = np.concatenate([pool[some].mean(axis=0), crossed[some].mean(axis=0)])
    leading = (leading - leading.mean()) / np.sqrt(max(pool[some, some].mean(), _TINY))
    if (kept := _KEPT / float(leading.var() + _TINY)) < 1:
        removed = leading * np.float32((1 - kept) ** 0.5)
        solve(diagonal - removed**2, removed, kept, 20 * size)
    top, bottom = solve(diagonal, np.zeros_like(leading), 0.0, _MOST_STEPS * size)
    free = (np.abs(duals) > _TINY) & (np.abs(duals - bounds) > _TINY)
    return duals.astype(np.float32), float(gradient[free].mean() if free.any() else (top + bottom) / 2)


@compiled
def _solve(
    blocks: Any,
    low: np.ndarray,
    high: np.ndarray,
    duals: np.ndarray,
    gradient: np.ndarray,
    diagonal: np.ndarray,
    removed: np.ndarray,
    kept: float,
    steps: int,
) -> tuple[float, float]:
    """Improves the `duals` and their `gradient`, the labels less `K duals`. Returns the intercept's bounds.

    Each step raises dual `i` and lowers dual `j` alike, on the kernel `K - removed removed'`. The gradient
    catches up with what it is `owed` for the removed part by the share `kept` at a time, and wholly at last.
    """
    size, owed = len(duals), 0.0
    at_top, at_bottom, row_i, row_j, rising, falling, gains = [np.empty(size, np.float32) for _ in range(7)]
    for n in range(size):
        at_top[n], at_bottom[n] = _FAR * (duals[n] > high[n] - _TINY), _FAR * (duals[n] < low[n] + _TINY)
    for count in range(steps):
        for n in range(size):
            rising[n], falling[n] = gradient[n] - at_top[n], -gradient[n] - at_bottom[n]
        i = _argmax(rising)
        top, bottom = rising[i], -falling[_argmax(falling)]
        if top - bottom < _TOLERANCE:
            break
        _fetch(row_i, blocks, i, removed)
        own = diagonal[i]
        for n in range(size):
            slope = max(top + falling[n], _ZERO)
            gains[n] = slope * slope / max(own + diagonal[n] - row_i[n] - row_i[n], _TINY)
        j = _argmax(gains)
        _fetch(row_j, blocks, j, removed)
        curvature = max(own + diagonal[j] - row_i[j] - row_i[j], _TINY)
        step = min((top - gradient[j]) / curvature, high[i] - duals[i], duals[j] - low[j])
        duals[i] += step
        duals[j] -= step
        for n in (i, j):
            at_top[n], at_bottom[n] = _FAR * (duals[n] > high[n] - _TINY), _FAR * (duals[n] < low[n] + _TINY)
        owed += step * (removed[i] - removed[j])
        paid = np.float32(kept * owed * (count % 8 == 0))
        owed -= paid
        for n in range(size):
            gradient[n] -= np.float32(step) * (row_i[n] - row_j[n]) + paid * removed[n]
    for n in range(size):
        gradient[n] -= owed * removed[n]
    return top, bottom


@borrowing
def _argmax(values: np.ndarray) -> Any:
    """On the floats' bits, flipped to keep their order, since only a maximum of integers is vectorised."""
    best, place = np.int32(-(2**31)), np.int32(0)
    for n in range(len(values)):
        best = max(best, _flipped(np.float32(values[n]).view(np.int32)))
    highest = np.int32(_flipped(best)).view(np.float32)
    for n in range(len(values)):
        place = max(place, np.int32(np.int32(n) * np.int32(values[n] == highest)))
    return place


@borrowing
def _flipped(bits: Any) -> Any:
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@borrowing
def _fetch(row: np.ndarray, blocks: Any, image: int, removed: np.ndarray) -> None:
    split, share = len(blocks[0]), removed[image]
    left, right, line = (0, 1, image) if image < split else (2, 3, image - split)
    for source, start in ((blocks[left][line], 0), (blocks[right][line], split)):
        target, less = row[start:], removed[start:]
        for n in range(len(source)):
            target[n] = source[n] - share * less[n]
