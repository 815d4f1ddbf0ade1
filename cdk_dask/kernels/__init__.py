"""Kernels on arrays. Nothing here knows of Dask, Zarr or files."""
