"""Numba's settings, in one place."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any]) -> Any:
    """Serial and without the GIL: Dask supplies the parallelism."""
    kernel = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # nowhere to write, as in a read-only container: each process compiles
        kernel.enable_caching()
    return kernel
