"""An intersection-kernel SVM as one table a bin (Maji, Berg and Malik, CVPR 2008).

`sum_s alpha_s k(x, y_s) = sum_d f_d(x_d)`, and each `f_d` is piecewise linear. A table holds it at `KNOTS`
values, `top * u^2` for even steps of `u`, since histograms are mostly small. Past `top` it is constant.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from cdk_dask.kernels.jit import compiled

KNOTS = 32
_CACHED_BYTES = 256 << 10  # how much of a table is worked on at once


def build_tables(support: np.ndarray, duals: list[sparse.csr_array]) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's `top`, and sets x bins x knots x machines, for sets of support x machines coefficients."""
    tops = support.max(axis=0).astype(np.float32)
    tables = np.zeros((len(duals), len(tops), KNOTS, duals[0].shape[1]), np.float32)
    splits = [_split_by_density(coefficients) for coefficients in duals]
    for first in range(0, len(tops), 32):
        bins = slice(first, first + 32)
        places = np.ascontiguousarray(_places(np.ascontiguousarray(support[:, bins]), tops[bins]).T)
        for table, split in zip(tables, splits, strict=True):
            _tabulate(table[bins], places, tops[bins], *split)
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
def _places(values: np.ndarray, tops: np.ndarray) -> np.ndarray:
    """The knot below each value plus the share of the way to the next."""
    last = np.float32(KNOTS - 1)
    scales = last * last / np.maximum(tops, np.float32(1e-30))
    places = np.empty(values.shape, np.float32)
    for i in range(len(values)):
        for d in range(values.shape[1]):
            square = min(np.float32(values[i, d]), tops[d]) * scales[d]
            knot = np.floor(np.sqrt(square))
            place = knot + (square - knot * knot) / (knot + knot + np.float32(1))
            places[i, d] = min(place, last - np.float32(1e-5))
    return places


@compiled
def _tabulate(
    table: np.ndarray,
    places: np.ndarray,
    tops: np.ndarray,
    shared: np.ndarray,
    shared_duals: np.ndarray,
    images: np.ndarray,
    machines: np.ndarray,
    duals: np.ndarray,
) -> None:
    """Share each coefficient between its two knots, which is exact at the knots; then sum twice."""
    width = table.shape[2]
    one = np.float32(1)
    for d in range(len(table)):
        mass, place = table[d], places[d]
        for i in range(len(shared)):
            if place[shared[i]] > 0:
                knot = np.uint32(place[shared[i]])
                share = place[shared[i]] - np.float32(knot)
                below, above, weights = mass[knot], mass[knot + 1], shared_duals[i]
                for m in range(width):
                    below[m] += (one - share) * weights[m]
                    above[m] += share * weights[m]
        for i in range(len(images)):
            knot = np.uint32(place[images[i]])
            upper = (place[images[i]] - np.float32(knot)) * duals[i]
            mass[knot, machines[i]] += duals[i] - upper
            mass[knot + np.uint32(1), machines[i]] += upper
        for k in range(KNOTS - 2, 0, -1):  # the slope below each knot
            for m in range(width):
                mass[k, m] += mass[k + 1, m]
        mass[0] = 0
        for k in range(1, KNOTS):
            step = np.float32(tops[d] * (2 * k - 1) / (KNOTS - 1) ** 2)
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
