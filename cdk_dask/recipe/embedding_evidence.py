"""Evidence from embeddings: what the tags taught, and what an image-text model reads in a concept's words."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from cdk_dask.collection.views import View, spans
from cdk_dask.recipe.landmark_ridge import LandmarkMap
from cdk_dask.recipe.text_score import text_scores
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.evidence import Evidence, Observed

BAND = 2048  # the images whose kernel is held at a time


class EmbeddingRidge(Evidence, frozen=True):
    """Gives the score "embedding": kernel ridge regression on the signed views, averaged over folds."""

    def scores(self, arrays: ArrayCache, observed: Observed) -> dict[str, np.ndarray]:
        trained_on = observed.training_rows >= 0
        scores = np.empty((len(trained_on), len(observed.concepts)), np.float32)
        scores[trained_on] = arrays.array("held_out/embedding").take(
            observed.training_rows[trained_on], slice(None)
        )
        if len(new := np.flatnonzero(~trained_on)):
            vectors, mapping = embeddings(observed.views, observed.images.vectors), landmark_map(arrays)
            coefficients = arrays.get("ridge/coefficients")
            for band in spans(len(new), BAND):
                scores[new[band]] = mapping.kernel(vectors[new[band]]) @ coefficients
        return {"embedding": scores}

    def memory(self, arrays: ArrayCache, rows: int, concepts: int) -> int:
        landmarks, columns = arrays.array("ridge/landmarks").shape
        return kernel_memory(min(rows, BAND), landmarks, columns) + 8 * rows * (columns + concepts)


class TextScores(Evidence, frozen=True):
    """Gives the score "text", from the embeddings in view number `view`."""

    view: int

    def scores(self, arrays: ArrayCache, observed: Observed) -> dict[str, np.ndarray]:
        return {"text": text_scores(observed.images.vectors(self.view), arrays.get("text_directions"))}

    def memory(self, arrays: ArrayCache, rows: int, concepts: int) -> int:
        return 12 * rows * sum(arrays.array("text_directions").shape)


def embeddings(views: Sequence[View], vectors: Callable[[int], np.ndarray]) -> np.ndarray:
    """The signed `views` side by side, as unit rows. `vectors` gives a view's own, by its number."""
    parts = [vectors(number) for number, view in enumerate(views) if view.signed]
    return parts[0] if len(parts) == 1 else np.hstack(parts) / len(parts) ** 0.5


def landmark_map(arrays: ArrayCache) -> LandmarkMap:
    """The map that training stored in these `arrays`."""
    return LandmarkMap(*(arrays.get(f"ridge/{name}") for name in LandmarkMap._fields))


def kernel_memory(rows: int, landmarks: int, columns: int) -> int:
    """The bytes for the kernel between this many `rows` and `landmarks`, of so many `columns`."""
    return 4 * rows * landmarks + 16 * (rows + landmarks) * columns
