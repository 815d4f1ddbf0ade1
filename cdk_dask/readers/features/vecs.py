"""INRIA's vector files: each row is its length, then its values, both little-endian and of one size."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers.features.files import File
from cdk_dask.readers.features.npy import RawSource
from cdk_dask.readers.features.source import FeatureSource, check_shape

DTYPES = {".fvec": "<f4", ".fvecs": "<f4", ".hvecs": "<u2", ".ivecs": "<i4"}


@dataclass(frozen=True, kw_only=True, eq=False)
class VecsSource(RawSource):
    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        for index, records in enumerate(self._records(self.width + 1, self.rows, size, start, stop)):
            lengths = records.view(f"<u{self.dtype.itemsize}")[:, 0]
            if (wrong := np.flatnonzero(lengths != self.width)).size:
                raise InputError(
                    f"{self.label}: row {start + index * size + wrong[0] + 1:,} has "
                    f"{lengths[wrong[0]]:,} values, but the first has {self.width:,}."
                )
            yield records[:, 1:]


def open_file(file: File) -> FeatureSource:
    dtype = np.dtype(DTYPES[file.suffix])
    with file.open() as stream:
        width = int.from_bytes(stream.read(dtype.itemsize), "little")
        check_shape(file.label, 1, width)
        size = stream.seek(0, 2) if file.compression else file.size
    rows, rest = divmod(size, (width + 1) * dtype.itemsize)
    if rest:
        raise InputError(
            f"{file.label}: is truncated or its rows differ in length: "
            f"{rest:,} bytes are left after {rows:,} rows of {width:,} values."
        )
    return VecsSource(file=file, rows=rows, width=width, dtype=dtype, seekable=not file.compression)
