"""One view's features, from a file or an array, as dense blocks of rows."""

from importlib import import_module
from pathlib import Path
from typing import Any

from cdk_dask.errors import InputError
from cdk_dask.readers.features.source import FORMATS, FeatureSource, split_name
from cdk_dask.readers.sources import File, is_path

__all__ = ["FeatureSource", "open_features"]


def open_features(features: Any) -> FeatureSource:
    """Open `features`: a path or URL (`FILE#part` picks a part of it), an array or a DataFrame.

    Only the shape and the ids are kept. The values are read by `FeatureSource.blocks`.
    """
    if isinstance(features, FeatureSource):
        return features
    if not is_path(features):
        reader = "typed_tables.open_frame" if hasattr(features, "iloc") else "matrices.open_array"
        return _open_with(reader, features)
    file = File.at(features, tuple(FORMATS))
    with file.reading():
        if file.is_local:
            Path(file.location).stat()
        suffix = split_name(file)[1] or ".zarr" * (".zarr/" in file.location or Path(file.location).is_dir())
        if not suffix:
            raise InputError(
                f"{file.label}: not a known kind of feature file. The name must end in {', '.join(FORMATS)}."
            )
        return _open_with(FORMATS[suffix], file)


def _open_with(reader: str, features: Any) -> FeatureSource:
    """A format's module is imported when it is needed, and its libraries with it."""
    module, function = reader.split(".")
    return getattr(import_module(f"{__name__}.{module}"), function)(features)
