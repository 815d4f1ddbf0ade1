"""One view's features, from a file or an array, as dense blocks of rows."""

import os
from importlib import import_module
from typing import Any

from cdk_dask.errors import InputError
from cdk_dask.readers.features.files import FORMATS, File
from cdk_dask.readers.features.source import FeatureSource

__all__ = ["FeatureSource", "open_features"]


def open_features(features: Any) -> FeatureSource:
    """Open a path or URL (`FILE#part` picks a part of it), an array or a DataFrame.

    Only the shape and the ids are kept. The values are read by `FeatureSource.blocks`.
    """
    if isinstance(features, FeatureSource):
        return features
    # A format's module is imported when it is needed, and its libraries with it.
    if not isinstance(features, str | os.PathLike):
        module = "frames" if hasattr(features, "iloc") else "arrays"
        return import_module(f"{__name__}.{module}").open_object(features)
    file = File.find(os.fspath(features))
    if file.format is None:
        raise InputError(
            f"{file.label}: not a known kind of feature file. The name must end in {', '.join(FORMATS)}."
        )
    with file.reading():
        return import_module(f"{__name__}.{file.format}").open_file(file)
