"""Which images an audit shows, and which concepts it asks about in each.

Recall depends on the true concepts that nobody noticed, which are a tiny share of all pairs. So one question
covers many pairs: a random image, with all its likely concepts and a random few of the rest.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

LIKELY, UNLIKELY = 12, 8  # concepts shown with an image
_BARE_EVERY = 3


@dataclass(frozen=True)
class Checklist:
    """One image's question. Each concept that is shown stands for `weights` of the image's concepts.

    The image was drawn from the group `stratum`, which holds `share` of the collection.
    """

    row: int
    stratum: str
    share: float
    columns: np.ndarray
    weights: np.ndarray


class AuditSample:
    """A seeded, random order of the images. All three arrays are images x concepts.

    Images with no concept, assigned or tagged, say nothing about precision. Where they are more than a third
    of the collection they are a stratum of their own, "bare", and give only every third question.
    """

    def __init__(self, scores: np.ndarray, assigned: np.ndarray, tagged: np.ndarray, seed: int) -> None:
        self._scores, self._assigned, self._tagged, self._seed = scores, assigned, tagged, seed
        order = np.random.default_rng(seed).permutation(len(scores))
        bare = ~np.asarray((assigned | tagged).any(axis=1))[order]
        self._is_split = bare.mean() > 1 / _BARE_EVERY
        if self._is_split:
            turns = np.where(bare, np.cumsum(bare) * (_BARE_EVERY - 1), np.cumsum(~bare) + 0.5)
            sequence = np.argsort(turns, kind="stable")
            order, bare = order[sequence], bare[sequence]
        self.order, self._bare = order, bare

    def checklist(self, place: int) -> Checklist:
        """The question about the image at this place in `order`."""
        row, bare = int(self.order[place]), self._bare[place]
        claimed = self._assigned[row] | self._tagged[row]
        ranked = np.lexsort((-self._scores[row], ~claimed))
        likely, rest = np.split(ranked, [max(LIKELY, int(claimed.sum()))])
        drawn = np.random.default_rng([self._seed, row]).permutation(rest)[:UNLIKELY]
        weights = np.r_[np.ones(len(likely)), np.full(len(drawn), len(rest) / max(len(drawn), 1))]
        stratum = ("bare" if bare else "annotated") if self._is_split else "all"
        share = float((self._bare == bare).mean()) if self._is_split else 1.0
        return Checklist(row, stratum, share, np.r_[likely, drawn], weights)
