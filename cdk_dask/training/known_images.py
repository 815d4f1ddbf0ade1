"""A few images with true labels, which refine the cut-offs and nothing else."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from cdk_dask.collection.collection import Collection
from cdk_dask.collection.views import spans
from cdk_dask.learning.cutoffs import refine_cutoffs
from cdk_dask.model.concept_set import ConceptSet
from cdk_dask.model.model_manifest import SetEntry
from cdk_dask.readers.truth import truth_matrix
from cdk_dask.store import Folder


class KnownImages:
    def __init__(self, truth: Any, source: Collection, names: Sequence[str]) -> None:
        matrix, listed = truth_matrix(truth, source.ids, names)
        self._source, self._rows, self._truth = source, np.flatnonzero(listed), matrix[listed]

    def digest(self) -> str:
        return xxh3_128_hexdigest(self._rows.tobytes() + self._truth.tobytes())

    def refined_cutoffs(self, store: Folder, entry: SetEntry) -> list[tuple[float, float]]:
        trained = ConceptSet(store, entry, self._source.views, remember=False)
        scored = [
            trained.score(self._source.images(self._rows[span])) for span in spans(len(self._rows), 4096)
        ]
        scores = np.vstack([block.scores for block in scored])
        tagged = np.concatenate([block.has_context for block in scored])
        return refine_cutoffs(np.array(entry.cutoffs), scores, self._truth, tagged).tolist()
