"""An intersection-kernel SVM as one table a bin (Maji, Berg and Malik, CVPR 2008).

`sum_s alpha_s k(x, y_s) = sum_d f_d(x_d)`, and each `f_d` is piecewise linear. A table holds it at `KNOTS`
values, `top * u^2` for even steps of `u`, since histograms are mostly small. Past `top` it is constant.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.kernels.jit import compiled
from cdk_dask.kernels.transpose import transpose_into

KNOTS = 32
_CACHED_BYTES = 256 << 10  # how much of a table is worked on at once


def build_tables(support: np.ndarray, duals: list[sparse.csr_array]) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's `top`, and sets x bins x knots x machines, for sets of support x machines coefficients."""
    support = np.ascontiguousarray(support)
    tops = support.max(axis=0).astype(np.float32)
    tables = np.zeros((len(duals), len(tops), KNOTS, duals[0].shape[1]), np.float32)
    splits = [_split_by_density(coefficients) for coefficients in duals]
    by_bin, places = np.empty((32, len(support)), support.dtype), np.empty(len(support), np.float32)
    for first in range(0, len(tops), len(by_bin)):
        transpose_into(by_bin[: len(tops) - first], support, first)
        for d, values in zip(range(first, len(tops)), by_bin, strict=False):
            _place_bin(places, values, tops[d])
            for table, split in zip(tables, splits, strict=True):
                _tabulate(table[d], places, tops[d], *split)
    return tops, tables


def add_lookups(out: np.ndarray, rows: np.ndarray, tops: np.ndarray, table: np.ndarray) -> None:
    """Add to `out` (images x machines) what one set's table gives for these rows."""
    sums = np.zeros(out.shape, np.float32)  # contiguous, which `out` need not be
    _look_up(sums, _places(np.ascontiguousarray(rows), tops), table, max(1, _CACHED_BYTES // table[0].nbytes))
    out += sums


def _split_by_density(duals: sparse.csr_array) -> tuple[np.ndarray, ...]:
    """A pool image serves most machines and is added as a vector; a further positive serves one or two."""
    crowded = np.diff(duals.indptr) > 4 + duals.shape[1] // 8
    shared, others = np.flatnonzero(crowded), np.flatnonzero(~crowded)
    entries = duals[others].tocoo()
    images, machines = others[entries.row].astype(np.uint32), entries.col.astype(np.uint32)
    return shared, duals[shared].toarray(), images, machines, entries.data


@compiled
def _place(value: Any, top: Any) -> Any:
    """The knot below the value plus the share of the way to the next."""
    last = np.float32(KNOTS - 1)
    square = min(np.float32(value), top) * (last * last / max(top, np.float32(1e-30)))
    knot = np.floor(np.sqrt(square))
    return min(knot + (square - knot * knot) / (knot + knot + np.float32(1)), last - np.float32(1e-5))


@compiled
def _place_bin(places: np.ndarray, values: np.ndarray, top: float) -> None:
    for i in range(len(values)):
        places[i] = _place(values[i], top)


@compiled
def _places(values: np.ndarray, tops: np.ndarray) -> np.ndarray:
    places = np.empty(values.shape, np.float32)
    for i in range(len(values)):
        for d in range(values.shape[1]):
            places[i, d] = _place(values[i, d], tops[d])
    return places


@compiled
def _tabulate(
    mass: np.ndarray,
    places: np.ndarray,
    top: float,
    shared: np.ndarray,
    shared_duals: np.ndarray,
    images: np.ndarray,
    machines: np.ndarray,
    duals: np.ndarray,
) -> None:
    """One bin's table. Share each coefficient between its two knots, which is exact there; then sum twice."""
    width = mass.shape[1]
    one = np.float32(1)
    for i in range(len(shared)):
        if places[shared[i]] > 0:
            knot = np.uint32(places[shared[i]])
            share = places[shared[i]] - np.float32(knot)
            below, above, weights = mass[knot], mass[knot + 1], shared_duals[i]
            for m in range(width):
                below[m] += (one - share) * weights[m]
                above[m] += share * weights[m]
    for i in range(len(images)):
        knot = np.uint32(places[images[i]])
        upper = (places[images[i]] - np.float32(knot)) * duals[i]
        mass[knot, machines[i]] += duals[i] - upper
        mass[knot + np.uint32(1), machines[i]] += upper
    for k in range(KNOTS - 2, 0, -1):  # the slope below each knot
        for m in range(width):
            mass[k, m] += mass[k + 1, m]
    mass[0] = 0
    for k in range(1, KNOTS):
        step = np.float32(top * (2 * k - 1) / (KNOTS - 1) ** 2)
        for m in range(width):
            mass[k, m] = mass[k - 1, m] + step * mass[k, m]


@compiled
def _look_up(out: np.ndarray, places: np.ndarray, table: np.ndarray, depth: int) -> None:
    width = out.shape[1]
    flat = table.reshape(-1, width)
    found = np.empty(depth + 1, np.uint32)
    one = np.float32(1)
    for first in range(0, len(table), depth):
        for i in range(len(out)):
            place, scores = places[i, first : first + depth], out[i]
            count = np.uint64(0)
            for d in range(len(place)):  # branch-free: an empty bin is listed, then overwritten
                found[count] = d
                count += np.uint64(place[d] > 0)
            for n in range(count):
                knot = np.uint32(place[found[n]])
                share = place[found[n]] - np.float32(knot)
                line = np.uint64((first + found[n]) * KNOTS + knot)
                for m in range(width):
                    scores[m] += (one - share) * flat[line, m] + share * flat[line + np.uint64(1), m]
