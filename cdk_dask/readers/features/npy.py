"""Rows of raw numbers: NumPy's `.npy` and `.npz`, and INRIA's vector files."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from zipfile import ZipExtFile, ZipFile

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers.features.matrices import Variable, held_whole, open_container
from cdk_dask.readers.features.source import check_lengths, matrix_shape, row_ranges, split_name
from cdk_dask.readers.sources import File

_VECTOR_TYPES = {".fvec": "<f4", ".fvecs": "<f4", ".hvecs": "<u2", ".ivecs": "<i4"}


@contextmanager
def _npy(file: File, _: str | None) -> Iterator[dict[str, Variable]]:
    with file.open() as stream:
        yield {"": _with_header(file, stream, None if file.compression else file.size, mapped=file.is_local)}


@contextmanager
def _npz(file: File, _: str | None) -> Iterator[dict[str, Variable]]:
    from scipy.sparse import load_npz

    with file.open() as stream, ZipFile(stream) as archive:
        found = {
            member.filename.removesuffix(".npy"): _with_header(file, archive.open(member), member.file_size)
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }
        if {"format", "shape", "data"} <= set(found):
            shape = np.lib.format.read_array(archive.open("shape.npy"), allow_pickle=False).tolist()
            stream.seek(0)
            found = {"": held_whole(tuple(shape), lambda: load_npz(stream))}
        # Ids saved as Python objects are a pickle, which is never loaded.
        yield {name: item for name, item in found.items() if len(item.shape) != 1 or not item.dtype.hasobject}


@contextmanager
def _vectors(file: File, _: str | None) -> Iterator[dict[str, Variable]]:
    """Each row is its length, then its values, both little-endian and of one size."""
    dtype = np.dtype(_VECTOR_TYPES[split_name(file)[1]])

    def blocks(size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        with file.open() as stream:
            records = _raw(file, stream, (rows, width + 1), dtype, mapped=file.is_local).blocks
            for index, block in enumerate(records(size, start, stop)):
                lengths = block.view(f"<u{dtype.itemsize}")[:, 0]
                check_lengths(file.label, lengths, width, start + index * size)
                yield block[:, 1:]

    with file.open() as stream:
        width = matrix_shape(file, (1, int.from_bytes(stream.read(dtype.itemsize), "little")))[1]
        rows, rest = divmod(
            stream.seek(0, 2) if file.compression else file.size, (width + 1) * dtype.itemsize
        )
    fault = f"is truncated or its rows differ in length: {rest:,} bytes are left after {rows:,} rows."
    yield {"": Variable((rows, width), blocks, dtype, seekable=True, fault=fault if rest else "")}


def _with_header(file: File, stream: Any, size: int | None, mapped: bool = False) -> Variable:
    """The array in `stream`, checked against the stream's `size` where that is known."""
    is_old = np.lib.format.read_magic(stream) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    end = stream.tell() + math.prod(shape) * dtype.itemsize
    array = _raw(file, stream, shape[::-1] if fortran else shape, dtype, mapped)
    if fortran and len(shape) == 2:
        array = _transposed(array, mapped and not file.compression)
    fault = ""
    if size is not None and size < end:
        fault = f"is truncated. Its header claims the shape {shape}, which needs {end:,} bytes, not {size:,}."
    elif size is not None and size > end:
        fault = "has more data after its last row. Were several arrays saved to it?"
    return replace(array, fault=fault, seekable=array.seekable and not isinstance(stream, ZipExtFile))


def _transposed(stored: Variable, mapped: bool) -> Variable:
    """Fortran's order, in which a block of rows is spread over the whole file."""

    def whole() -> np.ndarray:
        return next(stored.blocks(stored.shape[0], 0, stored.shape[0])).T

    def blocks(size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        return (whole()[low:high] for low, high in row_ranges(size, start, stop))

    shape = stored.shape[::-1]
    return Variable(shape, blocks if mapped else held_whole(shape, whole).blocks, stored.dtype, mapped)


def _raw(file: File, stream: Any, shape: tuple[int, ...], dtype: np.dtype, mapped: bool) -> Variable:
    """The values from the stream's present place on. If `mapped`, the stream is the local file itself."""
    offset, step = stream.tell(), math.prod(shape[1:]) * dtype.itemsize

    def blocks(size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        stream.seek(offset + start * step)
        for low, high in row_ranges(size, start, stop):
            if mapped and not file.compression:
                # One map a block, so that pages leave the process when their block is dropped.
                yield np.memmap(file.location, dtype, "c", offset + low * step, (high - low, *shape[1:]))
                continue
            block = np.empty((high - low, *shape[1:]), dtype)
            if stream.readinto(block.reshape(-1).view(np.uint8).data) < block.nbytes:
                raise InputError(f"{file.label}: is truncated before row {high:,} of {shape[0]:,}.")
            if high == shape[0]:
                stream.read(1)  # a compressed stream checks its checksum at the end
            yield block

    return Variable(shape, blocks, dtype, seekable=True)


open_npy, open_npz, open_vectors = (partial(open_container, kind) for kind in (_npy, _npz, _vectors))
