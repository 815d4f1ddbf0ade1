"""Rows of raw numbers after a header: `.npy` files, and the base of `.npz` and `.fvecs`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers.features.arrays import sliced
from cdk_dask.readers.features.files import File
from cdk_dask.readers.features.source import FeatureSource, matrix_shape, plain_dtype, row_ranges


@dataclass(frozen=True, kw_only=True, eq=False)
class RawSource(FeatureSource):
    file: File
    dtype: np.dtype
    offset: int = 0
    fortran: bool = False

    def _open(self) -> AbstractContextManager[Any]:
        return self.file.open()

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        if not self.fortran:
            yield from self._records(self.width, self.rows, size, start, stop)
        elif self.seekable:
            for low, high in row_ranges(size, start, stop):
                (columns,) = self._records(self.rows, self.width, self.width, 0, self.width)
                yield columns[:, low:high].T
        else:
            (columns,) = self._records(self.rows, self.width, self.width, 0, self.width)
            yield from sliced(columns.T, size, start, stop)

    def _records(self, length: int, count: int, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        """Blocks of the file's `count` runs of `length` values."""
        step = length * self.dtype.itemsize
        if self.seekable and self.file.is_local:
            # One map a block, so that pages leave the process when their block is dropped.
            for low, high in row_ranges(size, start, stop):
                yield np.memmap(
                    self.file.location, self.dtype, "c", self.offset + low * step, (high - low, length)
                )
            return
        with self._open() as stream:
            stream.seek(self.offset + start * step)
            for low, high in row_ranges(size, start, stop):
                block = np.empty((high - low, length), self.dtype)
                if stream.readinto(block.reshape(-1).view(np.uint8).data) < block.nbytes:
                    raise InputError(f"{self.label}: is truncated before row {high:,} of {self.rows:,}.")
                if high == count:
                    stream.read(1)  # a compressed stream checks its checksum at the end
                yield block


def read_header(stream: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the order is Fortran's, and the type. Nothing is unpickled."""
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def read_layout(label: str, stream: Any, size: int | None) -> dict[str, Any]:
    """The fields of a RawSource, checked against the stream's `size` where that is known."""
    shape, fortran, dtype = read_header(stream)
    plain_dtype(dtype, label)
    rows, width = matrix_shape(label, shape)
    offset, step = stream.tell(), width * dtype.itemsize
    if size is not None and size < offset + rows * step:
        raise InputError(
            f"{label}: is truncated. Its header claims {rows:,} rows, "
            f"but it has bytes for {(size - offset) // step:,}."
        )
    if size is not None and size > offset + rows * step:
        raise InputError(f"{label}: has more data after its {rows:,} rows. Were several arrays saved to it?")
    return {"rows": rows, "width": width, "dtype": dtype, "offset": offset, "fortran": fortran}


def open_file(file: File) -> FeatureSource:
    with file.open() as stream:
        layout = read_layout(file.label, stream, None if file.compression else file.size)
    seekable = not file.compression and (file.is_local or not layout["fortran"])
    return RawSource(file=file, seekable=seekable, **layout)
