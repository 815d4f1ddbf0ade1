"""Transposing in registers, which is several times as fast as NumPy."""

from __future__ import annotations

import numpy as np

from cdk_dask.kernels.jit import compiled
from cdk_dask.kernels.simd import SQUARE_BYTES, transpose_square


@compiled
def transpose_into(target: np.ndarray, rows: np.ndarray, start: int) -> None:
    """`target[d, j] = rows[j, start + d]`. Both are C-ordered and of one type; `target` may be wider."""
    side = SQUARE_BYTES // rows.itemsize
    height, width = len(rows) - len(rows) % side, len(target) - len(target) % side
    for first in range(0, width, 64):
        for j in range(0, height, side):
            for d in range(first, min(first + 64, width), side):
                transpose_square(target, d, j, rows, j, start + d)
    for j in range(len(rows)):
        for d in range(width if j < height else 0, len(target)):
            target[d, j] = rows[j, start + d]
