"""From a concept's scores and its tag match to the probability that it is there."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import Struct
from scipy.special import expit, log_expit, logit

from cdk_dask.training.combination import Combined
from cdk_dask.training.evidence import Observed

EFFORT = 0.5  # the odds that a concept is tagged grow as this power of the image's number of keywords
PLAIN_TAGGED = 1.5  # the log odds of a concept that a plain picture's tags name
PLAIN_PENALTY = 6.0  # what any other concept of a plain picture loses
_TINY = 1e-12


class Signals(NamedTuple):
    """What is known of some images. `counts` is each one's number of keywords.

    The `scores` and the tag `match` are images x concepts. The scores are those that there are of "visual"
    (from histograms), "embedding", "text" and "keywords".
    """

    scores: dict[str, np.ndarray]
    match: np.ndarray
    counts: np.ndarray

    def take(self, rows: np.ndarray) -> Signals:
        return Signals({n: s[rows] for n, s in self.scores.items()}, self.match[rows], self.counts[rows])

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
        counts, of_image = np.unique(signals.counts, return_inverse=True)  # few, and the logarithm is slow
        by_match = ((counts > 0)[:, None] * log_expit(-self.rate - effort(counts)[:, None]))[of_image]
        np.copyto(by_match, self.bonus, where=signals.match.astype(bool, copy=False))
        terms = {name: pair[tagged] for name, pair in self.slopes.items()}
        for name, term in terms.items():
            term *= signals.scores[name] - self.centres[name]
        return {"baseline": self.base[tagged], **terms, "tag match": by_match}

    def towards(self, other: Calibration, share: np.ndarray) -> Calibration:
        """Each concept, moved by its `share` of the way to an `other` calibration with the same centres."""

        def moved(start: np.ndarray, end: np.ndarray) -> np.ndarray:
            return start + share * (end - start)

        slopes = {name: moved(pair, other.slopes[name]) for name, pair in self.slopes.items()}
        rate, bonus = moved(self.rate, other.rate), moved(self.bonus, other.bonus)
        return Calibration(moved(self.base, other.base), self.centres, slopes, rate, bonus)


class Probability(Struct, frozen=True, tag=True, tag_field="kind"):
    """The evidence's scores and the tag match, through the `Calibration` that has these fields."""

    CERTAIN: ClassVar = (0.0, 1.0)

    base: list[list[float]]
    centres: dict[str, list[float]]
    slopes: dict[str, list[list[float]]]
    rate: list[float]
    bonus: list[float]
    nones: list[float] = []  # for each @one-of group, the log odds that an image has none of it
    text_off: list[int] = []  # the concepts whose tags disagree with the text model

    def combine(self, found: dict[str, np.ndarray], observed: Observed) -> Combined:
        match = observed.matcher.match(observed.images.tags).toarray()
        tagged = observed.has_keywords | match.any(axis=1)
        centres, slopes = ({n: np.array(v) for n, v in each.items()} for each in (self.centres, self.slopes))
        calibration = Calibration(np.array(self.base), centres, slopes, *np.array([self.rate, self.bonus]))
        terms = calibration.parts(Signals(found, match, np.maximum(observed.keyword_counts, 1) * tagged))
        none = np.zeros(match.shape)
        seen = [terms[name] for name in ("visual", "embedding") if name in terms] or [none]
        visual = sum(seen[1:], seen[0])
        # The pixels of a plain picture say nothing, so its tags decide.
        if np.any(plain := found.get("plain", 0)):
            if_plain = np.where(match, PLAIN_TAGGED - terms["baseline"] - terms["tag match"], -PLAIN_PENALTY)
            visual = (1 - plain) * visual + plain * if_plain
        parts = {
            "baseline": terms["baseline"],
            **({"text": terms["text"]} if "text" in terms else {}),
            "visual": visual,
            "context": terms.get("keywords", none),
            "tag match": terms["tag match"],
        }
        scores = probabilities(parts.values())
        if not observed.tree.is_flat:
            alone, scores = scores, observed.tree.competing(scores, self.nones)
            parts["tree"] = logit(scores.clip(_TINY, 1 - _TINY)) - logit(alone.clip(_TINY, 1 - _TINY))
        return Combined(scores, parts, tagged)


def probabilities(parts: Iterable[np.ndarray]) -> np.ndarray:
    """From `parts` of the log odds. High odds are drawn in, in order, so that they do not all round to 1."""
    first, *others = parts
    odds = np.array(first, float)
    for part in others:
        odds += part
    high = odds > 0
    odds[high] = 4 * np.arcsinh(odds[high] / 4)
    return expit(odds, out=odds)


def effort(counts: np.ndarray) -> np.ndarray:
    """What these `counts` of keywords add to the log odds that a concept is tagged."""
    return EFFORT * np.log(np.maximum(counts, 1))
