"""The histogram intersection kernel, `k(x, y) = sum_d min(x_d, y_d)`.

One side is transposed into panels that fit the first-level cache. The other side's non-zero bins are
marked in bit masks, so an empty bin costs nothing, and each of the rest meets a panel's whole line at once.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.kernels.aligned import aligned
from cdk_dask.kernels.jit import compiled
from cdk_dask.kernels.simd import PANEL_BYTES, add_minima
from cdk_dask.kernels.transpose import transpose_into

SLAB = 1024  # bins summed in the rows' own type: a uint16 row may sum to 65,535 over each slab
_RUN = 64  # bins in a mask
_TILE = 256  # rows whose sums stay in the second-level cache


def intersection_kernel(X: Any, Y: Any = None) -> np.ndarray:
    """`K[i, j] = sum_d min(X[i, d], Y[j, d])` as float32, on one thread. `Y` defaults to `X`.

    The rows are taken as they are, not scaled, and must be finite and non-negative.

    >>> intersection_kernel([[1, 2], [3, 0]]).tolist()
    [[3.0, 1.0], [1.0, 3.0]]
    """
    left = _checked(X, "X")
    right = None if Y is None else _checked(Y, "Y")
    if right is not None and left.shape[1] != right.shape[1]:
        raise InputError(f"X has {left.shape[1]} columns and Y has {right.shape[1]}; they must agree")
    out = np.zeros((len(left), len(left if right is None else right)), np.float32)
    add_intersections(out, left, right)
    return mirror(out) if right is None else out


def add_intersections(out: np.ndarray, X: np.ndarray, Y: np.ndarray | None, weight: float = 1.0) -> None:
    """`out += weight * k(X, Y)` for uint16 or float32 rows. With no `Y`, the lower triangle of `k(X, X)`."""
    for start in range(0, X.shape[1], SLAB):
        stop = min(start + SLAB, X.shape[1])
        add_packed(out, X, pack(X if Y is None else Y, start, stop), start, weight, lower=Y is None)


def pack(Y: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Bins `start:stop` of `Y`, at most a `SLAB`, as panels x bins x lanes, for calls to `add_packed`."""
    lanes = PANEL_BYTES // Y.itemsize
    panels = aligned(np.zeros, (-(-len(Y) // lanes), stop - start, lanes), Y.dtype)
    _fill_panels(np.ascontiguousarray(Y), start, panels)
    return panels


def add_packed(
    out: np.ndarray, X: np.ndarray, panels: np.ndarray, start: int, weight: float, lower: bool = False
) -> None:
    """`out += weight * k(X, Y)` over the bins of `Y` that `panels` holds, which begin at `start`."""
    sums = aligned(np.zeros, (_TILE, panels.shape[2]), panels.dtype)
    _add_tiles(out, np.ascontiguousarray(X), panels, start, np.float32(weight), lower, sums)


@compiled
def mirror(square: np.ndarray) -> np.ndarray:
    """Copy the lower triangle onto the upper one, in place."""
    size = len(square)
    for top in range(0, size, 32):
        for j in range(top, size):
            for i in range(top, min(top + 32, j)):
                square[i, j] = square[j, i]
    return square


def _checked(rows: Any, name: str) -> np.ndarray:
    array = np.ascontiguousarray(rows.toarray() if hasattr(rows, "toarray") else rows, dtype=np.float32)
    if array.ndim != 2:
        raise InputError(f"{name} must have two dimensions (images x bins), not {array.ndim}")
    if array.size and not (array.min() >= 0 and array.max() < np.inf):
        row, column = np.argwhere(~((array >= 0) & (array < np.inf)))[0]
        raise InputError(
            f"{name}[{row}, {column}] is {array[row, column]}: a histogram is finite and non-negative"
        )
    return array


@compiled
def _fill_panels(Y: np.ndarray, start: int, panels: np.ndarray) -> None:
    lanes = panels.shape[2]
    for p in range(len(panels)):
        transpose_into(panels[p], Y[p * lanes : (p + 1) * lanes], start)


@compiled
def _mark_bins(rows: np.ndarray, start: int, width: int, masks: np.ndarray) -> None:
    for i in range(len(rows)):
        for run in range(len(masks)):
            first, mask = np.uint64(start + run * _RUN), np.uint64(0)
            for d in range(min(_RUN, width - run * _RUN)):
                mask |= np.uint64(rows[i, first + np.uint64(d)] != 0) << np.uint64(d)
            masks[run, i] = mask


@compiled
def _add_tiles(
    out: np.ndarray,
    X: np.ndarray,
    panels: np.ndarray,
    start: int,
    weight: float,
    lower: bool,
    sums: np.ndarray,
) -> None:
    _, width, lanes = panels.shape
    masks = np.empty((-(-width // _RUN), _TILE), np.uint64)
    for top in range(0, len(X), _TILE):
        rows = X[top : top + _TILE]
        _mark_bins(rows, start, width, masks)
        for p in range(len(panels)):
            first = max(0, p * lanes - top) if lower else 0
            for run in range(len(masks)):
                panel = panels[p, run * _RUN :]
                for i in range(first, len(rows)):
                    if masks[run, i]:
                        add_minima(sums, panel, rows, i, start + run * _RUN, masks[run, i])
            for i in range(first, len(rows)):
                target = out[top + i, p * lanes : (p + 1) * lanes]
                for j in range(len(target)):
                    target[j] += weight * np.float32(sums[i, j])
                for j in range(lanes):
                    sums[i, j] = 0
