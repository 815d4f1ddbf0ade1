"""Numba's settings, in one place."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import __version__, njit
from numba.core.caching import FunctionCache, IndexDataCacheFile
from xxhash import xxh3_64_hexdigest


class _SeparateEntries(FunctionCache):
    """A cache with its own files for each signature and type of processor.

    Numba numbers a function's entries as they come, so two processes that compile at once can file one's
    machine code under the other's key.
    """

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        key, stamp = super()._index_key(sig, codegen), self._impl.locator.get_source_stamp()
        entry = repr((tuple(getattr(sig, "args", sig)), key[1:], stamp, __version__))
        name = f"{self._impl.filename_base}-{xxh3_64_hexdigest(entry.encode())}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, stamp)
        return key


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Serial and without the GIL: Dask supplies the parallelism."""
    kernel = njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # nowhere to write, as in a read-only container: each process compiles
        kernel._cache = _SeparateEntries(function)
    return kernel


def borrowing(function: Callable[..., Any]) -> Any:
    """For short functions that make no array, where counting references would take most of the time."""
    return compiled(function, _nrt=False, forceinline=True)
