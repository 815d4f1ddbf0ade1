"""MATLAB files. Before version 7.3 a variable can only be read whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.io import matlab

from cdk_dask.readers.features.arrays import checked_rows, choose_variable, sliced
from cdk_dask.readers.features.files import File
from cdk_dask.readers.features.source import FeatureSource, matrix_shape

NOT_NUMBERS = {"char", "cell", "struct", "object", "function", "opaque", "unknown"}


@dataclass(frozen=True, kw_only=True, eq=False)
class MatlabSource(FeatureSource):
    file: File
    variable: str

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        with self.file.open() as stream:
            matrix = matlab.loadmat(stream, variable_names=[self.variable])[self.variable]
        return sliced(checked_rows(matrix) if hasattr(matrix, "tocsr") else matrix, size, start, stop)


def open_file(file: File) -> FeatureSource:
    with file.open() as stream:
        if matlab.matfile_version(stream)[0] == 2:
            from cdk_dask.readers.features import hdf5

            return hdf5.open_file(file, matlab=True)
        shapes = {name: shape for name, shape, kind in matlab.whosmat(stream) if kind not in NOT_NUMBERS}
    variable = choose_variable(file, shapes)
    rows, width = matrix_shape(file.label, shapes[variable])
    return MatlabSource(file=file, rows=rows, width=width, variable=variable)
