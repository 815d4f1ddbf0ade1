"""A calibration around the text score, for the concepts that an image-text model knows.

The text score is already close to log odds. What it lacks is each concept's level, which the tagged images
supply: they show how high the score stands where the concept is there. A concept whose tags disagree with its
text, such as a made-up name, keeps the calibration from its tags.
"""

from __future__ import annotations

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
MOST_TAGS = 50  # more tags tell the tagged level better, but not how far it lies from the true one
AGREEMENT = (1.0, 2.2)  # the text gains trust as the tagged images' mean text score rises through this range
RANKING = (-0.9, -0.3)  # and as their lead by it, less that by the embedding score, does in these deviations
EVERYWHERE = (3.0, 4.0)  # if they lead by no score, it is in all pictures or none, and the mean must be here
KNOWN_LEVEL = 5.0  # a known concept's usual mean, which counts as half a tagged image
CLOSED_SHARE = (0.6, 0.9)  # tags define the concepts as the share of keywords naming one rises through this
CLOSED_RATE = (0.3, 0.5)  # and as the median tagging rate does through this
_RANKED_AGAINST = 10_000  # the most images among which a tagged one is ranked


def text_alone(concepts: int) -> Fitted:
    """The calibration of this many `concepts` where there is no tag to learn from."""
    ones, zeros = np.ones((2, concepts)), np.zeros(concepts)
    rate, bonus = ones * [[NEVER], [MATCH_BONUS]]
    calibration = Calibration(BASE * ones, {"text": zeros}, {"text": TEXT_SLOPE * ones}, rate, bonus)
    return Fitted(calibration, zeros, {}, {})


def agreement(text: np.ndarray, labels: np.ndarray, span: tuple[float, float] = AGREEMENT) -> np.ndarray:
    """From 0 to 1 for each column: where in `span` the `text` scores of images with these `labels` lie."""
    level = (np.sum(text, axis=0, where=labels, dtype=float) + KNOWN_LEVEL / 2) / (labels.sum(axis=0) + 0.5)
    return np.interp(level, span, (0, 1))


def calibrate_with_text(signals: Signals, shared: Shared) -> Fitted:
    """As `calibrate_on_tags`, for `signals` that have a text score. It counts as far as it is trusted."""
    text, tags = signals.scores["text"], signals.match.sum(axis=0)
    ranking = list(map(_ranking, text.T, signals.scores["embedding"].T, signals.match.T))
    trust = agreement(text, signals.match) * ranking
    tag_fit = calibrate_on_tags(
        signals._replace(scores=signals.scores | {"text": text * (trust > 0)}), shared
    )
    trust *= 1 - tag_fit.unseen * (1 - agreement(text, signals.match, EVERYWHERE))
    text_fit, best = _around_text(tag_fit, signals, trust > 0.5, shared.get("text rate"))
    closed = np.interp(tags.sum() / signals.counts.sum(), CLOSED_SHARE, (0, 1))
    [closed] = shared.get("closed", [closed * np.interp(tag_fit.shared["rates"][0], CLOSED_RATE, (0, 1))])
    return tag_fit._replace(
        calibration=tag_fit.calibration.towards(text_fit, trust * (1 - closed * (tags > 0))),
        unseen=tag_fit.unseen * (1 - trust),
        shared=tag_fit.shared | {"text rate": [float(best)], "closed": [float(closed)]},
    )


def _around_text(
    tag_fit: Fitted, signals: Signals, trusted: np.ndarray, best_rate: list[float] | None
) -> tuple[Calibration, float]:
    """The calibration for trusted texts, and the tagging rate of the best-tagged concepts."""
    tags, centres = signals.match.sum(axis=0), tag_fit.calibration.centres
    slopes = {name: np.zeros(len(tags)) for name in centres} | {
        "text": np.full(len(tags), TEXT_SLOPE),
        "embedding": EMBEDDING_SLOPE * tags / (tags + HALF_LEARNED) * tag_fit.scales["embedding"],
        "keywords": KEYWORD_SLOPE * tag_fit.scales["keywords"],
    }
    efforts, samples = effort(signals.counts), []
    for n, labels in enumerate(signals.match.T):
        odds = slopes["embedding"][n] * (signals.scores["embedding"][:, n] - centres["embedding"][n])
        features = np.column_stack([np.ones(len(odds)), odds + TEXT_SLOPE * signals.scores["text"][:, n]])
        sample = sample_tags(features, 0, efforts - efforts.mean(), labels)
        samples.append(sample._replace(importance=sample.importance / max(tags[n] / MOST_TAGS, 1)))
    levels, _, rates = fit_concepts(samples, PROMINENT, PROMINENT.mean)[0].T
    telling = expit(rates[trusted & (tags > 0)])
    [best] = best_rate or [np.quantile(telling, 0.9) if len(telling) else 0.5]
    base = BASE + LEVEL_SLOPE * (levels - PROMINENT.mean[0]) * (tags > 0)
    base += SHORTFALL_SLOPE * (rate_shortfall(expit(rates), best) - USUAL_SHORTFALL) * tags / (tags + 2)
    calibration = Calibration(
        base=np.tile(base + TEXT_SLOPE * centres["text"], (2, 1)),
        centres=centres,
        slopes={name: np.stack([slope * (name != "keywords"), slope]) for name, slope in slopes.items()},
        rate=logit(np.array(list(map(_rate, samples, base))).clip(1e-6, 0.9)) - efforts.mean(),
        bonus=np.full(len(tags), MATCH_BONUS),
    )
    return calibration, best


def _ranking(text: np.ndarray, learned: np.ndarray, labels: np.ndarray) -> float:
    """From 0 to 1: whether the text finds one concept's tagged images as well as the learned score does."""
    totals = []
    for scores in (text, learned):
        others = np.sort(scores[:: len(scores) // _RANKED_AGAINST + 1])
        places = sum(np.searchsorted(others, scores[labels], side) for side in ("left", "right"))
        totals.append(ndtri((places + 1) / (2 * len(others) + 2)).sum())
    return float(np.interp((totals[0] - totals[1]) / (labels.sum() + 2), RANKING, (0, 1)))


def _rate(sample: TagSample, base: float) -> float:
    """The share of the images that show the concept which are tagged with it."""
    return sample.importance @ sample.labels / (sample.importance @ expit(sample.features[:, 1] + base))
