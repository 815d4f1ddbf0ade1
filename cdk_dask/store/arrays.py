"""Zarr arrays whose every chunk must be present and pass its checksum.

Chunks go through Zarr's codecs here, on the calling thread, and not through `zarr.Array`: that reads a
lost chunk as zeros, and takes about twice the processor time. Any Zarr reader opens the result.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import VLenUTF8, blosc
from scipy import sparse

from cdk_dask.kernels.aligned import aligned
from cdk_dask.store import metadata
from cdk_dask.store.folder import Folder
from cdk_dask.store.manifest import unreadable

_CHUNK_BYTES = 4 << 20
_FETCHED_BYTES, _MOST_FETCHED = 24 << 20, 64  # the chunks that are asked of object storage at once
Region = tuple[slice, ...]


@dataclass(frozen=True)
class Array:
    """Read any slice; write whole chunks only, so that no two tasks can share one."""

    folder: Folder
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    compressed: bool

    @classmethod
    def planned(
        cls, folder: Folder, shape: Sequence[int], dtype: Any, chunks: Sequence[int] | None = None
    ) -> Array:
        """An array that tasks can write to, before or after `declare`."""
        dtype = np.dtype(object if np.dtype(dtype).kind in "UT" else np.dtype(dtype).name)  # native bytes
        if chunks is None:
            row_bytes = dtype.itemsize * max(1, int(np.prod(shape[1:])))
            chunks = (min(shape[0], _CHUNK_BYTES // row_bytes), *shape[1:])
        compressed = dtype.kind in "iub"  # measured floats do not shrink
        return cls(folder, tuple(map(int, shape)), tuple(max(1, int(n)) for n in chunks), dtype, compressed)

    @classmethod
    def open(cls, folder: Folder) -> Array:
        facts = metadata.read_facts(folder)
        if facts is None:
            raise unreadable(folder, f"the array {folder.inside} is missing")
        return cls.described(folder, facts)

    @classmethod
    def described(cls, folder: Folder, facts: dict[str, Any]) -> Array:
        shape, chunks = tuple(facts["shape"]), tuple(facts["chunks"])
        return cls(folder, shape, chunks, np.dtype(facts["dtype"]), facts["compressed"])

    def declare(self) -> Array:
        """Write the metadata. Chunks that are there stay, so this also resumes and lengthens an array."""
        sizes = {"shape": list(self.shape), "chunks": list(self.chunks)}
        metadata.write_array(self.folder, {**sizes, "dtype": self.dtype.name, "compressed": self.compressed})
        return self

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        region, kept = self._region(key)
        out = aligned(np.empty, [s.stop - s.start for s in region], self.dtype)
        for chunk, in_chunk, in_region in self._read(self._cover(region)):
            out[in_region] = chunk[in_chunk]
        return out[kept]

    def __setitem__(self, key: Any, values: np.ndarray) -> None:
        region, _ = self._region(key)
        for part, size, chunk in zip(region, self.shape, self.chunks, strict=True):
            if part.start % chunk or (part.stop % chunk and part.stop != size):
                raise ValueError(f"{region} does not lie on the chunks of {self.folder}")
        values = np.asarray(values).reshape([s.stop - s.start for s in region])

        def write(place: tuple[str, Region, Region]) -> None:
            name, in_chunk, in_region = place
            piece = values[in_region]
            if piece.shape != self.chunks:
                piece = np.full(self.chunks, "" if self.dtype == object else 0, self.dtype)
                piece[in_chunk] = values[in_region]
            data = self._encode(np.ascontiguousarray(piece, self.dtype))
            self.folder.write(name, data.data, checksum(data))

        self.folder.each(write, self._cover(region))

    def take(self, rows: np.ndarray, columns: slice) -> np.ndarray:
        """`self[:, columns][rows]`, in one pass that holds a few chunks at a time."""
        order = np.argsort(rows, kind="stable")
        ordered = rows[order]
        if len(rows) and not 0 <= ordered[0] <= ordered[-1] < self.shape[0]:
            raise IndexError(f"{self.folder} has no rows outside 0 to {self.shape[0] - 1}")
        region, _ = self._region((slice(None), columns))
        bands = set(np.unique(ordered // self.chunks[0] * self.chunks[0]).tolist())
        needed = (chunk for chunk in self._cover(region) if chunk[2][0].start in bands)
        out = np.empty((len(rows), region[1].stop - region[1].start), self.dtype)
        for chunk, in_chunk, (band, across) in self._read(needed):
            first, last = np.searchsorted(ordered, (band.start, band.stop))
            out[order[first:last], across] = chunk[ordered[first:last] - band.start, in_chunk[1]]
        return out

    def verify(self) -> int:
        """Read every chunk, and return their number."""
        return sum(1 for _ in self._read(self._cover(self._region(())[0])))

    def chunk_files(self) -> Iterator[str]:
        return (name for name, _, _ in self._cover(self._region(())[0]))

    def _region(self, key: Any) -> tuple[Region, tuple[Any, ...]]:
        """The box that `key` touches, and the index that cuts `key`'s own result from that box."""
        keys = key if isinstance(key, tuple) else (key,)
        keys += (slice(None),) * (self.ndim - len(keys))
        spans = [range(size)[k] for k, size in zip(keys, self.shape, strict=True)]
        box = [
            slice(s.start, max(s.start, s.stop)) if isinstance(s, range) else slice(s, s + 1) for s in spans
        ]
        if any(isinstance(s, range) and s.step < 0 for s in spans):
            raise IndexError("a stored array is read forwards")
        return tuple(box), tuple(slice(None, None, s.step) if isinstance(s, range) else 0 for s in spans)

    def _cover(self, region: Region) -> Iterator[tuple[str, Region, Region]]:
        """Each chunk that meets `region`: its file, and the overlap as seen from the chunk and the region."""
        axes = []
        for part, size in zip(region, self.chunks, strict=True):
            steps = []
            for index in range(part.start // size, -(-part.stop // size)) if part.stop > part.start else ():
                low, high = max(part.start, index * size), min(part.stop, (index + 1) * size)
                in_chunk = slice(low - index * size, high - index * size)
                steps.append((str(index), in_chunk, slice(low - part.start, high - part.start)))
            axes.append(steps)
        for cell in product(*axes):
            indices, in_chunks, in_region = zip(*cell, strict=True)
            yield "c/" + "/".join(indices), in_chunks, in_region

    def _read(
        self, cover: Iterator[tuple[str, Region, Region]]
    ) -> Iterator[tuple[np.ndarray, Region, Region]]:
        """Each chunk is valid only until the next, since they share one buffer."""
        buffer = np.empty(self.chunks, self.dtype) if self.compressed else None
        fitting = _FETCHED_BYTES // (math.prod(self.chunks) * self.dtype.itemsize)
        count = 1 if self.folder.is_local else min(max(fitting, 2), _MOST_FETCHED)
        while batch := list(islice(cover, count)):
            files = self.folder.read_many([name for name, _, _ in batch])
            for (name, in_chunk, in_region), raw in zip(batch, files, strict=True):
                yield self._decode(name, raw, buffer), in_chunk, in_region

    def _encode(self, chunk: np.ndarray) -> np.ndarray:
        if self.dtype == object:
            return np.frombuffer(VLenUTF8().encode(chunk), np.uint8)
        if self.compressed:
            return np.frombuffer(blosc.compress(chunk, b"blosclz", 1, blosc.SHUFFLE), np.uint8)
        return chunk.reshape(-1).view(np.uint8)

    def _decode(self, name: str, raw: bytes | None, buffer: np.ndarray | None) -> np.ndarray:
        data = checked(self.folder, name, raw)
        if buffer is not None:
            blosc.decompress(data, buffer)
            return buffer
        return (VLenUTF8().decode(data) if self.dtype == object else data.view(self.dtype)).reshape(
            self.chunks
        )


def save(folder: Folder, values: np.ndarray | Sequence[str]) -> None:
    """Store a whole array, or a list of texts."""
    array = values if isinstance(values, np.ndarray) else np.array(list(values), object)
    stored = Array.planned(folder, array.shape, array.dtype)
    if len(array) > stored.chunks[0]:  # in even chunks, since the last is stored at full size
        rows = -(-len(array) // -(-len(array) // stored.chunks[0]))
        stored = replace(stored, chunks=(rows, *stored.chunks[1:]))
    folder.each(operator.call, [stored.declare, partial(stored.__setitem__, slice(None), array)])


def load(folder: Folder) -> np.ndarray:
    return Array.open(folder)[:]


def save_all(folder: Folder, arrays: Mapping[str, np.ndarray | Sequence[str]]) -> None:
    folder.each(lambda name: save(folder / name, arrays[name]), arrays)


def load_all(folder: Folder, *names: str) -> list[np.ndarray]:
    return folder.each(load, [folder / name for name in names])


def save_sparse(folder: Folder, matrix: sparse.csr_array) -> None:
    parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr")}
    save_all(folder, parts | {"shape": np.array(matrix.shape, np.int64)})


def load_sparse(folder: Folder) -> sparse.csr_array:
    *parts, shape = load_all(folder, "data", "indices", "indptr", "shape")
    return sparse.csr_array(tuple(parts), shape=tuple(shape))


def checked(folder: Folder, name: str, raw: bytes | None) -> np.ndarray:
    """The `raw` bytes of the chunk `name` in `folder`, without the checksum that they must pass."""
    data = np.frombuffer(raw or b"", np.uint8)[:-4]
    if raw is None or checksum(data) != raw[-4:]:
        cause = "is missing" if raw is None else "fails its checksum"
        raise unreadable(folder, f"the chunk {folder.inside}/{name} {cause}")
    return data


def checksum(data: np.ndarray) -> bytes:
    return int(google_crc32c.value(data)).to_bytes(4, "little")
