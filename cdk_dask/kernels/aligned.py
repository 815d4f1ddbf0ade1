"""Arrays that start on a cache line: a load that straddles two lines costs two."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def aligned(make: Callable[..., np.ndarray], shape: Sequence[int], dtype: Any) -> np.ndarray:
    """`make(shape, dtype)`, for `np.zeros` or `np.empty`."""
    dtype = np.dtype(dtype)
    if dtype.hasobject:
        return make(shape, dtype)
    size = math.prod(shape) * dtype.itemsize
    raw = make(size + 64, np.uint8)
    offset = -raw.ctypes.data % 64
    return raw[offset : offset + size].view(dtype).reshape(shape)
