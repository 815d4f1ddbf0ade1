"""A user's Zarr array, or one array of a Zarr group."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from cdk_dask.errors import InputError
from cdk_dask.readers.features.arrays import choose_variable, id_variable, sliced
from cdk_dask.readers.features.columns import column_ids
from cdk_dask.readers.features.files import File
from cdk_dask.readers.features.source import FeatureSource, matrix_shape, plain_dtype


@dataclass(frozen=True, kw_only=True, eq=False)
class ZarrSource(FeatureSource):
    file: File
    variable: str

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        return sliced(_open(self.file, self.variable), size, start, stop)


def open_file(file: File) -> FeatureSource:
    root, variable, ids = _open(file, ""), "", None
    if isinstance(root, zarr.Group):
        members = root.members(max_depth=None)
        shapes = {name: node.shape for name, node in members if isinstance(node, zarr.Array)}
        variable = choose_variable(file, dict(sorted(shapes.items())))
        if name := id_variable(shapes, variable):
            ids = column_ids(file.label, name, _open(file, name)[:].tolist())
    array = _open(file, variable)
    rows, width = matrix_shape(file.label, array.shape)
    plain_dtype(array.dtype, file.label)
    return ZarrSource(file=file, rows=rows, width=width, ids=ids, seekable=True, variable=variable)


def _open(file: File, variable: str) -> Any:
    try:
        node = zarr.open(Path(file.location) if file.is_local else file.location, mode="r", path=variable)
    except FileNotFoundError:
        raise InputError(f"{file.label}: is neither a feature file nor a Zarr store.") from None
    # A version 2 array names its own codecs, and one of them runs pickle.loads.
    if isinstance(node, zarr.Array) and node.metadata.zarr_format == 2:
        codecs = (*node.filters, *node.compressors)
        if any(getattr(codec, "codec_id", None) == "pickle" for codec in codecs):
            raise InputError(f"{file.label}: is stored as pickles, which are never loaded.")
    return node
