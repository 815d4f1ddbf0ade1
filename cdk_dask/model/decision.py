"""From scores to assigned concepts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cdk_dask.annotations import Annotations
from cdk_dask.collection.view_rows import Images
from cdk_dask.errors import InputError
from cdk_dask.matching import ConceptTree
from cdk_dask.model.concept_set import Scored
from cdk_dask.model.model import Model
from cdk_dask.settings import check_threshold


@dataclass(frozen=True)
class Decision:
    """With both `top` and `threshold`, a concept must pass both."""

    top: int | None = None
    threshold: float | None = None
    untagged: str = "visual"
    held_out: bool = True

    def __post_init__(self) -> None:
        check_threshold(self.threshold)
        if self.top is not None and self.top < 1:
            raise InputError(f"top must be 1 or more, not {self.top}")
        if self.untagged not in ("visual", "neighbours"):
            raise InputError(f"untagged must be 'visual' or 'neighbours', not {self.untagged!r}")

    def annotate(self, model: Model, ids: Sequence[str], images: Images) -> Annotations:
        scored = model.score(images, self.untagged == "neighbours", self.held_out)
        assigned = self.assign(model, scored)
        return Annotations(ids, model.concepts, scored.scores, assigned, int((~scored.has_context).sum()))

    def assign(self, model: Model, scored: Scored) -> np.ndarray:
        return self.among(scored.scores, scored.cutoffs, model.learned, model.tree)

    def among(
        self, scores: np.ndarray, cutoffs: np.ndarray, learned: np.ndarray, tree: ConceptTree
    ) -> np.ndarray:
        """The decisions for the concepts in a `tree`."""
        assigned = np.tile(learned, (len(scores), 1))
        if self.top is None or self.threshold is not None:
            assigned &= scores >= (cutoffs if self.threshold is None else self.threshold)
        assigned = tree.decided(assigned, scores)
        if self.top is not None:
            # A parent scores at least as well as its child, and wins a tie, so no child is left without it.
            depths = np.broadcast_to(tree.depths, scores.shape)
            ranked = np.lexsort((depths, np.where(assigned, -scores, np.inf)))
            np.put_along_axis(assigned, ranked[:, self.top :], False, axis=1)
        return assigned
