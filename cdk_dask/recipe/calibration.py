"""From a concept's scores and its tag match to the probability that it is there."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

# The odds that a concept is tagged grow as this power of the image's number of keywords.
EFFORT = 0.5


class Signals(NamedTuple):
    """What is known of some images. `counts` is each one's number of keywords.

    The `scores` and the tag `match` are images x concepts. The scores are those that there are of "visual"
    (from histograms), "embedding", "text" and "keywords".
    """

    scores: dict[str, np.ndarray]
    match: np.ndarray
    counts: np.ndarray

    def take(self, rows: np.ndarray) -> Signals:
        return Signals(
            {name: s[rows] for name, s in self.scores.items()}, self.match[rows], self.counts[rows]
        )

    def without_tags(self) -> Signals:
        return Signals(self.scores, np.zeros_like(self.match), np.zeros_like(self.counts))


class Calibration(NamedTuple):
    """The last axis of each array is the concepts. A pair of rows is for untagged, then for tagged images."""

    base: np.ndarray  # a pair: the log odds where every score is at its centre
    centres: dict[str, np.ndarray]
    slopes: dict[str, np.ndarray]  # pairs
    rate: np.ndarray  # the log odds that an image with one keyword is tagged with the concept, if it is there
    bonus: np.ndarray  # what a tag match adds

    def parts(self, signals: Signals) -> dict[str, np.ndarray]:
        """Images x concepts terms whose sum is the log odds: "baseline", each score's, and "tag match"."""
        tagged = (signals.counts > 0).astype(int)
        left_out = tagged[:, None] * log_expit(-self.rate - effort(signals.counts)[:, None])
        terms = {n: s[tagged] * (signals.scores[n] - self.centres[n]) for n, s in self.slopes.items()}
        return {
            "baseline": self.base[tagged],
            **terms,
            "tag match": np.where(signals.match, self.bonus, left_out),
        }

    def towards(self, other: Calibration, share: np.ndarray) -> Calibration:
        """Each concept, moved by its `share` of the way to an `other` calibration with the same centres."""

        def moved(start: np.ndarray, end: np.ndarray) -> np.ndarray:
            return start + share * (end - start)

        slopes = {name: moved(pair, other.slopes[name]) for name, pair in self.slopes.items()}
        rate, bonus = moved(self.rate, other.rate), moved(self.bonus, other.bonus)
        return Calibration(moved(self.base, other.base), self.centres, slopes, rate, bonus)


def probabilities(parts: Iterable[np.ndarray]) -> np.ndarray:
    """From `parts` of the log odds. High odds are drawn in, in order, so that they do not all round to 1."""
    odds = sum(parts)
    return expit(np.minimum(odds, 4 * np.arcsinh(np.maximum(odds, 0) / 4)))


def effort(counts: np.ndarray) -> np.ndarray:
    """What these `counts` of keywords add to the log odds that a concept is tagged."""
    return EFFORT * np.log(np.maximum(counts, 1))
