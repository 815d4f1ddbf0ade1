"""Evidence from an image's other keywords: those that do not name the concept."""

from __future__ import annotations

import numpy as np

from cdk_dask.recipe.keyword_model import keyword_scores
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.evidence import Evidence, Observed


class KeywordModels(Evidence, frozen=True):
    """Gives the score "keywords"."""

    def scores(self, arrays: ArrayCache, observed: Observed) -> dict[str, np.ndarray]:
        weights, naming = arrays.get("keyword_scores"), arrays.sparse("naming")
        scores = keyword_scores(observed.keywords, arrays.get("rarity"), weights, naming).astype(np.float32)
        same = observed.same_keywords
        scores[same] = arrays.array("held_out/context").take(observed.training_rows[same], slice(None))
        return {"keywords": scores}

    def memory(self, arrays: ArrayCache, rows: int, concepts: int) -> int:
        return 4 * concepts * (arrays.array("keywords").shape[0] + 6 * rows)
