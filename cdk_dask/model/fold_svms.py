"""Evidence from the pixels, and in runs 3 to 6 from the tag graph: SVMs, averaged over folds."""

from __future__ import annotations

import numpy as np

from cdk_dask.collection.views import CHUNK_COLUMNS, rows_of
from cdk_dask.model.evidence import Evidence, Observed
from cdk_dask.model.kernel_terms import ViewTerm
from cdk_dask.model.neighbours import borrow_keywords
from cdk_dask.model.svm_scores import ALL, Links, SvmScorer, scoring_memory
from cdk_dask.store.array_cache import ArrayCache


class FoldSvms(Evidence, frozen=True):
    """Gives the score "visual" and, with a context head, "context".

    A `compact` model keeps tables in place of support images. In runs 3 and 4 the context comes down to
    `keyword_weights`, and `landmarks` is their number if they only stood in for the whole collection.
    """

    terms: list[ViewTerm]
    compact: bool
    exponential: bool = False
    keyword_weights: bool = False
    landmarks: int | None = None

    @property
    def heads(self) -> int:
        return 1 + (self.keyword_weights or any(term.power for term in self.terms))

    def scores(self, arrays: ArrayCache, observed: Observed) -> dict[str, np.ndarray]:
        images, keywords, concepts = observed.images, observed.keywords, len(observed.concepts)
        if self.heads > 1 and observed.borrow_context and not observed.has_keywords.all():
            keywords = borrow_keywords(arrays, observed.views, images.read, keywords)
        linked = (np.diff(keywords.indptr) > 0) & (self.heads > 1)
        trained_on = observed.training_rows >= 0
        unchanged = observed.same_keywords & (linked == observed.has_keywords)
        visual, context = np.zeros((2, len(linked), concepts), np.float32)
        if len(rows := np.flatnonzero(~trained_on | (linked & ~unchanged))):
            read = images.read if len(rows) == len(linked) else rows_of(images.read, rows)
            scores = self.scorer(arrays, arrays, concepts).scores(read, Links(keywords[rows]), [ALL])
            visual[rows], context[rows] = scores[:, :concepts], scores[:, -concepts:]
        if trained_on.any():
            visual[trained_on] = self.held_out_visual(arrays, observed, np.flatnonzero(trained_on))
        if self.heads == 1:
            return {"visual": visual}
        if self.keyword_weights:
            context += keywords @ arrays.get("keyword_scores")
        context[unchanged] = arrays.array("held_out/context").take(observed.training_rows[unchanged], ALL)
        # Borrowed context is a guess: alone, it ranks worse than the pixels that it came from.
        guessed = np.where(linked[:, None], (visual + context) / 2, visual)
        return {"visual": visual, "context": np.where(observed.has_keywords[:, None], context, guessed)}

    def held_out_visual(self, arrays: ArrayCache, observed: Observed, rows: np.ndarray) -> np.ndarray:
        """The scores of these training images, each from the fold that never saw it."""
        return arrays.array("held_out/visual").take(observed.training_rows[rows], ALL)

    def scorer(self, shared: ArrayCache, sets: ArrayCache, concepts: int) -> SvmScorer:
        return SvmScorer(self.terms, concepts, self.compact, self.exponential, shared, sets)

    def memory(self, arrays: ArrayCache, rows: int, concepts: int) -> int:
        support = 0 if self.compact else arrays.array(f"support/{self.terms[0].name}").shape[0]
        by_keyword = 4 * arrays.array("keywords").shape[0] * (concepts + CHUNK_COLUMNS) * (self.heads > 1)
        return scoring_memory(rows, support, self.heads, self.heads * concepts) + by_keyword
