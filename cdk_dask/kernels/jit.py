"""Numba's settings, in one place."""

from numba import njit

# Serial and without the GIL: Dask supplies the parallelism.
compiled = njit(nogil=True, cache=True, error_model="numpy")
