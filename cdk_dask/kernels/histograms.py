"""Raw features to stored histograms, and real values to the integers that the kernel is fastest on."""

from __future__ import annotations

from functools import cache

import numpy as np

from cdk_dask.kernels.jit import compiled

# What a rounded histogram sums to, on average. It leaves room in 16 bits for a whole `SLAB` to round up.
TOTAL = 64_500


def fill_histograms(out: np.ndarray, raw: np.ndarray) -> int:
    """Write each row of `raw`, scaled to sum 1 (float32) or `TOTAL` (uint16). An empty row stays empty.

    An `out` twice as wide takes the positive parts, then the negative parts. Returns the first row
    that is not finite, or that is negative where `out` has no room for it; -1 if there is none.
    """
    width = out.shape[1]
    if out.dtype == np.uint16:
        return _fill(out, raw, float(TOTAL), _dither(width))
    return _fill(out, raw, 1.0, np.zeros(width))


def rounded(values: np.ndarray, scale: float) -> np.ndarray:
    """`values * scale` as uint16, clipped to its range."""
    out = np.empty(values.shape, np.uint16)
    _round(out, values, np.float32(scale), _dither(values.shape[1]).astype(np.float32))
    return out


@cache
def _dither(width: int) -> np.ndarray:
    """What is added to each bin before rounding down.

    Shared by all images, so rounding commutes with `min`; evenly spread, so its errors cancel in a sum.
    """
    return (0.5 + np.arange(width) * (np.sqrt(5) - 1) / 2) % 1 * 0.999 + 0.0005


@compiled
def _fill(out: np.ndarray, raw: np.ndarray, total: float, dither: np.ndarray) -> int:
    columns = raw.shape[1]
    lanes = np.empty(16)  # a sum in a fixed order, so that every processor rounds alike
    for i in range(len(raw)):
        row, positive, negative = raw[i], out[i, :columns], out[i, columns:]
        below_zero = False
        for d in range(columns):
            below_zero |= row[d] < 0
        lanes[:] = 0
        for first in range(0, columns, 16):
            piece = row[first : first + 16]
            for d in range(len(piece)):
                lanes[d] += abs(np.float64(piece[d]))
        mass = lanes.sum()
        if not mass < np.inf or (below_zero and len(negative) == 0):
            return i
        scale = total / mass if mass > 1e-300 else 0.0
        for d in range(columns):
            positive[d] = max(np.float64(row[d]), 0.0) * scale + dither[d]
        shifted = dither[columns:]
        for d in range(len(negative)):
            negative[d] = max(-np.float64(row[d]), 0.0) * scale + shifted[d]
    return -1


@compiled
def _round(out: np.ndarray, values: np.ndarray, scale: float, dither: np.ndarray) -> None:
    for i in range(len(values)):
        for d in range(values.shape[1]):
            out[i, d] = np.int32(
                min(max(values[i, d] * scale + dither[d], np.float32(0)), np.float32(65_535))
            )
