"""Training labels and the tag graph, from a collection's tags and a user's corrections."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.collection.collection import Collection
from cdk_dask.errors import InputError
from cdk_dask.kernels.context import linking_keywords
from cdk_dask.matching import Concept, Matcher, keywords
from cdk_dask.readers.corrections import read_corrections
from cdk_dask.settings import Settings
from cdk_dask.store import fingerprint
from cdk_dask.tags import TagLists

log = logging.getLogger("cdk_dask")
_LINK_BYTES = 10**9  # what the keywords x bins tables of runs 5 and 6 may take by default


@dataclass(frozen=True)
class Labelling:
    """`labels` and `corrected` (+1, -1) are images x concepts. `graph` has only the keywords that are used.

    `counts` is each image's number of keywords: at least 1 if the image is learned from, else 0.
    `given` labels came from the caller and not from the tags, so none is taken to be missing.
    """

    matcher: Matcher
    labels: sparse.csr_array
    corrected: sparse.csr_array
    graph: TagLists
    counts: np.ndarray
    given: bool

    @property
    def positives(self) -> np.ndarray:
        return np.bincount(self.labels.indices, minlength=self.labels.shape[1])

    def digest(self) -> str:
        cells = [part.tolist() for part in sparse.find(self.corrected)]
        given = self.given and TagLists(self.matcher.names, self.labels).digest()
        return fingerprint(self.matcher.to_json(), cells, self.graph.digest(), given)


def label(
    source: Collection, concepts: Sequence[Concept], settings: Settings, corrections: Any, given: Any = None
) -> Labelling:
    tags = source.tags
    if given is None:
        matcher, known = Matcher.from_concepts(concepts), tags.tagged
        labels = matcher.match(tags)
    else:
        matcher = Matcher.from_json({"name": c.name, "forms": [], "excluded": []} for c in concepts)
        labels, known = _checked(given, (len(source), len(concepts))), np.ones(len(source), bool)
    if known.sum() < 2:
        raise InputError(
            f"{source.store} has {known.sum()} tagged images, and training learns from tags; "
            "give it some with `ingest --tags FILE --replace-tags`"
        )
    corrected = sparse.csr_array(labels.shape, dtype=np.int8)
    if corrections is not None:
        corrected = read_corrections(corrections, source.ids, matcher.names)
        labels = sparse.csr_array(labels.astype(np.int8) + 2 * corrected > 0)
        log.info("%s corrections applied", f"{corrected.nnz:,}")
    words = keywords(tags)
    kept = _used_keywords(words, settings, sum(view.width for view in source.views))
    graph = TagLists([words.vocabulary[k] for k in kept], words.incidence[:, kept].sorted_indices())
    counts = np.maximum(np.diff(words.incidence.indptr), known)
    return Labelling(matcher, labels, corrected, graph, counts, given is not None)


def _checked(given: Any, shape: tuple[int, int]) -> sparse.csr_array:
    labels = sparse.csr_array(given)
    if labels.shape != shape or not np.isin(labels.data, (0, 1)).all():
        raise InputError(f"labels must be 0 or 1, for {shape[0]:,} images x {shape[1]:,} concepts")
    return (labels > 0).sorted_indices()


def _used_keywords(words: TagLists, settings: Settings, width: int) -> np.ndarray:
    if settings.run is None:
        return np.flatnonzero(np.bincount(words.incidence.indices, minlength=1) > 1)
    if settings.context is None:
        return np.empty(0, int)
    most = settings.max_keywords
    if most is None and settings.context == "views":
        most = max(1000, _LINK_BYTES // (4 * width * settings.iterations))
    if most is not None and most < len(words.vocabulary):
        log.info(
            "The context uses the %s commonest of %s keywords; --max-keywords sets how many",
            f"{most:,}",
            f"{len(words.vocabulary):,}",
        )
    return linking_keywords(words.incidence, most)
