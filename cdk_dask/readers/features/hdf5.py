"""HDF5 datasets, and MATLAB 7.3 variables, which are HDF5 with the axes reversed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers.features.arrays import checked_rows, choose_variable, id_variable, sliced
from cdk_dask.readers.features.columns import column_ids
from cdk_dask.readers.features.files import File
from cdk_dask.readers.features.source import FeatureSource, matrix_shape, plain_dtype, row_ranges

CHUNK_CACHE_BYTES = 64 << 20  # a tall compressed chunk serves several blocks


@dataclass(frozen=True, kw_only=True, eq=False)
class Hdf5Source(FeatureSource):
    file: File
    variable: str
    matlab: bool

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        with _open(self.file) as root:
            node = root[self.variable]
            if isinstance(node, h5py.Group):
                yield from sliced(self._sparse(node), size, start, stop)
            elif self.matlab:
                yield from (node[:, low:high].T for low, high in row_ranges(size, start, stop))
            else:
                yield from sliced(node, size, start, stop)

    def _sparse(self, group: h5py.Group) -> Any:
        from scipy.sparse import csc_array

        # MATLAB leaves out both arrays when every value is zero.
        values, rows = (group["data"][:], group["ir"][:]) if "data" in group else ([], [])
        return checked_rows(csc_array((values, rows, group["jc"][:]), shape=(self.rows, self.width)))


def open_file(file: File, matlab: bool = False) -> FeatureSource:
    with _open(file) as root:
        shapes = _shapes(root, matlab)
        variable = choose_variable(file, shapes)
        rows, width = matrix_shape(file.label, shapes[variable])
        dense = isinstance(root[variable], h5py.Dataset)
        if dense:
            plain_dtype(root[variable].dtype, file.label)
            # HDF5 reads zeros in place of a part that it cannot find.
            if root[variable].is_virtual or root[variable].external:
                raise InputError(f"{file.label}: {variable} is stored in other files. Copy it into one.")
        name = id_variable(shapes, variable)
        ids = column_ids(file.label, name, root[name][:].tolist()) if name else None
    seekable = dense and not file.compression
    return Hdf5Source(
        file=file, rows=rows, width=width, ids=ids, seekable=seekable, variable=variable, matlab=matlab
    )


@contextmanager
def _open(file: File) -> Iterator[h5py.File]:
    with file.open() as stream, h5py.File(stream, "r", rdcc_nbytes=CHUNK_CACHE_BYTES) as root:
        yield root


def _shapes(root: h5py.File, matlab: bool) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}

    def note(name: str, node: Any) -> None:
        if name.startswith("#") or node.attrs.get("MATLAB_class") in (b"char", b"cell", b"string"):
            return
        if "MATLAB_sparse" in node.attrs:
            shapes[name] = (int(node.attrs["MATLAB_sparse"]), node["jc"].size - 1)
        elif isinstance(node, h5py.Dataset) and node.shape and "MATLAB_sparse" not in node.parent.attrs:
            shapes[name] = node.shape[::-1] if matlab else node.shape

    root.visititems(note)
    return shapes
