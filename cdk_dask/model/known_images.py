"""The true labels of a few images, which refine the cut-offs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from cdk_dask.collection.collection import Collection
from cdk_dask.collection.truth_blocks import open_truth
from cdk_dask.collection.views import spans
from cdk_dask.model.concept_set import ConceptSet, Scored
from cdk_dask.model.model_manifest import SetEntry
from cdk_dask.recipe.cutoffs import refine_cutoffs
from cdk_dask.store import Folder


class KnownImages:
    def __init__(self, truth: Any, source: Collection, names: Sequence[str]) -> None:
        rows, found = [], []
        with open_truth(truth, source.rows.ids_at, len(source)) as table:
            table.fit.check()
            for block, true, listed in table.about(names).blocks():
                rows.append(block.start + np.flatnonzero(listed))
                found.append(true[listed])
        self._source, self._rows, self._truth = source, np.concatenate(rows), np.vstack(found)

    def digest(self) -> str:
        return xxh3_128_hexdigest(self._rows.tobytes() + self._truth.tobytes())

    def refined_cutoffs(self, store: Folder, entry: SetEntry) -> list[tuple[float, float]]:
        scored = _held_out(store, entry, self._source, self._rows)
        scores = np.vstack([block.scores for block in scored])
        tagged = np.concatenate([block.has_context for block in scored])
        return refine_cutoffs(np.array(entry.cutoffs), scores, self._truth, tagged).tolist()


def _held_out(store: Folder, entry: SetEntry, source: Collection, rows: np.ndarray) -> list[Scored]:
    trained = ConceptSet(store, entry, source.views, remember=False)
    return [trained.score(source.images(rows[span])) for span in spans(len(rows), 4096)]
