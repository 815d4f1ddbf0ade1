"""`.npz` archives of dense arrays, and of one SciPy sparse matrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from zipfile import ZipFile

import numpy as np

from cdk_dask.readers.features.arrays import checked_rows, choose_variable, id_variable, sliced
from cdk_dask.readers.features.columns import column_ids
from cdk_dask.readers.features.files import File
from cdk_dask.readers.features.npy import RawSource, read_header, read_layout
from cdk_dask.readers.features.source import FeatureSource, matrix_shape


@dataclass(frozen=True, kw_only=True, eq=False)
class MemberSource(RawSource):
    member: str

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with self.file.open() as stream, ZipFile(stream) as archive, archive.open(self.member) as member:
            yield member


@dataclass(frozen=True, kw_only=True, eq=False)
class SparseSource(FeatureSource):
    file: File

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        from scipy.sparse import load_npz

        with self.file.open() as stream:
            matrix = checked_rows(load_npz(stream))
        return sliced(matrix, size, start, stop)


def open_file(file: File) -> FeatureSource:
    with file.open() as stream, ZipFile(stream) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if {"format", "shape", "data"} <= set(names):
            rows, width = matrix_shape(file.label, tuple(_values(archive, "shape")))
            return SparseSource(file=file, rows=rows, width=width)
        shapes = {name: read_header(archive.open(f"{name}.npy"))[0] for name in names}
        variable = choose_variable(file, shapes)
        member = f"{variable}.npy"
        layout = read_layout(file.label, archive.open(member), archive.getinfo(member).file_size)
        ids = None
        # Ids saved as Python objects are a pickle, which is never loaded.
        if (name := id_variable(shapes, variable)) and read_header(archive.open(f"{name}.npy"))[2] != "O":
            ids = column_ids(file.label, name, _values(archive, name))
        return MemberSource(file=file, member=member, ids=ids, **layout)


def _values(archive: ZipFile, name: str) -> Any:
    return np.lib.format.read_array(archive.open(f"{name}.npy"), allow_pickle=False).tolist()
