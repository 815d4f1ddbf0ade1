"""Labels completed from context: an image whose other keywords suggest a concept is partly a positive."""

from __future__ import annotations

import numpy as np

COMPLETION = 0.7  # the spread of what is added, as a share of the labels' own


def completed(labels: np.ndarray, keyword: np.ndarray) -> np.ndarray:
    """One concept's graded labels, from the 0/1 labels and keyword scores of a fold's images."""
    spread = keyword.std()
    if spread < 1e-6:
        return labels.astype(np.float32)
    return labels + COMPLETION * labels.std() / spread * (keyword - keyword.mean())
