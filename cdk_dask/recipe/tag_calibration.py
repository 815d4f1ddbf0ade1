"""A calibration from the tags alone: how often a concept goes untagged, and what each score is worth."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from cdk_dask.recipe.calibration import Calibration, Signals, effort
from cdk_dask.recipe.tag_likelihood import Prior, Shared, TagSample, fit_concepts, neglect, sample_tags

# What tags alone cannot tell: the trust put in a tag when nothing else speaks for or against it.
TAG_TRUST = 0.8
# People tag in clusters: whoever writes "sunset" and "clouds" also writes "sky". So only a share of what the
# other keywords foretell is the concept's presence, and only pixels can tell how often it goes untagged.
KEYWORD_SHARE = 0.5
MIN_SLOPE = 0.02
NEVER = -50.0  # as log odds
# Tags are sparse as the usual tagging rate falls through this range. Every concept then gains log odds by the
# usual neglect, and one that is not yet found to be common gains by its own, beyond what chance explains.
SPARSE, COMMON = (0.25, 0.5), 0.3
USUAL_SLOPE, OWN_SLOPE, CHANCE_NEGLECT = 1.0, 1.4, 0.5
# A concept is unseen if its tagged images' scores lead the others' by few deviations: both as measured,
# and with 2.5 standard errors added, which gives a concept with few tags the benefit of the doubt.
LEAD, GENEROUS_LEAD = (0.2, 0.35), (0.4, 0.65)
# Weak scores fit "it is everywhere, and seldom tagged" as well as anything. So of the images without a
# concept's tag, at most this share is taken to show it.
MOST_MISSED = 0.4
UNSEEN_RATE = 0.9  # the pixels cannot show that such a concept's tags are missing, so few are taken to be
# Each parameter's guess, the doubt about it, and the spread of the concepts around their centre.
_INTERCEPT, _KEYWORD_SLOPE = (1, 3, 1), (0.5, 1, 0.3)
_RATE, _FULL_RATE, _HELD_RATE = (-1, 0.7, 0.7), (10, 1e-3, 1e-3), (0, 1e-3, 1e-3)


class Fitted(NamedTuple):
    """`unseen` runs from 0 to 1 for each concept: 1 if the pixels say nothing of it."""

    calibration: Calibration
    unseen: np.ndarray
    shared: Shared
    scales: dict[str, np.ndarray]  # 1 over each score's deviation, or 0 where it has none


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
    by_pixels = [_INTERCEPT] + [(1 / (len(names) - 1), 1, 0.3)] * (len(names) - 1)
    bare, bare_centre = fit_concepts(
        pixels, _prior(*by_pixels, _FULL_RATE if complete else _RATE), centres[0]
    )
    rated = [each._replace(effort=each.effort + row[-1]) for each, row in zip(samples, bare, strict=True)]
    full, full_centre = fit_concepts(rated, _prior(*by_pixels, _KEYWORD_SLOPE, _HELD_RATE), centres[1])

    # A part that looks harmful does so by chance, and must not turn a ranking upside down.
    slopes = np.stack([bare[:, 1:], full[:, 1:-1]]).clip(MIN_SLOPE)
    slopes[:, :, -1] *= [[0], [1 if complete else KEYWORD_SHARE]]
    unseen, rates = np.array(list(map(_unseen, pixels))), expit(bare[:, -1])
    usual, best = shared.get("rates", np.quantile(rates, [0.5, 0.9]).tolist())
    estimated, frequency = np.array(list(map(_prevalence, pixels, bare))), signals.match.mean(axis=0)
    believed = rates + unseen * (UNSEEN_RATE - rates).clip(0)
    prevalence = np.minimum(estimated * rates / believed, frequency + MOST_MISSED * (1 - frequency))
    prevalence = prevalence.clip(1e-9, 1 - 1e-9)
    believed = (estimated * rates / prevalence).clip(rates, 1 - 1e-9)
    own = (neglect(rates, best) - CHANCE_NEGLECT).clip(0) * (1 - prevalence / COMMON).clip(0)
    missed = (USUAL_SLOPE * np.log(best / usual) + OWN_SLOPE * own) * np.interp(usual, SPARSE, (1, 0))
    calibration = Calibration(
        base=np.array([list(map(_intercept, samples, row, prevalence)) for row in slopes])
        + missed * (1 - unseen),
        centres=dict(zip(names, means, strict=True)),
        slopes=dict(zip(names, slopes.transpose(2, 0, 1) * scales[:, None], strict=True)),
        rate=logit(believed) - efforts.mean(),
        bonus=logit(TAG_TRUST) - logit(prevalence.clip(max=0.5)),
    )
    if complete:  # neither a match nor the lack of one says anything
        calibration = calibration._replace(rate=np.full(len(rates), NEVER), bonus=np.zeros(len(rates)))
    common = {key: [*bare_centre.tolist(), *full_centre.tolist()], "rates": [usual, best]}
    return Fitted(calibration, unseen, common, dict(zip(names, scales, strict=True)))


def _prior(*parameters: tuple[float, float, float]) -> Prior:
    return Prior(*np.array(parameters, float).T)


def _sample(columns: list[np.ndarray], efforts: np.ndarray, labels: np.ndarray) -> tuple[list, TagSample]:
    """The means and scales of one concept's scores, and a sample of the images with them standardised."""
    scores = np.column_stack(columns).astype(float)
    means, deviations = scores.mean(axis=0), scores.std(axis=0)
    scales = np.where(deviations > 1e-6, 1 / np.maximum(deviations, 1e-6), 0)
    features = np.column_stack([np.ones(len(labels)), (scores - means) * scales])
    offset = logit((labels.sum() + 0.5) / (len(labels) + 1))
    return [means, scales], sample_tags(features, offset, efforts, labels)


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
    return brentq(
        lambda base: np.average(expit(odds + base), weights=sample.importance) - prevalence,
        logit(prevalence) - odds.max() - 1,
        logit(prevalence) - odds.min() + 1,
        xtol=1e-6,
    )
