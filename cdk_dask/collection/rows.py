"""A collection's ids, keys, fingerprints and tags, in blocks of rows. Each block has its own vocabulary."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cdk_dask.archive.identity import text_digests
from cdk_dask.collection.views import spans
from cdk_dask.store import Array, Folder, load, save
from cdk_dask.tags import TagLists

BLOCK_ROWS = 2**16


class TagFacts(NamedTuple):
    digest: str
    tagged: int


@dataclass(frozen=True)
class Rows:
    folder: Folder
    ids: Array
    keys: Array  # permanent: see `keys.py`
    fingerprints: Array  # a digest of each id with its features
    block_rows: int

    @classmethod
    def planned(cls, folder: Folder, images: int) -> Rows:
        """Rows in `folder` for so many `images`. Tasks can then write a block each."""
        size = min(images, BLOCK_ROWS)
        ids, keys, fingerprints = (
            Array.planned(folder / name, [images], dtype, [size]).declare()
            for name, dtype in (("ids", object), ("keys", np.uint64), ("fingerprints", np.uint64))
        )
        return cls(folder, ids, keys, fingerprints, size)

    def __len__(self) -> int:
        return self.ids.shape[0]

    def __iter__(self) -> Iterator[str]:
        """Every id, with one block in memory at a time."""
        return (image for block in self.blocks for image in self.ids_at(block))

    @property
    def blocks(self) -> list[slice]:
        return list(spans(len(self), self.block_rows))

    def ids_at(self, rows: slice | np.ndarray) -> list[str]:
        return values_at(self.ids, rows).tolist()

    def texts(self, name: str, rows: np.ndarray) -> np.ndarray:
        """The ids, for `gather_texts`."""
        return values_at(self.ids, rows)

    def id_digests(self) -> np.ndarray:
        return np.concatenate([text_digests(self.ids_at(block)) for block in self.blocks])

    def keys_at(self, rows: slice | np.ndarray) -> np.ndarray:
        return values_at(self.keys, rows)

    def fingerprints_at(self, rows: slice | np.ndarray) -> np.ndarray:
        return values_at(self.fingerprints, rows)

    def tags_at(self, rows: slice | np.ndarray) -> TagLists:
        """The tags of a range of `rows`, or of those with these numbers, and no other tag."""
        numbers = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        return gather_tags(
            lambda b: load_tags(self._tags_folder(b.start)), len(self), numbers, self.block_rows
        )

    def skipped(self) -> dict[str, str]:
        return dict(zip(*(load(self.folder / "skipped" / name) for name in ("id", "reason")), strict=True))

    def write(self, block: slice, ids: Sequence[str], fingerprints: np.ndarray, tags: TagLists) -> TagFacts:
        """All of one `block` but its keys."""
        self.ids[block], self.fingerprints[block] = np.array(ids, object), fingerprints
        save_tags(self._tags_folder(block.start), tags)
        return TagFacts(tags.digest(), int(tags.tagged.sum()))

    def count_distinct_tags(self) -> int:
        seen = np.empty(0, np.uint64)
        for block in self.blocks:
            vocabulary = load(self._tags_folder(block.start) / "vocabulary").tolist()
            seen = np.sort(np.concatenate([seen, np.sort(text_digests(vocabulary))]), kind="stable")
            seen = np.append(seen[:1], seen[1:][seen[1:] != seen[:-1]])
        return len(seen)

    def _tags_folder(self, first: int) -> Folder:
        return self.folder / (f"tags-{first // self.block_rows}" if first else "tags")


def row_blocks(images: int) -> list[slice]:
    return list(spans(images, BLOCK_ROWS))


def gather_tags(read: Callable[[slice], TagLists], images: int, rows: np.ndarray, size: int = 0) -> TagLists:
    """The tags of these `rows` of so many `images`, which are `read` in blocks of this `size`."""
    order, parts, size = np.argsort(rows, kind="stable"), [], size or BLOCK_ROWS
    firsts = np.unique(rows // size) * size
    groups = np.split(rows[order], np.searchsorted(rows[order], firsts[1:]))
    for first, members in zip(firsts.tolist(), groups, strict=False):
        tags = read(slice(first, min(first + size, images)))
        is_all = np.array_equal(members - first, np.arange(len(tags)))
        parts.append(tags if is_all else tags.take(members - first))
    tags = TagLists.stack(parts) if len(parts) > 1 else parts[0] if parts else TagLists.empty(0)
    return tags if (np.diff(rows) >= 0).all() else tags.take(np.argsort(order))


def either_tags(is_first: np.ndarray, first: TagLists, second: TagLists) -> TagLists:
    """The rows of `first` where `is_first`, and those of `second` in the other places."""
    if is_first.all() or not is_first.any():
        return first if is_first.any() else second
    return TagLists.stack([first, second]).take(np.argsort(np.argsort(~is_first, kind="stable")))


def gather_texts(tables: Sequence[Any], name: str, rows: np.ndarray) -> np.ndarray:
    """The column `name` at these `rows` of the `tables`, numbered end to end. Row -1 is empty."""
    found, start = np.full(len(rows), "", object), 0
    for table in tables:
        inside = (rows >= start) & (rows < start + len(table))
        found[inside] = table.texts(name, rows[inside] - start)
        start += len(table)
    return found


class Finder:
    """Looks digests up among these `values`."""

    def __init__(self, values: Any) -> None:
        self._order = np.argsort(values := np.asarray(values, np.uint64), kind="stable")
        self._values = values[self._order]

    def rows(self, wanted: np.ndarray) -> np.ndarray:
        """The first row of each, or -1."""
        if not len(self._values):
            return np.full(len(wanted), -1)
        places = np.minimum(np.searchsorted(self._values, wanted), len(self._values) - 1)
        return np.where(self._values[places] == wanted, self._order[places], -1)


def values_at(array: Array, rows: slice | np.ndarray) -> np.ndarray:
    if isinstance(rows, slice):
        return array[rows]
    out, size = np.empty(len(rows), array.dtype), array.chunks[0]
    for chunk in np.unique(rows // size).tolist():
        inside = rows // size == chunk
        out[inside] = array[chunk * size : (chunk + 1) * size][rows[inside] % size]
    return out


def save_tags(folder: Folder, tags: TagLists) -> None:
    save(folder / "vocabulary", tags.vocabulary)
    save(folder / "indices", tags.incidence.indices)
    save(folder / "indptr", tags.incidence.indptr)
    if tags.captions:
        save(folder / "captions", tags.captions)
    else:  # an interrupted attempt may have had some
        (folder / "captions").remove()


def load_tags(folder: Folder) -> TagLists:
    vocabulary, indices, starts = (load(folder / name) for name in ("vocabulary", "indices", "indptr"))
    captions = load(folder / "captions").tolist() if "captions" in folder.names() else None
    return TagLists.from_indices(vocabulary.tolist(), indices, starts, captions)
