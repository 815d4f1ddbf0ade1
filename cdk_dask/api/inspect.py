"""`inspect`: open a store whose kind is not known."""

from __future__ import annotations

import os

from cdk_dask.collection.collection import Collection
from cdk_dask.errors import StoreError
from cdk_dask.model.model import Model
from cdk_dask.store import Folder, store_kind


def inspect(path: str | os.PathLike[str]) -> Collection | Model:
    """The collection or model at `path`. Print it for a summary, or call its `verify`."""
    store = Folder.at(path)
    kind = store_kind(store)
    if kind is None:
        inside = [str(store / name) for name in ("collection", "model") if name in store.names()]
        hint = f"; try {' or '.join(inside)}" if inside else ""
        raise StoreError(f"{store}: there is no collection or model here{hint}")
    return Collection(path) if kind == Collection.kind else Model(path)
