"""A calibration from the tags alone: each concept's prevalence and tagging rate, and each score's slope."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy  # It imports `optimize` at its first use. That is slow, and scoring does without it.
from scipy.special import expit, logit

from cdk_dask.recipe.calibration import Calibration, Signals, effort
from cdk_dask.recipe.positive_unlabelled import (
    Prior,
    Shared,
    TagSample,
    fit_concepts,
    rate_shortfall,
    sample_tags,
)

TAG_PRECISION = 0.8  # the chance that a tag is right when nothing else speaks for or against it
# People tag in clusters: whoever writes "sunset" and "clouds" also writes "sky". So only a share of what the
# other keywords foretell is the concept's presence, and only pixels can tell how often it goes untagged.
KEYWORD_SHARE = 0.5
MIN_SLOPE = 0.02  # a score that looks harmful does so by chance, and must not turn a ranking upside down
NEVER = -50.0  # as log odds
SPARSE = (0.25, 0.5)  # tags become sparse as the median tagging rate falls through this range
MEDIAN_SLOPE = 1.0  # with sparse tags, all concepts gain these log odds for each unit of the median shortfall
OWN_SLOPE = 1.4  # and each gains these for its own shortfall
CHANCE_SHORTFALL = 0.5  # the part of its own that chance explains
COMMON = 0.3  # the prevalence at which a concept gains no more from its own
LEAD = (0.2, 0.35)  # pixels show a concept as its tagged images' lead rises through these standard deviations
GENEROUS_LEAD = (0.4, 0.65)  # or as it does through these with 2.5 standard errors added, for few tags
# Weak scores fit "it is everywhere, and seldom tagged" as well as anything. So of the images without a
# concept's tag, at most this share is taken to show it.
MOST_MISSED = 0.4
UNSEEN_RATE = 0.9  # the tagging rate that is assumed for a concept that the pixels do not show
# Each parameter's prior: its mean, the standard deviation of the concepts' centre, and theirs around that.
INTERCEPT_PRIOR, KEYWORD_SLOPE_PRIOR, RATE_PRIOR = (1, 3, 1), (0.5, 1, 0.3), (-1, 0.7, 0.7)
COMPLETE_RATE, FIXED_RATE = (10, 1e-3, 1e-3), (0, 1e-3, 1e-3)  # where all is tagged, or the rate is known


class Fitted(NamedTuple):
    """`unseen` runs from 0 to 1 for each concept: 1 if the pixels say nothing of it."""

    calibration: Calibration
    unseen: np.ndarray
    shared: Shared
    scales: dict[str, np.ndarray]  # 1 over each score's standard deviation, or 0 where it has none
    text_trust: np.ndarray  # from 0 to 1: 0 if the tags show that the text model mistakes the concept


def calibrate_on_tags(signals: Signals, shared: Shared, complete: bool = False) -> Fitted:
    """Learn from the held-out `signals` of tagged images, whose `match` holds their labels.

    `shared` is empty, or what a model's first concepts had in common: these are then each fitted alone.
    `complete` labels miss nothing, and no tag match will come with the scores.
    """
    names = sorted(signals.scores, key=lambda name: name == "keywords")
    efforts = effort(signals.counts)
    found = [
        _sample([signals.scores[name][:, concept] for name in names], efforts - efforts.mean(), labels)
        for concept, labels in enumerate(signals.match.T)
    ]
    means, scales = np.array([moments for moments, _ in found]).transpose(1, 2, 0)
    samples = [sample for _, sample in found]
    pixels = [each._replace(features=each.features[:, :-1]) for each in samples]

    key = f"calibration of {' and '.join(names)}"
    centres = np.split(np.array(shared[key]), [len(names) + 1]) if key in shared else [None, None]
    by_pixels = [INTERCEPT_PRIOR] + [(1 / (len(names) - 1), 1, 0.3)] * (len(names) - 1)
    rate_prior = COMPLETE_RATE if complete else RATE_PRIOR
    bare, bare_centre = fit_concepts(pixels, _prior(*by_pixels, rate_prior), centres[0])
    rated = [each._replace(effort=each.effort + row[-1]) for each, row in zip(samples, bare, strict=True)]
    full, full_centre = fit_concepts(rated, _prior(*by_pixels, KEYWORD_SLOPE_PRIOR, FIXED_RATE), centres[1])

    unseen, rates = np.array(list(map(_unseen, pixels))), expit(bare[:, -1])
    slopes = np.stack([bare[:, 1:], full[:, 1:-1]])
    slopes[:, :, :-1] *= 1 - unseen[:, None]  # or the prior would lend a slope to noise
    slopes = slopes.clip(MIN_SLOPE)
    slopes[:, :, -1] *= [[0], [1 if complete else KEYWORD_SHARE]]
    median, best = shared.get("rates", np.quantile(rates, [0.5, 0.9]).tolist())
    estimated, frequency = np.array(list(map(_prevalence, pixels, bare))), signals.match.mean(axis=0)
    believed = rates + unseen * (UNSEEN_RATE - rates).clip(0)
    prevalence = np.minimum(estimated * rates / believed, frequency + MOST_MISSED * (1 - frequency))
    prevalence = prevalence.clip(1e-9, 1 - 1e-9)
    believed = (estimated * rates / prevalence).clip(rates, 1 - 1e-9)
    own = (rate_shortfall(rates, best) - CHANCE_SHORTFALL).clip(0) * (1 - prevalence / COMMON).clip(0)
    missed = (MEDIAN_SLOPE * np.log(best / median) + OWN_SLOPE * own) * np.interp(median, SPARSE, (1, 0))
    calibration = Calibration(
        base=np.array([list(map(_intercept, samples, row, prevalence)) for row in slopes])
        + missed * (1 - unseen),
        centres=dict(zip(names, means, strict=True)),
        slopes=dict(zip(names, slopes.transpose(2, 0, 1) * scales[:, None], strict=True)),
        rate=logit(believed) - efforts.mean(),
        bonus=logit(TAG_PRECISION) - logit(prevalence.clip(max=0.5)),
    )
    if complete:  # neither a match nor the lack of one says anything
        calibration = calibration._replace(rate=np.full(len(rates), NEVER), bonus=np.zeros(len(rates)))
    common = {key: [*bare_centre.tolist(), *full_centre.tolist()], "rates": [median, best]}
    return Fitted(calibration, unseen, common, dict(zip(names, scales, strict=True)), np.ones(len(rates)))


def _prior(*parameters: tuple[float, float, float]) -> Prior:
    return Prior(*np.array(parameters, float).T)


def _sample(columns: list[np.ndarray], efforts: np.ndarray, labels: np.ndarray) -> tuple[list, TagSample]:
    """The means and scales of one concept's scores, and a sample of the images with them standardised."""
    features = np.array([np.ones(len(labels), np.float32), *columns], np.float32)
    means = features[1:].mean(axis=1, dtype=float)
    features[1:] -= means[:, None].astype(np.float32)
    deviations = np.sqrt(np.square(features[1:]).mean(axis=1, dtype=float))
    scales = np.where(deviations > 1e-6, 1 / np.maximum(deviations, 1e-6), 0)
    features[1:] *= scales[:, None].astype(np.float32)
    offset = logit((labels.sum() + 0.5) / (len(labels) + 1))
    return [means, scales], sample_tags(features.T, offset, efforts, labels)


def _unseen(sample: TagSample) -> float:
    sides = np.array([sample.labels, ~sample.labels]) * sample.importance
    sizes = sides.sum(axis=1).clip(1e-9)
    tagged, others = sides @ sample.features[:, 1:] / sizes[:, None]
    lead, error = (tagged - others).max(), np.sqrt((1 / sizes).sum())
    return float(np.interp(lead, LEAD, (1, 0)) * np.interp(lead + 2.5 * error, GENEROUS_LEAD, (1, 0)))


def _prevalence(sample: TagSample, parameters: np.ndarray) -> float:
    shown = expit(sample.features @ parameters[:-1] + sample.offset)
    return float(np.average(shown, weights=sample.importance))


def _intercept(sample: TagSample, slopes: np.ndarray, prevalence: float) -> float:
    """The one with which the probabilities average `prevalence`."""
    odds = sample.features[:, 1:] @ slopes
    return scipy.optimize.brentq(
        lambda base: np.average(expit(odds + base), weights=sample.importance) - prevalence,
        logit(prevalence) - odds.max() - 1,
        logit(prevalence) - odds.min() + 1,
        xtol=1e-6,
    )
