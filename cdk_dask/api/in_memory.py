"""A model that is trained from arrays and then lives in memory, with no store to look after."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.api.ingest import ingest
from cdk_dask.api.train import train
from cdk_dask.cluster.inline import in_task
from cdk_dask.collection.view_rows import Images
from cdk_dask.collection.views import View, spans
from cdk_dask.model.concept_set import ConceptSet
from cdk_dask.model.model_manifest import SetEntry
from cdk_dask.store import Folder
from cdk_dask.tags import TagLists

_FEW_LABELS = 5000  # images x concepts: up to these, training takes less time than starting a cluster
_SCORED_ROWS = 1024
# Of two threads, the second would borrow the first one's local cluster, and lose it when that one finished.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True, repr=False)
class _Files(Folder):
    """A store's files, by their paths inside it."""

    contents: dict[str, bytes | None] = field(default_factory=dict, compare=False)

    def __truediv__(self, name: str) -> _Files:
        return replace(self, inside=super().__truediv__(name).inside)

    def read_many(self, names: list[str]) -> list[bytes | None]:
        return [self.contents.get((self / name).inside) for name in names]


@dataclass(frozen=True, repr=False)
class PackedModel:
    files: _Files
    entry: SetEntry
    views: list[View]

    @classmethod
    def train(
        cls, features: Sequence[Any], tags: TagLists, labels: sparse.csr_array, scratch: str, **settings: Any
    ) -> PackedModel:
        """`labels` is images x concepts. The stores are built below `scratch`, and removed."""
        place = Folder.at(scratch) / f"cdk-dask-{uuid.uuid4().hex}"
        names = [f"label{column}" for column in range(labels.shape[1])]
        if settings.pop("fit_cutoffs"):
            settings["truth"] = TagLists(names, labels)
        # A task that waited for other tasks could wait for ever.
        inline = labels.shape[0] * labels.shape[1] <= _FEW_LABELS or in_task()
        try:
            views = {f"view{number}": rows for number, rows in enumerate(features)}
            source = ingest(str(place / "collection"), views, tags=tags)
            with nullcontext() if inline else _ONE_AT_A_TIME:
                model: Any = train(
                    source, names, str(place / "model"), labels=labels, inline=inline, **settings
                )
            paths = list(model.store.files())
            files = _Files("memory://model", "", dict(zip(paths, model.store.read_many(paths), strict=True)))
        finally:
            place.remove()
        return cls(files, model.manifest.sets[0], model.views)

    def score(self, features: Sequence[Any], tags: TagLists) -> tuple[np.ndarray, np.ndarray]:
        """The scores and their cut-offs, images x concepts, taking every image for a new one."""
        trained = ConceptSet(self.files, self.entry, self.views, remember=len(tags) > _SCORED_ROWS)
        scores, cutoffs = np.empty((2, len(tags), len(trained.names)), np.float32)
        for rows in spans(len(tags), _SCORED_ROWS):
            scored = trained.score(
                self._images([view[rows] for view in features], tags.take(rows)), held_out=False
            )
            scores[rows], cutoffs[rows] = scored.scores, scored.cutoffs
        return scores, cutoffs

    def _images(self, features: Sequence[Any], tags: TagLists) -> Images:
        raw = [np.ascontiguousarray(rows.toarray() if sparse.issparse(rows) else rows) for rows in features]
        # A scaler that was fitted on the training images can take a new one just below zero.
        histograms = [
            v.encode(r if v.signed else r.clip(0), "X") for v, r in zip(self.views, raw, strict=True)
        ]
        return Images.held(self.views, histograms, raw, tags, np.zeros(len(tags), np.uint64))
