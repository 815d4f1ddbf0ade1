"""An intersection-kernel SVM as one table a bin (Maji, Berg and Malik, CVPR 2008).

`sum_s alpha_s k(x, y_s) = sum_d f_d(x_d)`, and each `f_d` is piecewise linear. A table holds it at `KNOTS`
values, `top * u^2` for even steps of `u`, since histograms are mostly small. Past `top` it is constant.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.kernels.aligned import aligned
from cdk_dask.kernels.jit import compiled
from cdk_dask.kernels.simd import LINE_BYTES, add_between
from cdk_dask.kernels.transpose import transpose_into

KNOTS = 40  # of new tables; a stored one has as many as its shape says
_DEPTH = 16  # bins whose tables stay in the cache while every image is looked up
_WHOLE = 2**16 // _DEPTH  # the largest weight of a bin: with int16 tables, their sum just fits 32 bits
_LANES = LINE_BYTES // 4
_BLOCK = 256  # bins that one image is added to at a time
_FEW_MACHINES = 4  # too few to fill a vector
# Between two knots a line cuts the corner at each support value, so the knots are raised by a share of their
# spacing. 1/12 suits the average image and 1/4 a copy of a support image; this errs alike on both.
_LIFT = 0.15


def build_tables(support: np.ndarray, duals: list[sparse.csr_array]) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's `top`, and sets x bins x knots x machines, for sets of support x machines coefficients."""
    support = np.ascontiguousarray(support)
    tops = support.max(axis=0).astype(np.float32)
    tables = aligned(np.zeros, (len(duals), len(tops), KNOTS, duals[0].shape[1]), np.float32)
    for table, coefficients in zip(tables, duals, strict=True):
        # A pool image serves most machines and is added as a vector; a further positive serves one or two.
        counts = np.diff(coefficients.indptr)
        crowded = counts > _FEW_MACHINES + table.shape[2] // 8
        shared, others = np.flatnonzero(crowded), np.flatnonzero(~crowded & (counts > 0))
        # Taken machine by machine, the others add to a table that stays in the first-level cache.
        others = others[np.argsort(coefficients.indices[coefficients.indptr[others]], kind="stable")]
        entries, mass = coefficients[others], np.zeros((table.shape[2], len(tops) * KNOTS), np.float32)
        starts, machines = (part.astype(np.intp) for part in (entries.indptr, entries.indices))
        _add_entries(mass, support.take(others, axis=0), tops, starts, machines, entries.data)
        transpose_into(table.reshape(-1, len(mass)), mass, 0)
        _add_vectors(table, _places(support[shared], tops), coefficients[shared].toarray())
        _sum_twice(table, tops)
    return tops, tables


def halved(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tables as int16, since lookups wait on memory; and what a 1 stands for, as sets x bins."""
    by_bin = tables.reshape(-1, math.prod(tables.shape[2:]))
    whole, units = np.empty(by_bin.shape, np.int16), np.empty(len(by_bin), np.float32)
    _round_rows(whole, units, by_bin)
    return whole.reshape(tables.shape), units.reshape(tables.shape[:2])


def add_lookups(
    out: np.ndarray, rows: np.ndarray, tops: np.ndarray, table: np.ndarray, units: np.ndarray
) -> None:
    """Add to `out` (images x machines) what one set's table gives for these rows, in each bin's `units`."""
    rows, machines = np.ascontiguousarray(rows), out.shape[1]
    if machines <= _FEW_MACHINES:
        _look_up_singly(out, rows, tops, np.ascontiguousarray(table), units)
        return
    if machines < _LANES:
        table = np.pad(table, [(0, 0), (0, 0), (0, _LANES - machines)])
    # The last run overlaps the one before, so as not to read past the table's end.
    starts = np.arange(0, machines, _LANES).clip(max=table.shape[2] - _LANES)
    sums = aligned(np.zeros, (len(out), len(starts), _LANES), np.float32)
    _look_up(sums, starts, rows, tops, np.ascontiguousarray(table), units)
    for run, first in enumerate(range(0, machines, _LANES)):
        out[:, first : first + _LANES] += sums[:, run, first - starts[run] : machines - starts[run]]


@compiled
def _place(value: Any, top: Any, knots: int) -> Any:
    """The knot below the value plus the share of the way to the next."""
    last = np.float32(knots - 1)
    square = min(np.float32(value), top) * (last * last / max(top, np.float32(1e-30)))
    knot = np.floor(np.sqrt(square))
    return min(knot + (square - knot * knot) / (knot + knot + np.float32(1)), last - np.float32(1e-5))


@compiled
def _places(values: np.ndarray, tops: np.ndarray) -> np.ndarray:
    places = np.empty(values.shape, np.float32)
    for i in range(len(values)):
        for d in range(values.shape[1]):
            places[i, d] = _place(values[i, d], tops[d], KNOTS)
    return places


@compiled
def _locate(
    cells: np.ndarray, shares: np.ndarray, values: np.ndarray, tops: np.ndarray, knots: int, machines: int
) -> None:
    """For each bin of one image, where its lower knot starts in the flat table, and the upper one's share."""
    for d in range(len(values)):
        place = _place(values[d], tops[d], knots)
        cells[d] = (np.int32(np.int32(d) * np.int32(knots)) + np.int32(place)) * np.int32(machines)
        shares[d] = place - np.floor(place)


@compiled
def _add_vectors(mass: np.ndarray, places: np.ndarray, duals: np.ndarray) -> None:
    """Share each coefficient between the two knots around its image's value."""
    for d in range(len(mass)):
        for i in range(len(places)):
            if places[i, d] > 0:
                knot = np.uint32(places[i, d])
                share = places[i, d] - np.float32(knot)
                below, above, weights = mass[d, knot], mass[d, knot + 1], duals[i]
                for m in range(len(weights)):
                    below[m] += (np.float32(1) - share) * weights[m]
                    above[m] += share * weights[m]


@compiled
def _add_entries(
    mass: np.ndarray,
    support: np.ndarray,
    tops: np.ndarray,
    starts: np.ndarray,
    machines: np.ndarray,
    duals: np.ndarray,
) -> None:
    """As `_add_vectors`, for a CSR matrix, and into machines x (bins x knots)."""
    cells, shares = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.float32)
    for first in range(0, len(tops), _BLOCK):
        block_tops = tops[first:]
        for image in range(len(support)):
            values = support[image, first : first + _BLOCK]
            _locate(cells, shares, values, block_tops, KNOTS, 1)
            for entry in range(starts[image], starts[image + 1]):
                flat, dual = mass[machines[entry], first * KNOTS :], duals[entry]
                for d in range(len(values)):
                    cell, upper = np.uint64(cells[d]), shares[d] * dual
                    flat[cell] += dual - upper
                    flat[cell + np.uint64(1)] += upper


@compiled
def _sum_twice(table: np.ndarray, tops: np.ndarray) -> None:
    """From the coefficients at each knot to the slope below it, and from the slopes to the values."""
    width = table.shape[2]
    level = np.empty(width, np.float32)
    for d in range(len(table)):
        mass, unit = table[d], tops[d] / (KNOTS - 1) ** 2
        for k in range(KNOTS - 2, 0, -1):
            for m in range(width):
                mass[k, m] += mass[k + 1, m]
        mass[0], level[:] = 0, 0
        for k in range(1, KNOTS):
            step, above = np.float32(unit * (2 * k - 1)), min(k + 1, KNOTS - 1)
            lift = np.float32(_LIFT * unit * 2 * k)
            for m in range(width):
                level[m] += step * mass[k, m]
                mass[k, m] = level[m] + lift * (mass[k, m] - mass[above, m])


@compiled
def _round_rows(whole: np.ndarray, units: np.ndarray, values: np.ndarray) -> None:
    for n in range(len(values)):
        row, target, bits, largest = values[n], whole[n], values[n].view(np.int32), np.int32(0)
        for m in range(len(row)):  # as integers, magnitudes keep their order and the loop is vectorised
            largest = max(largest, np.int32(bits[m] & 0x7FFFFFFF))
        units[n] = max(np.int32(largest).view(np.float32), np.float32(1e-30)) / 32_767
        scale = np.float32(1) / units[n]
        for m in range(len(row)):
            target[m] = np.int32(np.rint(row[m] * scale))


@compiled
def _look_up_singly(
    out: np.ndarray, rows: np.ndarray, tops: np.ndarray, table: np.ndarray, units: np.ndarray
) -> None:
    cells, shares = np.empty(len(tops), np.uint32), np.empty(len(tops), np.float32)
    flat, width = table.reshape(-1), np.uint64(out.shape[1])
    for i in range(len(out)):
        _locate(cells, shares, rows[i], tops, table.shape[1], table.shape[2])
        for m in range(width):
            total = np.float32(0)
            for d in range(len(cells)):
                below, above = np.float32(flat[cells[d] + m]), np.float32(flat[cells[d] + m + width])
                total += units[d] * (below + shares[d] * (above - below))
            out[i, m] += total


@compiled
def _look_up(
    sums: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    tops: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
) -> None:
    """`sums` is images x runs of machines, which begin at `starts`, x lanes."""
    _, knots, width = table.shape
    flat, by_run = table.reshape(-1, width), sums.reshape(-1, _LANES)
    lines, pairs = np.empty(_DEPTH, np.int32), np.empty(2 * _DEPTH, table.dtype)
    weights = pairs.reshape(_DEPTH, 2)
    for first in range(0, len(table), _DEPTH):
        unit = units[first : first + _DEPTH].max() / np.float32(_WHOLE)
        wholes, block_tops = np.rint(units[first : first + _DEPTH] / unit), tops[first:]
        for i in range(len(sums)):
            values, mask = rows[i, first:], np.uint64(0)
            for d in range(len(wholes)):
                place = _place(values[d], block_tops[d], knots)
                upper = np.rint((place - np.floor(place)) * wholes[d])
                lines[d] = np.int32(first + d) * np.int32(knots) + np.int32(place)
                pairs[2 * d], pairs[2 * d + 1] = wholes[d] - upper, upper
            for d in range(len(wholes)):
                mask |= np.uint64(values[d] > 0) << np.uint64(d)
            for run in range(len(starts) if mask else 0):
                add_between(by_run, i * len(starts) + run, flat, starts[run], lines, weights, mask, unit)
