"""A folder of Parquet parts that grows by a shard at a time. Workers make the parts, and this names them.

A part's name ends in a digest of its shard's images, so a shard that comes again replaces its own parts,
whether the earlier attempt finished or not.
"""

from __future__ import annotations

import io
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64

from cdk_dask.annotations import Annotations
from cdk_dask.archive.shards import shard_of
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, reaching
from cdk_dask.store import Folder, disk
from cdk_dask.writers.atomic import Output, naming
from cdk_dask.writers.formats import Parquet

_NAME = re.compile(r"part-\d+(-[0-9a-f]{16})?\.parquet")


def part_names(output: Output) -> list[str] | None:
    """None if it is a file, or holds anything else that a reader of tables would see."""
    names = [name for name in output.place.names() if name[0] not in "._"] if output.exists() else []
    return names if all(map(_NAME.fullmatch, names)) else None


def as_part(blocks: Iterable[Annotations], concepts: Sequence[str], in_shards: bool | None) -> bytes:
    part = Parquet(file := io.BytesIO(), concepts, in_shards)
    for block in blocks:
        part.write(block)
    part.close()
    return file.getvalue()


class Parts:
    """The folder at `path`, for annotations of the same kind as the `empty` ones."""

    def __init__(
        self, path: PathLike, empty: Annotations, overwrite: bool, made_from: dict[str, Any]
    ) -> None:
        import pyarrow.parquet as pq

        self.output, self._overwrite, self._made_from = Output(path), overwrite, made_from
        self._held = [] if overwrite else part_names(self.output) or []
        self.in_shards: bool | None = None
        self.images, self._shard = 0, ""
        if self._held:
            with self._opened(self._held[-1]) as file:
                theirs = pq.read_schema(file)
            self.in_shards = "shard" in theirs.names
            ours = pq.read_schema(io.BytesIO(as_part([empty], empty.concepts, self.in_shards)))
            if (ours.names, ours.metadata or {}) != (theirs.names, theirs.metadata or {}):
                raise InputError(
                    f"{self.output.label} holds other concepts or other columns than these annotations would "
                    "have. Use the same concepts and --keep-scores as before, or name a new folder."
                )

    def expect(self, blocks: Iterable[tuple[Sequence[str], np.ndarray]]) -> None:
        """Take the ids and fingerprints of the shard. No other shard's part may have one of those ids."""
        import pyarrow.parquet as pq

        digest, hashes = xxh3_64(), [np.empty(0, np.int64)]
        for ids, fingerprints in blocks:
            digest.update(fingerprints.tobytes())
            self.images += len(ids)
            self.in_shards = any(map(shard_of, ids)) if self.in_shards is None else self.in_shards
            hashes += [_hashes(ids)] if self._held else []
        self._shard, ours = digest.hexdigest(), np.sort(np.concatenate(hashes))
        for name in sorted(set(self._held).difference(self._own_parts())):
            with self._opened(name) as file:
                ids = pq.ParquetFile(file).read(["id"], use_threads=False)["id"].to_pylist()
            found = ours[np.searchsorted(ours, theirs := _hashes(ids)) % len(ours)] == theirs
            if found.any():
                raise InputError(
                    f"{self.output.label}/{name} has the id {ids[found.argmax()]!r} already, from other "
                    "input. Give each shard ids of its own, remove that shard's parts, or name a new folder. "
                    "--overwrite would replace the whole folder."
                )

    def add(self, files: Sequence[Folder]) -> None:
        """Make these `files` the shard's parts. A new folder appears whole, and an old one gains them."""
        own, numbers = (
            self._own_parts(),
            [int(re.split("[-.]", name)[1]) for name in self._held],
        )
        first = numbers[self._held.index(own[0])] if own else max(numbers, default=-1) + 1
        names = [f"part-{number:05}-{self._shard}.parquet" for number in range(first, first + len(files))]
        if not self._held:
            with self.output.draft(self._overwrite or self.output.exists(), self._made_from) as draft:
                self._copy(files, Folder(str(draft)), names)
            return
        self.output.amend(self._made_from)
        if self.output.place.is_local:
            disk.remove_dead_drafts(Path(str(self.output.place)))
        self._copy(files, self.output.place, names)
        for name in set(own).difference(names):
            (self.output.place / name).remove()

    def _own_parts(self) -> list[str]:
        return [name for name in self._held if name.endswith(f"-{self._shard}.parquet")]

    def _copy(self, files: Sequence[Folder], folder: Folder, names: Sequence[str]) -> None:
        for file, name in zip(files, names, strict=True):
            if not (file.is_local and folder.is_local):
                folder.write(name, file.parent.read(file.name) or b"")
                continue
            with naming(self.output.label), disk.draft_of(target := Path(str(folder), name)) as draft:
                try:
                    os.link(str(file), draft)  # not a move, since the job may yet be resumed
                except OSError:
                    shutil.copyfile(str(file), draft)
                disk.publish(draft, target, synced=True)

    @contextmanager
    def _opened(self, name: str) -> Iterator[Any]:
        fs, path = (self.output.place / name).located()
        try:
            with reaching(f"{self.output.label}/{name}"), fs.open(path, "rb") as file:
                yield file
        except (pa.ArrowException, KeyError):
            raise InputError(f"{self.output.label}/{name} is not a whole part of annotations.") from None


def _hashes(ids: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(hash, ids), np.int64, len(ids))
