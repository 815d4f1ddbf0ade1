"""Anything with a shape that can be sliced by rows: NumPy, SciPy sparse, Dask, Zarr and HDF5 arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers.features.columns import is_id_name
from cdk_dask.readers.features.files import File
from cdk_dask.readers.features.source import FeatureSource, matrix_shape, plain_dtype, row_ranges

Shapes = Mapping[str, tuple[int, ...]]
_FETCHED_VALUES = 1 << 25


@dataclass(frozen=True, kw_only=True, eq=False)
class ArraySource(FeatureSource):
    array: Any = field(repr=False)

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        return sliced(self.array, size, start, stop)


def open_object(array: Any, ids: list[str] | None = None, headings: str = "") -> FeatureSource:
    if not (hasattr(array, "shape") and hasattr(array, "dtype")):
        raise InputError(f"Features must be a path, an array or a DataFrame, not {type(array).__name__}.")
    if np.isnan(array.shape).any():
        raise InputError("the array: its shape is unknown. Call compute_chunk_sizes() on it first.")
    rows, width = matrix_shape("the array", array.shape)
    plain_dtype(np.dtype(array.dtype), "the array")
    if np.ma.is_masked(array):
        raise InputError("the array: has masked values. Fill them first.")
    if hasattr(array, "tocsr"):
        array = array.tocsr()
    return ArraySource(
        file=None, rows=rows, width=width, ids=ids, headings=headings, seekable=True, array=array
    )


def sliced(array: Any, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
    """A chunked array is fetched about a chunk at a time, since any part of a chunk costs the whole."""
    chunk_rows = np.max((getattr(array, "chunks", None) or [1])[0])
    fetched = size * -(-int(min(chunk_rows, _FETCHED_VALUES // array.shape[1] + 1)) // size)
    for low, high in row_ranges(fetched, start, stop):
        rows = array[low:high]
        if hasattr(rows, "compute"):  # its chunks may be sparse
            rows = rows.compute()
        rows = rows.toarray() if hasattr(rows, "toarray") else np.asarray(rows)
        yield from (rows[first:last] for first, last in row_ranges(size, 0, len(rows)))


def checked_rows(matrix: Any) -> Any:
    """A sparse matrix from a file, as CSR. SciPy trusts its indices unless asked to check them."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix.tocsr()


def choose_variable(file: File, shapes: Shapes) -> str:
    """The array that the user named, or else the only matrix."""
    if file.part is not None:
        if file.part.strip("/") not in shapes:
            raise InputError(f"{file.label}: has no array named {file.part!r}. It holds {_listed(shapes)}.")
        return file.part.strip("/")
    matrices = [name for name, shape in shapes.items() if len(shape) == 2]
    # MATLAB stores scalars and vectors as matrices too.
    matrices = [name for name in matrices if min(shapes[name]) > 1] or matrices
    if not matrices:
        raise InputError(f"{file.label}: has no matrix of numbers. It holds {_listed(shapes)}.")
    if len(matrices) > 1:
        raise InputError(
            f"{file.label}: holds several matrices: {_listed({name: shapes[name] for name in matrices})}. "
            f"Name one, as in {file.label}#{matrices[0]}"
        )
    return matrices[0]


def id_variable(shapes: Shapes, variable: str) -> str | None:
    """The only vector beside `variable` that has its length and is named like a list of ids."""
    group = variable.rpartition("/")[0]
    names = [
        name
        for name, shape in shapes.items()
        if shape == shapes[variable][:1]
        and name.rpartition("/")[0] == group
        and is_id_name(name.rpartition("/")[2].removesuffix("s"))
    ]
    return names[0] if len(names) == 1 else None


def _listed(shapes: Shapes) -> str:
    names = [f"{name} {shape}" for name, shape in shapes.items()]
    return ", ".join(names[:10] + ["..."] * (len(names) > 10)) or "no array"
