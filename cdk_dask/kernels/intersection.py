"""The histogram intersection kernel, `k(x, y) = sum_d min(x_d, y_d)`.

One side is transposed into panels that fit the first-level cache. The other side's bins are marked in bit
masks, and each marked bin meets a panel's whole line at once. A bin below the whole line, as an empty one is,
needs no mark: there the minimum is the bin itself. Likewise, a bin above the whole line gives the line.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.kernels.aligned import aligned
from cdk_dask.kernels.jit import borrowing, compiled
from cdk_dask.kernels.simd import PANEL_BYTES, RUN, add_excess, add_minima, add_shortfall, bins_above
from cdk_dask.kernels.transpose import transpose_into

SLAB = 1024  # bins summed in the rows' own type
_MOST = 65_535  # what a packed uint16 row may sum to in a step; any greater row counts as high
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


class Panels(NamedTuple):
    """One side's rows, a panel of them at a time. Each `step` of bins is summed on its own."""

    lines: np.ndarray  # panels x bins x lanes
    floors: np.ndarray  # panels x bins: each line's least value
    ceilings: np.ndarray  # and its greatest
    totals: np.ndarray  # panels x steps x lanes: each row's sum
    step: int


def add_intersections(out: np.ndarray, X: np.ndarray, Y: np.ndarray | None, weight: float = 1.0) -> None:
    """`out += weight * k(X, Y)` for uint16 or float32 rows. With no `Y`, the lower triangle of `k(X, X)`."""
    for start in range(0, X.shape[1], SLAB):
        slab = _in_runs(X[:, start : start + SLAB])
        add_packed(out, slab, pack(slab if Y is None else Y[:, start : start + SLAB]), [weight], Y is None)


def pack(Y: np.ndarray, step: int = SLAB) -> Panels:
    """At most a `SLAB` of bins, for calls to `add_packed`. Rows of like sums are best side by side."""
    Y, lanes = _in_runs(Y), PANEL_BYTES // Y.itemsize
    count, width = -(-len(Y) // lanes), Y.shape[1]
    floors, ceilings = np.zeros((2, count, width), Y.dtype)
    totals = np.zeros((count, -(-width // step), lanes), Y.dtype)
    panels = Panels(aligned(np.zeros, (count, width, lanes), Y.dtype), floors, ceilings, totals, step)
    _fill_panels(Y, panels, Y.dtype == np.uint16)
    return panels


def add_packed(
    out: np.ndarray, X: np.ndarray, panels: Panels, weights: Sequence[float], lower: bool = False
) -> None:
    """`out += k(X, Y)` for the `Y` that `panels` holds, with a weight for each step of its bins."""
    sums = aligned(np.zeros, (_TILE, panels.lines.shape[2]), X.dtype)
    _add_tiles(out, _in_runs(X), panels, np.array(weights, np.float32), lower, sums, X.dtype == np.uint16)


def _in_runs(rows: np.ndarray) -> np.ndarray:
    """C-ordered, and filled up with empty bins to whole runs."""
    if rows.shape[1] % RUN == 0:
        return np.ascontiguousarray(rows)
    filled = np.zeros((len(rows), -(-rows.shape[1] // RUN) * RUN), rows.dtype)
    filled[:, : rows.shape[1]] = rows
    return filled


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
def _fill_panels(Y: np.ndarray, panels: Panels, whole: bool) -> None:
    """Only `whole` numbers get bounds, since floats would lose digits when their excess is taken away."""
    lanes = panels.lines.shape[2]
    for p in range(len(panels.lines)):
        rows = Y[p * lanes : (p + 1) * lanes]
        transpose_into(panels.lines[p], rows, 0)
        if whole:
            _bound(panels.floors[p], panels.ceilings[p], panels.lines[p], len(rows))
            _sum_steps(panels.totals[p], rows, panels.step)


@borrowing
def _bound(floors: np.ndarray, ceilings: np.ndarray, lines: np.ndarray, filled: int) -> None:
    for d in range(len(lines)):
        least = greatest = lines[d, 0]
        for j in range(filled):
            least, greatest = min(least, lines[d, j]), max(greatest, lines[d, j])
        floors[d], ceilings[d] = least, greatest


@borrowing
def _sum_steps(totals: np.ndarray, rows: np.ndarray, step: int) -> None:
    """Into steps x rows."""
    for i in range(len(rows)):
        for part in range(len(totals)):
            values, total = rows[i, part * step : (part + 1) * step], np.uint32(0)
            for d in range(len(values)):
                total = np.uint32(total + np.uint32(values[d]))
            totals[part, i] = total


@compiled
def _add_tiles(
    out: np.ndarray,
    X: np.ndarray,
    panels: Panels,
    weights: np.ndarray,
    lower: bool,
    sums: np.ndarray,
    whole: bool,
) -> None:
    (count, _, lanes), step = panels.lines.shape, panels.step
    masks, high = np.empty((step // RUN, _TILE), np.uint64), np.zeros(_TILE, np.bool_)
    own, bounds = np.zeros((len(weights), _TILE), np.uint32), np.zeros((2, len(weights), count), np.uint32)
    if whole:
        _sum_steps(bounds[0], panels.floors, step)
        _sum_steps(bounds[1], panels.ceilings, step)
    for top in range(0, len(X), _TILE):
        if whole:
            _sum_steps(own, X[top : top + _TILE], step)
        for p in range(count):
            first = max(0, p * lanes - top) if lower else 0
            rows, block = X[top + first : top + _TILE], out[top + first :]
            for part in range(len(weights) if len(rows) else 0):
                middle, totals = min((bounds[0, part, p] + bounds[1, part, p]) // 2, _MOST), own[part, first:]
                for i in range(len(rows)):
                    high[i] = totals[i] > middle
                _sum_bins(sums, rows, panels, p, part * step, high, masks, whole)
                _add_sums(
                    block,
                    p * lanes,
                    sums[: len(rows)],
                    weights[part],
                    high,
                    totals,
                    panels.totals[p, part],
                    whole,
                )


@borrowing
def _sum_bins(
    sums: np.ndarray,
    rows: np.ndarray,
    panels: Panels,
    p: int,
    start: int,
    high: np.ndarray,
    masks: np.ndarray,
    whole: bool,
) -> None:
    """Over one step: a `high` row's shortfall below each line, a low one's excess, or a float's minima."""
    runs, floors, ceilings = (
        min(len(masks), (rows.shape[1] - start) // RUN),
        panels.floors[p],
        panels.ceilings[p],
    )
    for i in range(len(rows)):
        above, below = (ceilings, rows[i]) if high[i] else (rows[i], floors)
        for run in range(runs):
            masks[run, i] = bins_above(above, below, start + run * RUN)
    for run in range(runs):
        at = start + run * RUN
        lines = panels.lines[p, at:]
        for i in range(len(rows)):
            if not masks[run, i]:
                continue
            if not whole:
                add_minima(sums, lines, rows, i, at, masks[run, i])
            elif high[i]:
                add_shortfall(sums, lines, rows, i, at, masks[run, i])
            else:
                add_excess(sums, lines, rows, i, at, masks[run, i])


@borrowing
def _add_sums(
    out: np.ndarray,
    column: int,
    sums: np.ndarray,
    weight: float,
    high: np.ndarray,
    own: np.ndarray,
    lanes: np.ndarray,
    whole: bool,
) -> None:
    """Each lane's total less a high row's shortfall, or a low row's own total less its excess."""
    for i in range(len(sums)):
        target, found = out[i, column : column + len(lanes)], sums[i]
        if high[i]:
            for j in range(len(target)):
                target[j] += weight * (np.float32(lanes[j]) - np.float32(found[j]))
        else:
            total, signed = np.float32(own[i]), weight if whole else -weight
            for j in range(len(target)):
                target[j] += signed * (total - np.float32(found[j]))
        for j in range(len(found)):
            found[j] = 0
