"""Numba's settings, in one place."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Serial and without the GIL: Dask supplies the parallelism."""
    kernel = njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # nowhere to write, as in a read-only container: each process compiles
        kernel.enable_caching()
    return kernel


def borrowing(function: Callable[..., Any]) -> Any:
    """For code that makes no array. Counting references to the caller's would be most of a short call."""
    return compiled(function, _nrt=False, forceinline=True)
