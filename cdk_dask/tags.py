"""Each image's tags, held as one sparse matrix over the distinct tags."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from xxhash import xxh3_128


@dataclass(frozen=True)
class TagLists:
    """`incidence[i, t]` is true when image `i` carries the tag `vocabulary[t]`."""

    vocabulary: Sequence[str]
    incidence: sparse.csr_array

    @classmethod
    def from_lists(cls, lists: Iterable[Iterable[str]]) -> TagLists:
        columns: dict[str, int] = {}
        indices: list[int] = []
        starts = [0]
        for tags in lists:
            indices.extend(sorted({columns.setdefault(tag, len(columns)) for tag in tags}))
            starts.append(len(indices))
        return cls.from_indices(list(columns), np.array(indices, np.int32), np.array(starts, np.int32))

    @classmethod
    def from_indices(cls, vocabulary: Sequence[str], indices: np.ndarray, starts: np.ndarray) -> TagLists:
        shape = (len(starts) - 1, len(vocabulary))
        return cls(vocabulary, sparse.csr_array((np.ones(len(indices), bool), indices, starts), shape=shape))

    @classmethod
    def empty(cls, images: int) -> TagLists:
        return cls([], sparse.csr_array((images, 0), dtype=bool))

    @classmethod
    def stack(cls, parts: Sequence[TagLists]) -> TagLists:
        """The parts' images, end to end."""
        vocabulary = list(dict.fromkeys(tag for part in parts for tag in part.vocabulary))
        columns = {tag: column for column, tag in enumerate(vocabulary)}
        return cls(vocabulary, sparse.vstack([part.over(columns) for part in parts], format="csr"))

    def over(self, columns: Mapping[str, int]) -> sparse.csr_array:
        """The incidence with another vocabulary's columns. Tags that it lacks are left out."""
        moved = np.array([columns.get(tag, -1) for tag in self.vocabulary], np.int32)[self.incidence.indices]
        starts = np.concatenate([[0], np.cumsum(moved >= 0)]).astype(np.int32)[self.incidence.indptr]
        parts = (np.ones(starts[-1], bool), moved[moved >= 0], starts)
        return sparse.csr_array(parts, shape=(len(self), len(columns))).sorted_indices()

    def digest(self) -> str:
        digest = xxh3_128(json.dumps(list(self.vocabulary)).encode())
        for part in (self.incidence.indices, self.incidence.indptr):
            digest.update(part.astype(np.int64))
        return digest.hexdigest()

    def __len__(self) -> int:
        return int(self.incidence.shape[0])

    @property
    def tagged(self) -> np.ndarray:
        """Which images have any tag."""
        return np.diff(self.incidence.indptr) > 0

    def take(self, rows: np.ndarray | slice) -> TagLists:
        """These images alone, with the vocabulary cut to the tags that they use."""
        chosen = self.incidence[rows]
        used, indices = np.unique(chosen.indices, return_inverse=True)
        return self.from_indices([self.vocabulary[t] for t in used], indices, chosen.indptr)

    def merged(self, owners: np.ndarray, images: int) -> TagLists:
        """Tags for so many `images`, where row `i` of these adds to image `owners[i]`, or to none if -1."""
        rows = np.flatnonzero(owners >= 0).astype(np.int32)
        places = (owners[rows].astype(np.int32), rows)
        adding = sparse.csr_array((np.ones(len(rows), bool), places), shape=(images, len(self)))
        return TagLists(self.vocabulary, (adding @ self.incidence).sorted_indices())

    def to_lists(self) -> list[list[str]]:
        tags = [self.vocabulary[t] for t in self.incidence.indices]
        starts = self.incidence.indptr
        return [tags[a:b] for a, b in zip(starts[:-1], starts[1:], strict=True)]
