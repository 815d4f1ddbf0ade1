"""A folder's arrays, read as they are needed."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from cdk_dask.store import Array, Folder, load_sparse


class ArrayCache:
    """With `remember`, all that is read stays in memory, as suits a model that scores one image at a time."""

    def __init__(self, folder: Folder, remember: bool = False) -> None:
        self.folder, self._remember = folder, remember
        self._arrays: dict[str, Array] = {}
        self._kept: dict[Hashable, Any] = {}

    def array(self, name: str) -> Array:
        if name not in self._arrays:
            self._arrays[name] = Array.open(self.folder / name)
        return self._arrays[name]

    def get(self, name: str, *key: slice | int) -> np.ndarray:
        return self.derived((name, repr(key)), lambda: self.array(name)[key])

    def sparse(self, name: str) -> csr_array:
        return self.derived(name, lambda: load_sparse(self.folder / name))

    def derived(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key in self._kept:
            return self._kept[key]
        value = make()
        if self._remember:
            self._kept[key] = value
        return value
