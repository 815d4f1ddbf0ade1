"""From the visual score, the keyword score and the tag match to the probability that a concept is there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from cdk_dask.learning.tag_likelihood import Evidence, Prior, fit_concepts, sample_evidence

# What tags alone cannot tell: the trust put in a tag when nothing else speaks for or against it.
TAG_TRUST = 0.95
# The odds that a concept is tagged grow as this power of the image's number of keywords.
EFFORT = 0.5
# People tag in clusters: whoever writes "sunset" and "clouds" also writes "sky". So only a share of what the
# other keywords foretell is the concept's presence, and the best-scoring images overstate the log odds of
# being tagged, the more so the steeper the keyword slope. MIRFLICKR's truth gives 0.6 and about 1; the bias is
# halved because tags that go missing at random have none.
KEYWORD_SHARE = 0.6
RATE_BIAS = 0.5
MIN_SLOPE = 0.02
# Parameters: intercept, slopes of the standardised visual and keyword scores, logit of the tagging rate.
TAGGED_PRIOR = Prior(
    guess=np.array([0, 1, 0.5, -1]), doubt=np.array([3, 1, 1, 0.7]), spread=np.array([1, 0.3, 0.3, 0.5])
)
# Without keywords: intercept, visual slope, and a rate held at what the first fit found.
UNTAGGED_PRIOR = Prior(np.array([0, 1.0, 0]), np.array([3, 1, 1e-3]), np.array([1, 0.3, 1e-3]))


class Parts(NamedTuple):
    """Images x concepts terms whose sum is the log odds that the concept is there."""

    baseline: np.ndarray
    visual: np.ndarray
    keywords: np.ndarray
    match: np.ndarray

    def scores(self) -> np.ndarray:
        """Probabilities. High log odds are drawn in, keeping their order, so that they do not all round to 1."""
        odds = self.baseline + self.visual + self.keywords + self.match
        return expit(np.minimum(odds, 4 * np.arcsinh(np.maximum(odds, 0) / 4)))


@dataclass(frozen=True)
class Calibration:
    """`table` has a row a concept, so concepts are dropped or added by rows; `shared` is their frozen prior.

    Columns: the mean visual and keyword scores; intercept, visual and keyword slopes for tagged images;
    intercept and visual slope for untagged ones; the logit of the tagging rate; the log odds of a match.
    """

    table: np.ndarray
    shared: np.ndarray

    def parts(self, visual: np.ndarray, keyword: np.ndarray, match: np.ndarray, counts: np.ndarray) -> Parts:
        """`visual`, `keyword` and `match` are images x concepts; `counts` is each image's number of keywords."""
        visual_mean, keyword_mean, base, slope, keyword_slope, bare_base, bare_slope, rate, bonus = (
            self.table.T
        )
        tagged = (counts > 0)[:, None]
        left_out = log_expit(-rate - _effort(counts)[:, None])
        return Parts(
            baseline=np.where(tagged, base, bare_base),
            visual=np.where(tagged, slope, bare_slope) * (visual - visual_mean),
            keywords=tagged * keyword_slope * (keyword - keyword_mean),
            match=np.where(match, bonus, tagged * left_out),
        )

    def doubts(
        self, visual: np.ndarray, keyword: np.ndarray, match: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """The probability that the tags err: wrong where `match` holds, missing elsewhere."""
        scores = self.parts(visual, keyword, match, counts).scores()
        return np.where(match, 1 - scores, scores)


def fit_calibration(
    visual: np.ndarray,
    keyword: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
    shared: np.ndarray | None = None,
) -> Calibration:
    """Learn from held-out scores and tag labels, images x concepts. Images without keywords are ignored.

    With a model's `shared`, these concepts are calibrated as additions to it, each on its own.
    """
    rows = np.flatnonzero(counts)
    effort = _effort(counts[rows])
    typical = effort.mean()
    means, scales, evidence = [], [], []
    for concept in range(labels.shape[1]):
        scores = np.stack([visual[rows, concept], keyword[rows, concept]]).astype(float)
        means.append(scores.mean(axis=1))
        deviation = scores.std(axis=1)
        scales.append(np.where(deviation > 1e-6, 1 / np.maximum(deviation, 1e-6), 0))
        features = np.column_stack([np.ones(len(rows)), (scores.T - means[-1]) * scales[-1]])
        positive = labels[rows, concept]
        offset = logit((positive.sum() + 0.5) / (len(rows) + 1))
        evidence.append(sample_evidence(features, offset, effort - typical, positive))

    centres = [None, None] if shared is None else np.split(shared, [len(TAGGED_PRIOR.guess)])
    tagged, tagged_centre = fit_concepts(evidence, TAGGED_PRIOR, centres[0])
    rates = tagged[:, 3]
    bare = [
        e._replace(features=e.features[:, :2], effort=e.effort + rate)
        for e, rate in zip(evidence, rates, strict=True)
    ]
    untagged, untagged_centre = fit_concepts(bare, UNTAGGED_PRIOR, centres[1])

    offsets = np.array([e.offset for e in evidence])
    bias = RATE_BIAS * tagged[:, 2].clip(0, 1)
    overlooked = log_expit(rates) - log_expit(rates - bias)
    prevalence = np.array(list(map(_prevalence, evidence, tagged)))
    # A part that looks harmful does so by chance, and must not turn a ranking upside down.
    columns = [
        means,
        tagged[:, 0] + offsets + overlooked,
        tagged[:, 1:3].clip(MIN_SLOPE) * scales * [1, KEYWORD_SHARE],
        untagged[:, 0] + offsets + overlooked,
        untagged[:, 1].clip(MIN_SLOPE) * np.array(scales)[:, 0],
        rates - bias - typical,
        logit(TAG_TRUST) - logit(prevalence.clip(1e-9, 0.5)) - overlooked,
    ]
    return Calibration(np.column_stack(columns), np.concatenate([tagged_centre, untagged_centre]))


def _effort(counts: np.ndarray) -> np.ndarray:
    return EFFORT * np.log(np.maximum(counts, 1))


def _prevalence(evidence: Evidence, parameters: np.ndarray) -> float:
    shown = expit(evidence.features @ parameters[:-1] + evidence.offset)
    return float(np.average(shown, weights=evidence.importance))
