"""Images that lack a concept's tag but probably show it, which the visual SVM must not learn as negatives."""

from __future__ import annotations

import numpy as np

# Taggers name a third of what is there, or so. Where this share of images has the tag, about half show it.
TAGGED_SHARE = 0.15


def likely_missing(keyword: np.ndarray, labels: np.ndarray, tagged: np.ndarray) -> np.ndarray:
    """Which negatives have a held-out `keyword` score in the top range where the concept's tag is common.

    The range ends where tagged images become rarer than `TAGGED_SHARE`, or than twice their overall share:
    keywords that tell nothing, even of a frequent concept, put next to no image in doubt.
    """
    rows = np.flatnonzero(tagged)
    levels, level = np.unique(-keyword[rows], return_inverse=True)
    share = max(TAGGED_SHARE, 2 * labels[rows].mean())
    surplus = np.bincount(level, labels[rows] - share, len(levels)).cumsum()
    missing = np.zeros(len(labels), bool)
    if surplus.max() > 0:
        missing[rows] = (level <= surplus.argmax()) & ~labels[rows]
    return missing
