"""A calibration around the text score, for the concepts that an image-text model knows.

The text score is already close to log odds. What it lacks is each concept's level, which the tagged images
supply: they show how high the score stands where the concept is there. People tag only what is prominent, so
a concept is taken to be commoner than its tags can show. The calibration from the tags takes over where they
define the concepts, and for a concept whose tags disagree with its text, such as a made-up name.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri

from cdk_dask.recipe.calibration import Calibration, Signals, effort
from cdk_dask.recipe.positive_unlabelled import (
    Prior,
    Shared,
    TagSample,
    fit_concepts,
    rate_shortfall,
    sample_tags,
)
from cdk_dask.recipe.tag_calibration import NEVER, Fitted, calibrate_on_tags

BASE = -3.8  # the log odds at a text score of 0, before any tag is seen
TEXT_SLOPE = 0.95  # log odds for each unit of the text score
EMBEDDING_SLOPE, KEYWORD_SLOPE = 0.7, 0.12  # log odds for each standard deviation of those scores
MATCH_BONUS = 2.0  # the log odds that a tag match adds
HALF_LEARNED = 30  # the number of tagged images at which the embedding score gets half of its slope
# Tags mark only the prominent cases. The prior is of their intercept, a fixed slope, and the rate's logit.
PROMINENT = Prior(np.array([-5.4, 1, 0.5]), np.zeros(3), np.array([1, 1e-3, 3]))
LEVEL_SLOPE = 1.0  # how far a concept's intercept follows that of its prominent cases
SHORTFALL_SLOPE = 0.7  # the log odds gained for each unit of shortfall in the tagging rate
USUAL_SHORTFALL = 0.7  # the shortfall that gains nothing

AGREEMENT = (1.0, 2.2)  # the text gains trust as the tagged images' mean text score rises through this range
RANKING = (-0.9, -0.3)  # and as their lead by it, less that by the embedding score, does in these deviations
EVERYWHERE = (3.0, 4.0)  # if they lead by no score, it is in all pictures or none, and the mean must be here
KNOWN_LEVEL = 5.0  # a known concept's usual mean, which counts as half a source of tags
_RANKED_AGAINST = 10_000  # the most images among which a tagged one is ranked

# Tags define the concepts as any of these three passes through its range.
NAMING_SHARE = (0.6, 0.9)  # the share of keywords that name a concept
LEAST_RATE = (0.6, 0.9)  # the least tagging rate that the variance of an image's number of matches allows
TAG_SLOPE = (1.1, 0.7)  # the slope of the tags on the text score, which is low where that is no log odds
# The prior for that slope, and beside it for the log odds at `KNOWN_LEVEL` and the rate's logit.
SLOPE_PRIOR = Prior(np.array([0, 1.4, 0.5]), np.array([2, 0.3, 2]), np.array([1.5, 0.25, 1]))


class Witnesses(NamedTuple):
    """The tagged images that test a concept's text. Each source of tags weighs 1, however many it tagged."""

    rows: np.ndarray
    weights: np.ndarray
    level: float  # their mean text score

    @classmethod
    def of(cls, text: np.ndarray, labels: np.ndarray, sources: np.ndarray) -> Witnesses:
        """The source that disagrees most is not heard, so that no one source can switch the text off."""
        rows = np.flatnonzero(labels)
        _, source, sizes = np.unique(sources[rows], return_inverse=True, return_counts=True)
        if len(rows):
            heard = source != (np.bincount(source, text[rows]) / sizes).argmin()
            rows, source = rows[heard], source[heard]
        weights = 1 / sizes[source]
        return cls(rows, weights, (weights @ text[rows] + KNOWN_LEVEL / 2) / (weights.sum() + 0.5))

    def agreement(self) -> float:
        """From 0 to 1: whether the text sees the concept in these images."""
        return float(np.interp(self.level, AGREEMENT, (0, 1)))

    def ranking(self, text: np.ndarray, learned: np.ndarray) -> float:
        """From 0 to 1: whether the `text` finds these images as well as the `learned` score does."""
        totals = []
        for scores in (text, learned):
            others = np.sort(scores[:: len(scores) // _RANKED_AGAINST + 1])
            places = sum(np.searchsorted(others, scores[self.rows], side) for side in ("left", "right"))
            totals.append(self.weights @ ndtri((places + 1) / (2 * len(others) + 2)))
        return float(np.interp((totals[0] - totals[1]) / (self.weights.sum() + 2), RANKING, (0, 1)))


def text_alone(concepts: int) -> Fitted:
    """The calibration of this many `concepts` where there is no tag to learn from."""
    ones, zeros = np.ones((2, concepts)), np.zeros(concepts)
    rate, bonus = ones * [[NEVER], [MATCH_BONUS]]
    calibration = Calibration(BASE * ones, {"text": zeros}, {"text": TEXT_SLOPE * ones}, rate, bonus)
    return Fitted(calibration, zeros, {}, {}, ones[0])


def tags_define(signals: Signals, named: np.ndarray) -> float:
    """From 0 to 1: how far the tags say what the concepts are, and do not only mention what is prominent.

    `named` is how many concepts each image's tags name. If each that is there is tagged with chance `rate`,
    the variance of that number is at least `1 - rate` times its mean. So a catalogue's titles, which always
    name a colour and a product, must be nearly complete.
    """
    if not named.any():
        return 0.0
    efforts, samples = effort(signals.counts), []
    for text, labels in zip(signals.scores["text"].T, signals.match.T, strict=True):
        if labels.any() and text[labels].mean() > AGREEMENT[0]:
            features = np.array([np.ones_like(text), text - KNOWN_LEVEL]).T
            samples.append(sample_tags(features, 0, efforts - efforts.mean(), labels))
    _, slope, _ = fit_concepts(samples, SLOPE_PRIOR)[1] if samples else SLOPE_PRIOR.mean
    signs = [
        (named.sum() / signals.counts.sum(), NAMING_SHARE),
        (1 - named.var() / named.mean(), LEAST_RATE),
        (slope, TAG_SLOPE),
    ]
    return float(np.clip(max((sign - start) / (end - start) for sign, (start, end) in signs), 0, 1))


def calibrate_with_text(signals: Signals, shared: Shared, sources: np.ndarray) -> Fitted:
    """As `calibrate_on_tags`, for `signals` that have a text score. It counts as far as it is trusted.

    `shared["closed"]` is from `tags_define`. Images with one number in `sources` were tagged together.
    """
    text, learned, tags = signals.scores["text"], signals.scores["embedding"], signals.match.sum(axis=0)
    heard = [Witnesses.of(text[:, n], labels, sources) for n, labels in enumerate(signals.match.T)]
    trust = np.array(
        [each.agreement() * each.ranking(text[:, n], learned[:, n]) for n, each in enumerate(heard)]
    )
    tag_fit = calibrate_on_tags(
        signals._replace(scores=signals.scores | {"text": text * (trust > 0)}), shared
    )
    trust *= 1 - tag_fit.unseen * np.interp([each.level for each in heard], EVERYWHERE, (1, 0))
    text_fit, best = _around_text(tag_fit, signals, sources, trust > 0.5, shared.get("text rate"))
    [closed] = shared["closed"]
    return tag_fit._replace(
        calibration=tag_fit.calibration.towards(text_fit, trust * (1 - closed * (tags > 0))),
        unseen=tag_fit.unseen * (1 - trust),
        shared=tag_fit.shared | {"text rate": [float(best)]},
        text_trust=trust,
    )


def _around_text(
    tag_fit: Fitted, signals: Signals, sources: np.ndarray, trusted: np.ndarray, best_rate: list[float] | None
) -> tuple[Calibration, float]:
    """The calibration for trusted texts, and the tagging rate of the best-tagged concepts."""
    tags, centres = signals.match.sum(axis=0), tag_fit.calibration.centres
    slopes = {name: np.zeros(len(tags)) for name in centres} | {
        "text": np.full(len(tags), TEXT_SLOPE),
        "embedding": EMBEDDING_SLOPE * tags / (tags + HALF_LEARNED) * tag_fit.scales["embedding"],
        "keywords": KEYWORD_SLOPE * tag_fit.scales["keywords"],
    }
    efforts, samples = effort(signals.counts), []
    efforts, usual_effort, weights = (
        efforts - efforts.mean(),
        efforts.mean(),
        1 / np.bincount(sources)[sources],
    )
    for n, labels in enumerate(signals.match.T):
        odds = float(slopes["embedding"][n]) * (
            signals.scores["embedding"][:, n] - float(centres["embedding"][n])
        )
        features = np.array([np.ones_like(odds), odds + TEXT_SLOPE * signals.scores["text"][:, n]]).T
        samples.append(sample_tags(features, 0, efforts, labels, weights))
    levels, _, rates = fit_concepts(samples, PROMINENT, PROMINENT.mean)[0].T
    telling = expit(rates[trusted & (tags > 0)])
    [best] = best_rate or [np.quantile(telling, 0.9) if len(telling) else 0.5]
    base = BASE + LEVEL_SLOPE * (levels - PROMINENT.mean[0]) * (tags > 0)
    base += SHORTFALL_SLOPE * (rate_shortfall(expit(rates), best) - USUAL_SHORTFALL) * tags / (tags + 2)
    calibration = Calibration(
        base=np.tile(base + TEXT_SLOPE * centres["text"], (2, 1)),
        centres=centres,
        slopes={name: np.stack([slope * (name != "keywords"), slope]) for name, slope in slopes.items()},
        rate=logit(np.array(list(map(_rate, samples, base))).clip(1e-6, 0.9)) - usual_effort,
        bonus=np.full(len(tags), MATCH_BONUS),
    )
    return calibration, best


def _rate(sample: TagSample, base: float) -> float:
    """The share of the images that show the concept which are tagged with it."""
    return sample.importance @ sample.labels / (sample.importance @ expit(sample.features[:, 1] + base))
