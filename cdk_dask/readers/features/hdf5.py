"""HDF5 datasets and MATLAB's variables, which from version 7.3 are HDF5 with the axes reversed."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import h5py
import numpy as np

from cdk_dask.readers.features.matrices import Variable, held_whole, open_container, sliced
from cdk_dask.readers.features.source import row_ranges
from cdk_dask.readers.sources import File

CHUNK_CACHE_BYTES = 64 << 20  # a tall compressed chunk serves several blocks
_NOT_NUMBERS = {"char", "cell", "struct", "object", "function", "opaque", "unknown"}


@contextmanager
def _hdf5(file: File, only: str | None, matlab: bool = False) -> Iterator[dict[str, Variable]]:
    found: dict[str, Variable] = {}

    def note(name: str, node: Any) -> None:
        if name.startswith("#") or node.attrs.get("MATLAB_class") in (b"char", b"cell", b"string"):
            return
        if "MATLAB_sparse" in node.attrs:
            found[name] = _sparse(node)
        elif isinstance(node, h5py.Dataset) and node.shape and "MATLAB_sparse" not in node.parent.attrs:
            found[name] = _dense(name, node, matlab)

    with file.open() as stream, h5py.File(stream, "r", rdcc_nbytes=CHUNK_CACHE_BYTES) as root:
        if only:
            note(only, root[only])
        else:
            root.visititems(note)
        yield found


@contextmanager
def _matlab(file: File, only: str | None) -> Iterator[dict[str, Variable]]:
    from scipy.io import matlab

    def load(name: str) -> Any:
        return matlab.loadmat(stream, variable_names=[name])[name]

    with file.open() as stream:
        if matlab.matfile_version(stream)[0] == 2:
            with _hdf5(file, only, matlab=True) as variables:
                yield variables
        else:
            shapes = {name: shape for name, shape, kind in matlab.whosmat(stream) if kind not in _NOT_NUMBERS}
            yield {name: held_whole(shape, partial(load, name)) for name, shape in shapes.items()}


def _dense(name: str, node: h5py.Dataset, matlab: bool) -> Variable:
    def columns(size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        return (node[..., low:high].T for low, high in row_ranges(size, start, stop))

    # HDF5 reads zeros in place of a part that it cannot find.
    fault = f"{name} is stored in other files. Copy it into one." if node.is_virtual or node.external else ""
    shape, blocks = (node.shape[::-1], columns) if matlab else (node.shape, partial(sliced, node))
    return Variable(shape, blocks, node.dtype, seekable=True, fault=fault)


def _sparse(group: h5py.Group) -> Variable:
    from scipy.sparse import csc_array

    def load() -> Any:
        # MATLAB leaves out both arrays when every value is zero.
        values, rows = (group["data"][:], group["ir"][:]) if "data" in group else ([], [])
        return csc_array((values, rows, group["jc"][:]), shape=shape)

    shape = (int(group.attrs["MATLAB_sparse"]), group["jc"].size - 1)
    return held_whole(shape, load)


open_hdf5, open_matlab = partial(open_container, _hdf5), partial(open_container, _matlab)
