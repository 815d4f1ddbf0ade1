"""Zarr stores: layout, format version, checksums, claims and completion records. Knows nothing of Dask."""

from cdk_dask.store.arrays import Array, load, load_all, load_sparse, save, save_all, save_sparse
from cdk_dask.store.completeness import verify_folders
from cdk_dask.store.folder import Folder
from cdk_dask.store.manifest import FORMAT, read_manifest, store_kind
from cdk_dask.store.metadata import fingerprint
from cdk_dask.store.writing import Work, Writer, check_outside_stores, remove_store, unfinished_bytes, writing

__all__ = [
    "FORMAT",
    "Array",
    "Folder",
    "Work",
    "Writer",
    "check_outside_stores",
    "fingerprint",
    "load",
    "load_all",
    "load_sparse",
    "read_manifest",
    "remove_store",
    "save",
    "save_all",
    "save_sparse",
    "store_kind",
    "unfinished_bytes",
    "verify_folders",
    "writing",
]
