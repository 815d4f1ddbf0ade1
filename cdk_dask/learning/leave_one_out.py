"""Stand-ins for held-out scores when a single fold has seen every image."""

from __future__ import annotations

import numpy as np
from scipy import linalg

BLOCK = 1000
JITTER = 0.01


def own_influence(kernel: np.ndarray, duals: np.ndarray) -> np.ndarray:
    """What to subtract from each training image's SVM score to estimate its score had it been left out.

    This is the span rule (Vapnik and Chapelle, 2000): the image's signed dual times its squared distance
    from the other support vectors' span. Many support vectors are taken in interleaved blocks.
    """
    influence = np.zeros(len(duals))
    support = np.flatnonzero(duals)
    blocks = -(-len(support) // BLOCK)
    for start in range(blocks):
        rows = support[start::blocks]
        # The constant stands for the intercept. The kernel's centred variance is 1.
        gram = kernel[np.ix_(rows, rows)].astype(float) + 1 + JITTER * np.eye(len(rows))
        influence[rows] = duals[rows] / linalg.inv(gram).diagonal()
    return influence
