"""A user's Zarr array, or one array of a Zarr group."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import zarr

from cdk_dask.errors import InputError
from cdk_dask.readers.features.matrices import Variable, open_container, sliced
from cdk_dask.readers.sources import File, storage_options

DEEPEST_GROUP = 6  # A link to a folder above would otherwise be followed for ever.


@contextmanager
def _zarr(file: File, only: str | None) -> Iterator[dict[str, Variable]]:
    store = Path(file.location) if file.is_local else file.location
    options = None if file.is_local else storage_options(file.location.partition("://")[0])
    try:
        root = zarr.open(store, mode="r", path=only, storage_options=options)
    except FileNotFoundError:
        raise InputError(f"{file.label}: is neither a feature file nor a Zarr store.") from None
    nodes = dict(root.members(DEEPEST_GROUP)) if isinstance(root, zarr.Group) else {only or "": root}
    yield {name: _variable(nodes[name]) for name in sorted(nodes) if isinstance(nodes[name], zarr.Array)}


def _variable(array: Any) -> Variable:
    # A version 2 array names its own codecs, and one of them runs pickle.loads.
    codecs = (*array.filters, *array.compressors) if array.metadata.zarr_format == 2 else ()
    pickled = any(getattr(codec, "codec_id", None) == "pickle" for codec in codecs)
    fault = "is stored as pickles, which are never loaded." if pickled else ""
    return Variable(array.shape, partial(sliced, array), array.dtype, seekable=True, fault=fault)


open_zarr = partial(open_container, _zarr)
