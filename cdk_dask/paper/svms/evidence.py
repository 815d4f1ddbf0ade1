"""Evidence from the pixels, and in runs 3 to 6 from a graph: SVMs, averaged over folds."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.collection.views import CHUNK_COLUMNS, rows_of
from cdk_dask.paper.graphs import load_graphs
from cdk_dask.paper.neighbours import borrow_keywords
from cdk_dask.paper.svms.kernel_terms import ViewTerm
from cdk_dask.paper.svms.scores import ALL, Links, SvmScorer, scoring_memory
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.evidence import Evidence, Observed


class FoldSvms(Evidence, frozen=True):
    """Gives the score "visual" and, with a context head, "context" and which images `has_context`.

    A `compact` model keeps tables in place of support images. In runs 3 and 4 the context comes down to
    `keyword_weights`, and `landmarks` is their number if they only stood in for the whole collection.
    """

    terms: list[ViewTerm]
    compact: bool
    exponential: bool = False
    keyword_weights: bool = False
    landmarks: int | None = None
    graphs: tuple[str, ...] = ("tags",)  # their kinds
    borrowed_share: float = 0.5  # the context head's, in the score of an image that borrows its context

    @property
    def heads(self) -> int:
        return 1 + (self.keyword_weights or any(term.power for term in self.terms))

    def scores(self, arrays: ArrayCache, observed: Observed) -> dict[str, np.ndarray]:
        images, hubs, concepts = observed.images, self._hubs(arrays, observed), len(observed.concepts)
        has_context = np.diff(hubs.indptr) > 0
        if self.heads > 1 and observed.borrow_context and not has_context.all():
            hubs = borrow_keywords(arrays, observed.views, images.read, hubs)
        linked = (np.diff(hubs.indptr) > 0) & (self.heads > 1)
        trained_on = observed.training_rows >= 0
        unchanged = observed.same_keywords & (linked == has_context)
        visual, context = np.zeros((2, len(linked), concepts), np.float32)
        if len(rows := np.flatnonzero(~trained_on | (linked & ~unchanged))):
            read = images.read if len(rows) == len(linked) else rows_of(images.read, rows)
            scores = self.scorer(arrays, arrays, concepts).scores(read, Links(hubs[rows]), [ALL])
            visual[rows], context[rows] = scores[:, :concepts], scores[:, -concepts:]
        if trained_on.any():
            visual[trained_on] = self.held_out_visual(arrays, observed, np.flatnonzero(trained_on))
        if self.heads == 1:
            return {"visual": visual}
        if self.keyword_weights:
            context += hubs @ arrays.get("keyword_scores")
        context[unchanged] = arrays.array("held_out/context").take(observed.training_rows[unchanged], ALL)
        # Borrowed context is a guess: alone, it ranks worse than the pixels that it came from.
        guessed = np.where(linked[:, None], visual + self.borrowed_share * (context - visual), visual)
        context = np.where(has_context[:, None], context, guessed)
        return {"visual": visual, "context": context, "has_context": has_context}

    def _hubs(self, arrays: ArrayCache, observed: Observed) -> sparse.csr_array:
        """The images' known keywords, and then their links to the other graphs' hubs."""
        if self.graphs == ("tags",):
            return observed.keywords
        graphs = arrays.derived("graphs", lambda: load_graphs(arrays.folder, self.graphs))
        others = sparse.hstack(
            [graph.links(observed.images, observed.views) for graph in graphs], format="csr"
        )
        return sparse.hstack([observed.keywords, others[:, arrays.get("graphs/hubs")]], format="csr")

    def held_out_visual(self, arrays: ArrayCache, observed: Observed, rows: np.ndarray) -> np.ndarray:
        """The scores of these training images, each from the fold that never saw it."""
        return arrays.array("held_out/visual").take(observed.training_rows[rows], ALL)

    def scorer(self, shared: ArrayCache, sets: ArrayCache, concepts: int, mix: Any = None) -> SvmScorer:
        """Only a sweep has a `mix` of its own."""
        mix = mix or np.tri(self.heads).tolist()
        return SvmScorer(self.terms, mix, concepts, self.compact, self.exponential, shared, sets)

    def memory(self, arrays: ArrayCache, rows: int, concepts: int) -> int:
        support = 0 if self.compact else arrays.array(f"support/{self.terms[0].name}").shape[0]
        hubs = arrays.get("references/keywords/shape")[1] if self.heads > 1 else 0
        by_hub = 4 * int(hubs) * (concepts + CHUNK_COLUMNS)
        return scoring_memory(rows, support, self.heads, self.heads * concepts) + by_hub
