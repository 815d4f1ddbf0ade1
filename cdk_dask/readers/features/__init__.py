"""One view's features, from a file or an array, as dense blocks of rows."""

import os
from pathlib import Path
from typing import Any

from cdk_dask.errors import InputError
from cdk_dask.readers.features.joined_parts import join_parts, refuse_parts_as_views
from cdk_dask.readers.features.source import FORMATS, MAX_ROWS, FeatureSource, open_with, split_name
from cdk_dask.readers.parts import find_parts
from cdk_dask.readers.sources import File, is_path

__all__ = ["FeatureSource", "open_features", "refuse_parts_as_views"]


def open_features(features: Any, most_ids: int = MAX_ROWS) -> FeatureSource:
    """Open `features`: a path or URL (`FILE#part` picks a part of it), an array or a DataFrame.

    The path may be a folder or a pattern of files, which are joined end to end.
    Only the shape is kept, and the ids of up to `most_ids` rows. `FeatureSource.blocks` reads the values.
    """
    if isinstance(features, FeatureSource):
        return features
    if not is_path(features):
        reader = "typed_tables.open_frame" if hasattr(features, "iloc") else "matrices.open_array"
        return open_with(reader, features)
    file = File.at(features, tuple(FORMATS))
    parts = [] if _is_zarr(file) else find_parts(file, tuple(FORMATS))
    source = join_parts(file, parts, _open_file, most_ids) if parts else _open_file(file)
    return source.with_ids() if source.rows <= most_ids else source


def _is_zarr(file: File) -> bool:
    marks = (Path(file.location, name) for name in ("zarr.json", ".zarray", ".zgroup"))
    return ".zarr/" in f"{file.location}/" or (file.is_local and any(map(os.path.exists, marks)))


def _open_file(file: File) -> FeatureSource:
    with file.reading():
        if file.is_local:
            Path(file.location).stat()
        suffix = split_name(file)[1] or (".zarr" if _is_zarr(file) else "")
        if not suffix:
            raise InputError(
                f"{file.label}: not a known kind of feature file. The name must end in {', '.join(FORMATS)}."
            )
        return open_with(FORMATS[suffix], file)
