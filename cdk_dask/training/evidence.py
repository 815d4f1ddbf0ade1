"""What every kind of evidence is told about some images, and what it must answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from scipy import sparse
from xxhash import xxh3_64_intdigest

from cdk_dask.collection.view_rows import Images
from cdk_dask.collection.views import View
from cdk_dask.matching import Concept, ConceptTree, Matcher
from cdk_dask.store.array_cache import ArrayCache


@dataclass(frozen=True)
class Observed:
    """A block of images, as the concepts of one training see them."""

    images: Images
    views: Sequence[View]
    concepts: Sequence[Concept]
    tree: ConceptTree
    matcher: Matcher
    keywords: sparse.csr_array  # images x the keywords that the training knew
    keyword_counts: np.ndarray  # of each image, known or not
    training_rows: np.ndarray  # an image's row among the held-out scores, or -1 if it has none
    same_keywords: np.ndarray  # whether it has such a row, and still the keywords that it had in training
    borrow_context: bool  # whether an image with no known keyword takes its neighbours'

    @property
    def has_keywords(self) -> np.ndarray:
        return np.diff(self.keywords.indptr) > 0


class Evidence(Struct, frozen=True, tag=True, tag_field="kind"):
    """One source of scores. Its fields are its entry in the model's manifest."""

    def scores(self, arrays: ArrayCache, observed: Observed) -> dict[str, np.ndarray]:
        """Images x concepts arrays, by name. `arrays` are what its training stored."""
        raise NotImplementedError

    def memory(self, arrays: ArrayCache, rows: int, concepts: int) -> int:
        """The bytes that it needs to score this many images."""
        raise NotImplementedError


def keyword_keys(keywords: sparse.csr_array) -> np.ndarray:
    """One number for each image's set of keywords."""
    columns, starts = keywords.indices.astype("<i4"), keywords.indptr.tolist()
    sets = (columns[a:b] for a, b in zip(starts[:-1], starts[1:], strict=True))
    return np.fromiter(map(xxh3_64_intdigest, sets), np.uint64, len(starts) - 1)
