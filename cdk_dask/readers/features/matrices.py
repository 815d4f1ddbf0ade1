"""Arrays in memory, and the choice of one among those that a file holds."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers.columns import column_ids, names_id
from cdk_dask.readers.features.source import FeatureSource, matrix_shape, plain_dtype, row_ranges
from cdk_dask.readers.sources import File

_FETCHED_VALUES = 1 << 25


@dataclass(frozen=True)
class Variable:
    """An array in an open file."""

    shape: tuple[int, ...]
    blocks: Callable[[int, int, int], Iterator[np.ndarray]]  # takes the size, start and stop of its rows
    dtype: np.dtype = np.dtype(float)
    seekable: bool = False
    fault: str = ""  # why it cannot be read, which matters only if it is chosen


# Opens a file and gives its variables by name. Given a name too, it may leave out the others.
Container = Callable[[File, str | None], AbstractContextManager[Mapping[str, Variable]]]


@dataclass(frozen=True, kw_only=True, eq=False)
class ArraySource(FeatureSource):
    array: Any = field(repr=False)

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        return sliced(self.array, size, start, stop)


@dataclass(frozen=True, kw_only=True, eq=False)
class VariableSource(FeatureSource):
    file: File
    container: Container
    variable: str

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        with self.container(self.file, self.variable) as variables:
            yield from variables[self.variable].blocks(size, start, stop)


def open_array(array: Any, ids: list[str] | None = None, headings: str = "") -> FeatureSource:
    """Anything with a shape that can be sliced by rows: a NumPy, SciPy sparse, Dask or Zarr array."""
    if not (hasattr(array, "shape") and hasattr(array, "dtype")):
        raise InputError(f"Features must be a path, an array or a DataFrame, not {type(array).__name__}.")
    if np.isnan(array.shape).any():
        raise InputError("the array: its shape is unknown. Call compute_chunk_sizes() on it first.")
    rows, width = matrix_shape(None, array.shape)
    plain_dtype(np.dtype(array.dtype), "the array")
    if np.ma.is_masked(array):
        raise InputError("the array: has masked values. Fill them first.")
    array = array.tocsr() if hasattr(array, "tocsr") else array
    return ArraySource(rows=rows, width=width, ids=ids, headings=headings, seekable=True, array=array)


def open_container(container: Container, file: File) -> FeatureSource:
    """The matrix that the user named, or else the only one, with the ids that lie beside it."""
    with container(file, None) as variables:
        name = _matrix_name(file, variables)
        matrix, ids, id_name = variables[name], None, _id_name(variables, name)
        rows, width = matrix_shape(file, matrix.shape)
        plain_dtype(matrix.dtype, file.label)
        if fault := matrix.fault or (id_name and variables[id_name].fault):
            raise InputError(f"{file.label}: {fault}")
        if id_name:
            ids = column_ids(file.label, id_name, next(variables[id_name].blocks(rows, 0, rows)).tolist())
    seekable = matrix.seekable and not file.compression
    return VariableSource(
        file=file, rows=rows, width=width, ids=ids, seekable=seekable, container=container, variable=name
    )


def held_whole(shape: tuple[int, ...], load: Callable[[], Any]) -> Variable:
    """A dense or sparse matrix that can only be loaded all at once."""

    def blocks(size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        matrix = load()
        if hasattr(matrix, "check_format"):  # SciPy trusts a file's indices unless asked to check them.
            matrix.check_format(full_check=True)
        return sliced(matrix.tocsr() if hasattr(matrix, "tocsr") else matrix, size, start, stop)

    return Variable(shape, blocks)


def sliced(array: Any, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
    """A chunked array is fetched about a chunk at a time, since any part of a chunk costs the whole."""
    chunk_rows = np.max((getattr(array, "chunks", None) or [1])[0])
    fetched = size * -(-int(min(chunk_rows, _FETCHED_VALUES // array.shape[-1] + 1)) // size)
    for low, high in row_ranges(fetched, start, stop):
        rows = array[low:high]
        if hasattr(rows, "compute"):  # its chunks may be sparse
            rows = rows.compute()
        rows = rows.toarray() if hasattr(rows, "toarray") else np.asarray(rows)
        yield from (rows[first:last] for first, last in row_ranges(size, 0, len(rows)))


def _matrix_name(file: File, variables: Mapping[str, Variable]) -> str:
    def listed(names: list[str]) -> str:
        shown = [f"{name} {variables[name].shape}" for name in names[:10]]
        return ", ".join(shown + ["..."] * (len(names) > 10)) or "no array"

    if "" in variables:  # The file is one array, with no name.
        return ""
    if file.part is None:
        found = [name for name, variable in variables.items() if len(variable.shape) == 2]
        # MATLAB stores scalars and vectors as matrices too.
        found = [name for name in found if min(variables[name].shape) > 1] or found
    else:
        found = [name for name in variables if name == file.part.strip("/")]
    if not found:
        wanted = "matrix of numbers" if file.part is None else f"array named {file.part!r}"
        raise InputError(f"{file.label}: has no {wanted}. It holds {listed(list(variables))}.")
    if len(found) > 1:
        raise InputError(
            f"{file.label}: holds several matrices: {listed(found)}. Name one, as in {file.label}#{found[0]}"
        )
    return found[0]


def _id_name(variables: Mapping[str, Variable], matrix: str) -> str | None:
    """The only vector beside `matrix` that has its length and is named like a list of ids."""
    names = [
        name
        for name, variable in variables.items()
        if variable.shape == variables[matrix].shape[:1]
        and name.rpartition("/")[0] == matrix.rpartition("/")[0]
        and names_id(name.rpartition("/")[2].removesuffix("s"))
    ]
    return names[0] if len(names) == 1 else None
