"""From the visual score, the keyword score and the tag match to the probability that a concept is there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logit

from cdk_dask.learning.tag_likelihood import Evidence, Prior, fit_concepts, sample_evidence

# What tags alone cannot tell: the trust put in a tag when nothing else speaks for or against it.
TAG_TRUST = 0.9
# The odds that a concept is tagged grow as this power of the image's number of keywords.
EFFORT = 0.5
# People tag in clusters: whoever writes "sunset" and "clouds" also writes "sky". So only a share of what the
# other keywords foretell is the concept's presence, and only pixels can tell how often it goes untagged.
KEYWORD_SHARE = 0.5
MIN_SLOPE = 0.02
# Parameters: intercept, slope of the standardised visual score, logit of the tagging rate.
VISUAL_PRIOR = Prior(
    guess=np.array([1, 1, -1.0]), doubt=np.array([3, 1, 0.7]), spread=np.array([1, 0.3, 0.7])
)
COMPLETE_PRIOR = Prior(np.array([0, 1, 10.0]), np.array([3, 1, 1e-3]), np.array([1, 0.3, 1e-3]))
# Intercept, visual and keyword slopes, and a rate held at what the visual fit found.
TAGGED_PRIOR = Prior(np.array([0, 1, 0.5, 0]), np.array([3, 1, 1, 1e-3]), np.array([1, 0.3, 0.3, 1e-3]))


class Parts(NamedTuple):
    """Images x concepts terms whose sum is the log odds that the concept is there."""

    baseline: np.ndarray
    visual: np.ndarray
    keywords: np.ndarray
    match: np.ndarray

    def scores(self) -> np.ndarray:
        """Probabilities. High log odds are drawn in, in order, so that they do not all round to 1."""
        odds = self.baseline + self.visual + self.keywords + self.match
        return expit(np.minimum(odds, 4 * np.arcsinh(np.maximum(odds, 0) / 4)))


@dataclass(frozen=True)
class Calibration:
    """`table` has a row a concept, so concepts are dropped or added by rows; `shared` is their frozen prior.

    Columns: the mean visual and keyword scores; 1 over their deviations; intercept, visual and keyword slopes
    for tagged images; intercept and visual slope for untagged ones; the logit of the tagging rate; the log
    odds of a match.
    """

    table: np.ndarray
    shared: np.ndarray

    def parts(self, visual: np.ndarray, keyword: np.ndarray, match: np.ndarray, counts: np.ndarray) -> Parts:
        """`counts` is each image's number of keywords; the rest are images x concepts."""
        visual, keyword = _standardised(visual, keyword, self.table[:, :4].T)
        base, slope, keyword_slope, bare_base, bare_slope, rate, bonus = list(self.table[:, 4:].T)
        tagged = (counts > 0)[:, None]
        left_out = log_expit(-rate - _effort(counts)[:, None])
        return Parts(
            baseline=np.where(tagged, base, bare_base),
            visual=np.where(tagged, slope, bare_slope) * visual,
            keywords=tagged * keyword_slope * keyword,
            match=np.where(match, bonus, tagged * left_out),
        )


def fit_calibration(
    visual: np.ndarray,
    keyword: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
    shared: np.ndarray | None = None,
    complete: bool = False,
) -> Calibration:
    """Learn from held-out scores and tag labels, images x concepts. Images without keywords are ignored.

    With a model's `shared`, these concepts are calibrated as additions to it, each on its own.
    `complete` labels miss nothing, and no tag match will come with the scores.
    """
    rows = np.flatnonzero(counts)
    effort = _effort(counts[rows])
    typical = effort.mean()
    moments, evidence = [], []
    for concept in range(labels.shape[1]):
        scores = np.stack([visual[rows, concept], keyword[rows, concept]]).astype(float)
        deviation = scores.std(axis=1)
        scales = np.where(deviation > 1e-6, 1 / np.maximum(deviation, 1e-6), 0)
        moments.append(np.concatenate([scores.mean(axis=1), scales]))
        features = np.column_stack([np.ones(len(rows)), *_standardised(scores[0], scores[1], moments[-1])])
        positive = labels[rows, concept]
        offset = logit((positive.sum() + 0.5) / (len(rows) + 1))
        evidence.append(sample_evidence(features, offset, effort - typical, positive))

    centres = [None, None] if shared is None else np.split(shared, [len(VISUAL_PRIOR.guess)])
    pixels = [e._replace(features=e.features[:, :2]) for e in evidence]
    untagged, untagged_centre = fit_concepts(pixels, COMPLETE_PRIOR if complete else VISUAL_PRIOR, centres[0])
    rates = untagged[:, 2]
    rated = [e._replace(effort=e.effort + rate) for e, rate in zip(evidence, rates, strict=True)]
    tagged, tagged_centre = fit_concepts(rated, TAGGED_PRIOR, centres[1])

    # A part that looks harmful does so by chance, and must not turn a ranking upside down.
    bare_slopes = untagged[:, 1:2].clip(MIN_SLOPE)
    slopes = tagged[:, 1:3].clip(MIN_SLOPE) * [1, 1 if complete else KEYWORD_SHARE]
    prevalence = np.array(list(map(_prevalence, pixels, untagged))).clip(1e-9, 1 - 1e-9)
    columns: list[ArrayLike] = [
        moments,
        list(map(_intercept, evidence, slopes, prevalence)),
        slopes,
        list(map(_intercept, pixels, bare_slopes, prevalence)),
        bare_slopes,
        rates - typical,
        logit(TAG_TRUST) - logit(prevalence.clip(max=0.5)),
    ]
    table = np.column_stack(columns)
    if complete:
        table[:, -2:] = -50, 0  # neither a match nor the lack of one says anything
    return Calibration(table, np.concatenate([untagged_centre, tagged_centre]))


def _standardised(visual: np.ndarray, keyword: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, ...]:
    visual_mean, keyword_mean, visual_scale, keyword_scale = moments
    return (visual - visual_mean) * visual_scale, (keyword - keyword_mean) * keyword_scale


def _effort(counts: np.ndarray) -> np.ndarray:
    return EFFORT * np.log(np.maximum(counts, 1))


def _prevalence(evidence: Evidence, parameters: np.ndarray) -> float:
    shown = expit(evidence.features @ parameters[:-1] + evidence.offset)
    return float(np.average(shown, weights=evidence.importance))


def _intercept(evidence: Evidence, slopes: np.ndarray, prevalence: float) -> float:
    """The one with which the probabilities average `prevalence`."""
    odds = evidence.features[:, 1:] @ slopes
    return brentq(
        lambda base: np.average(expit(odds + base), weights=evidence.importance) - prevalence,
        logit(prevalence) - odds.max() - 1,
        logit(prevalence) - odds.min() + 1,
        xtol=1e-6,
    )
