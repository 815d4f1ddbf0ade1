"""An intersection-kernel SVM as one table a bin (Maji, Berg and Malik, CVPR 2008).

`sum_s alpha_s k(x, y_s) = sum_d f_d(x_d)`, and each `f_d` is piecewise linear. A table holds it at `KNOTS`
values, `top * u^2` for even steps of `u`, since histograms are mostly small. Past `top` it is constant.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.kernels.aligned import aligned
from cdk_dask.kernels.jit import borrowing, compiled
from cdk_dask.kernels.simd import LINE_BYTES, add_between, add_scaled_line, add_scaled_pair
from cdk_dask.kernels.transpose import transpose_into

KNOTS = 40  # of new tables; a stored one has as many as its shape says
_DEPTH = 16  # bins whose tables stay in the cache while every image is looked up
_WHOLE = 2**16 // _DEPTH  # the largest weight of a bin: with int16 tables, their sum just fits 32 bits
_LANES = LINE_BYTES // 4
_FEW_MACHINES = 4  # too few to fill a vector
# Between two knots a line cuts the corner at each support value, so the knots are raised by a share of their
# spacing. 1/12 suits the average image and 1/4 a copy of a support image; this errs alike on both.
_LIFT = 0.15


class Coefficients:
    """One set of support x machines coefficients, sorted once for building any number of bins' tables."""

    def __init__(self, duals: sparse.csr_array) -> None:
        # A pool image serves most machines and is added as a vector; a further positive serves one or two.
        counts = np.diff(duals.indptr)
        crowded = counts > _FEW_MACHINES + duals.shape[1] // 8
        self._shared, others = np.flatnonzero(crowded), np.flatnonzero(~crowded & (counts > 0))
        # Taken machine by machine, the others add to a table that stays in the cache.
        self._others = others[np.argsort(duals.indices[duals.indptr[others]], kind="stable")]
        self._entries, width = duals[self._others], -(-duals.shape[1] // _LANES) * _LANES
        self._vectors = aligned(np.zeros, (len(self._shared), width), np.float32)
        self._vectors[:, : duals.shape[1]] = duals[self._shared].toarray()

    def table(self, support: np.ndarray, tops: np.ndarray) -> np.ndarray:
        """Bins x knots x machines. `tops` are the greatest values of the `support` images' bins."""
        entries, machines = self._entries, self._entries.shape[1]
        mass = np.zeros((machines, len(tops) * KNOTS), np.float32)
        _add_entries(
            mass, support.take(self._others, axis=0), tops, entries.indptr, entries.indices, entries.data
        )
        table = aligned(np.empty, (len(tops), KNOTS, machines), np.float32)
        transpose_into(table.reshape(-1, machines), mass, 0)
        one_bin = aligned(np.zeros, (KNOTS, self._vectors.shape[1]), np.float32)
        _add_vectors(table, _places(support[self._shared], tops), self._vectors, one_bin)
        _sum_twice(table, tops)
        return table


def halved(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The table as int16, since lookups wait on memory; and what a 1 stands for in each bin."""
    whole, units = np.empty(table.shape, np.int16), np.empty(len(table), np.float32)
    _round_rows(whole.reshape(len(table), -1), units, table.reshape(len(table), -1))
    return whole, units


def add_lookups(
    out: np.ndarray, rows: np.ndarray, tops: np.ndarray, table: np.ndarray, units: np.ndarray
) -> None:
    """Add to `out` (images x machines) what one set's table gives for these rows, in each bin's `units`."""
    rows, machines = np.ascontiguousarray(rows), out.shape[1]
    if machines <= _FEW_MACHINES:
        _look_up_singly(out, rows, tops, np.ascontiguousarray(table), units)
        return
    piece = aligned(np.zeros, (_DEPTH * table.shape[1], _LANES), table.dtype)
    sums = aligned(np.zeros, (-(-machines // _LANES), len(out), _LANES), np.float32)
    _look_up(sums, piece, rows, tops, np.ascontiguousarray(table), units)
    for run, first in enumerate(range(0, machines, _LANES)):
        out[:, first : first + _LANES] += sums[run, :, : machines - first]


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


@borrowing
def _locate(
    cells: np.ndarray, shares: np.ndarray, values: np.ndarray, tops: np.ndarray, knots: int, machines: int
) -> None:
    """For each bin of one image, where its lower knot starts in the flat table, and the upper one's share."""
    for d in range(len(values)):
        place = _place(values[d], tops[d], knots)
        cells[d] = (np.int32(np.int32(d) * np.int32(knots)) + np.int32(place)) * np.int32(machines)
        shares[d] = place - np.floor(place)


@compiled
def _add_vectors(table: np.ndarray, places: np.ndarray, duals: np.ndarray, mass: np.ndarray) -> None:
    """Share each coefficient between the two knots around its image's value.

    `duals` and `mass`, which holds one bin's sums, are as wide as a whole number of lanes.
    """
    for d in range(len(table)):
        _add_bin(mass, places[:, d], duals)
        for knot in range(KNOTS):
            target, found = table[d, knot], mass[knot]
            for m in range(len(target)):
                target[m] += found[m]
        mass[:] = 0


@borrowing
def _add_bin(mass: np.ndarray, places: np.ndarray, duals: np.ndarray) -> None:
    for i in range(len(places)):
        if places[i] > 0:
            knot = np.uint32(places[i])
            share = places[i] - np.float32(knot)
            for column in range(0, duals.shape[1], _LANES):
                add_scaled_line(mass, knot, column, duals, i, column, np.float32(1) - share)
                add_scaled_line(mass, knot + 1, column, duals, i, column, share)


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
    cells, shares = np.empty(len(tops), np.uint32), np.empty(len(tops), np.float32)
    pairs = np.empty((1, 2 * len(tops)), np.float32)
    for image in range(len(support)):
        _locate(cells, shares, support[image], tops, KNOTS, 1)
        for d in range(len(shares)):
            pairs[0, 2 * d], pairs[0, 2 * d + 1] = np.float32(1) - shares[d], shares[d]
        for entry in range(starts[image], starts[image + 1]):
            machine, dual = machines[entry], duals[entry]
            for d in range(len(cells)):
                add_scaled_pair(mass, machine, cells[d], pairs, 0, 2 * d, dual)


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
    flat, width = table.reshape(-1), np.uint64(table.shape[2])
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
    piece: np.ndarray,
    rows: np.ndarray,
    tops: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
) -> None:
    """`sums` is runs of machines x images x lanes.

    One run's lines of a few bins are copied to `piece`, which stays in the first-level cache for all images.
    """
    _, knots, width = table.shape
    flat, count = table.reshape(-1, width), len(rows)
    lines, pairs = np.zeros((count, _DEPTH), np.int32), np.empty((count, _DEPTH, 2), table.dtype)
    masks, ends = np.empty(count, np.uint64), np.empty((2, _DEPTH), np.int32)
    for first in range(0, len(table), _DEPTH):
        unit = units[first : first + _DEPTH].max() / np.float32(_WHOLE)
        wholes = np.rint(units[first : first + _DEPTH] / unit)
        _find_lines(lines, pairs.reshape(count, -1), masks, rows, first, tops[first:], wholes, knots)
        _find_ends(ends[0], ends[1], lines)
        for run in range(len(sums)):
            _copy_lines(piece, flat[first * knots :], run * _LANES, ends[0, : len(wholes)], ends[1])
            _add_lines(sums[run], piece, lines, pairs, masks, unit)


@borrowing
def _find_lines(
    lines: np.ndarray,
    pairs: np.ndarray,
    masks: np.ndarray,
    rows: np.ndarray,
    first: int,
    tops: np.ndarray,
    wholes: np.ndarray,
    knots: int,
) -> None:
    """For each image and bin: the lower knot's line, both knots' weights, and whether it is filled."""
    for i in range(len(rows)):
        values, mask, line, pair = rows[i, first:], np.uint64(0), lines[i], pairs[i]
        for d in range(len(wholes)):
            place = _place(values[d], tops[d], knots)
            upper = np.rint((place - np.floor(place)) * wholes[d])
            line[d] = np.int32(d) * np.int32(knots) + np.int32(place)
            pair[2 * d], pair[2 * d + 1] = wholes[d] - upper, upper
        for d in range(len(wholes)):
            mask |= np.uint64(values[d] > 0) << np.uint64(d)
        masks[i] = mask


@borrowing
def _find_ends(least: np.ndarray, most: np.ndarray, lines: np.ndarray) -> None:
    for d in range(len(least)):
        least[d] = most[d] = lines[0, d]
    for i in range(len(lines)):
        for d in range(len(least)):
            least[d], most[d] = min(least[d], lines[i, d]), max(most[d], lines[i, d])


@borrowing
def _copy_lines(
    piece: np.ndarray, table: np.ndarray, column: int, least: np.ndarray, most: np.ndarray
) -> None:
    """Only those that some image needs, which for one image are few."""
    for d in range(len(least)):
        for line in range(least[d], most[d] + 2):
            source, target = table[line, column : column + _LANES], piece[line]
            for m in range(len(source)):
                target[m] = source[m]


@borrowing
def _add_lines(
    sums: np.ndarray, piece: np.ndarray, lines: np.ndarray, pairs: np.ndarray, masks: np.ndarray, unit: float
) -> None:
    for i in range(len(sums)):
        if masks[i]:
            add_between(sums, i, piece, lines[i], pairs[i], masks[i], unit)
