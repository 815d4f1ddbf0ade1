"""Each image's tags, held as one sparse matrix over the distinct tags, and its captions beside them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from xxhash import xxh3_128


@dataclass(frozen=True)
class TagLists:
    """`incidence[i, t]` is true when image `i` carries the tag `vocabulary[t]`.

    `captions[i]` is the image's free text, a caption a line. It is None if no image was given any.
    """

    vocabulary: Sequence[str]
    incidence: sparse.csr_array
    captions: Sequence[str] | None = None

    @classmethod
    def from_lists(cls, lists: Iterable[Iterable[str]], captions: Sequence[str] | None = None) -> TagLists:
        """`lists` holds each image's tags, and `captions` its text."""
        columns: dict[str, int] = {}
        indices: list[int] = []
        starts = [0]
        for tags in lists:
            indices.extend(sorted({columns.setdefault(tag, len(columns)) for tag in tags}))
            starts.append(len(indices))
        return cls.from_indices(
            list(columns), np.array(indices, np.int32), np.array(starts, np.int32), captions
        )

    @classmethod
    def from_indices(
        cls,
        vocabulary: Sequence[str],
        indices: np.ndarray,
        starts: np.ndarray,
        captions: Sequence[str] | None = None,
    ) -> TagLists:
        """Image `i` has the `vocabulary` at `indices[starts[i] : starts[i + 1]]`, and `captions[i]`."""
        shape = (len(starts) - 1, len(vocabulary))
        incidence = sparse.csr_array((np.ones(len(indices), bool), indices, starts), shape=shape)
        return cls(vocabulary, incidence, list(captions) if captions is not None and any(captions) else None)

    @classmethod
    def empty(cls, images: int) -> TagLists:
        return cls([], sparse.csr_array((images, 0), dtype=bool))

    @classmethod
    def stack(cls, parts: Sequence[TagLists]) -> TagLists:
        """The parts' images, end to end."""
        vocabulary = list(dict.fromkeys(tag for part in parts for tag in part.vocabulary))
        columns = {tag: column for column, tag in enumerate(vocabulary)}
        captions = None
        if any(part.captions for part in parts):
            captions = [text for part in parts for text in part.captions or [""] * len(part)]
        return cls(vocabulary, sparse.vstack([part.over(columns) for part in parts], format="csr"), captions)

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
        if self.captions:
            digest.update(json.dumps(list(self.captions)).encode())
        return digest.hexdigest()

    def __len__(self) -> int:
        return int(self.incidence.shape[0])

    @property
    def tagged(self) -> np.ndarray:
        """Which images have any tag or caption."""
        has_tags = np.diff(self.incidence.indptr) > 0
        return has_tags | np.fromiter(map(bool, self.captions), bool) if self.captions else has_tags

    def take(self, rows: np.ndarray | slice) -> TagLists:
        """These images alone, with the vocabulary cut to the tags that they use."""
        chosen = self.incidence[rows]
        used, indices = np.unique(chosen.indices, return_inverse=True)
        captions = self.captions and [self.captions[row] for row in np.arange(len(self))[rows].tolist()]
        return self.from_indices([self.vocabulary[t] for t in used], indices, chosen.indptr, captions)

    def merged(self, owners: np.ndarray, images: int) -> TagLists:
        """Tags for so many `images`, where row `i` of these adds to image `owners[i]`."""
        places = (owners.astype(np.int32), np.arange(len(self), dtype=np.int32))
        adding = sparse.csr_array((np.ones(len(self), bool), places), shape=(images, len(self)))
        captions = None
        if self.captions:
            captions = [""] * images
            for owner, text in zip(owners.tolist(), self.captions, strict=True):
                if captions[owner]:
                    text = "\n".join(dict.fromkeys(f"{captions[owner]}\n{text}".strip("\n").split("\n")))
                captions[owner] = text
        return TagLists(self.vocabulary, (adding @ self.incidence).sorted_indices(), captions)

    def plus(self, other: TagLists) -> TagLists:
        """The same images, with the tags and captions of `other` too."""
        return self.stack([self, other]).merged(np.tile(np.arange(len(self)), 2), len(self))

    def flattened(self) -> TagLists:
        """With each caption as one more tag, for work that treats all of an image's text alike."""
        if not self.captions:
            return self
        lines = self.from_lists(filter(None, text.split("\n")) for text in self.captions)
        return TagLists(self.vocabulary, self.incidence).plus(lines)

    def to_lists(self) -> list[list[str]]:
        """Each image's tags, then its captions."""
        flat = self.flattened()
        tags = [flat.vocabulary[t] for t in flat.incidence.indices]
        starts = flat.incidence.indptr
        return [tags[a:b] for a, b in zip(starts[:-1], starts[1:], strict=True)]
