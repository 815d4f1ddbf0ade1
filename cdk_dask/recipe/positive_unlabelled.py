"""Positive-unlabelled logistic regression, with a hierarchical normal prior over the concepts.

An image shows a concept with probability `expit(features @ slopes)`. If it does, its tags say so with
probability `expit(rate + effort)`: the label frequency of Elkan and Noto (2008), here the tagging rate. It is
told by how often even the best-scoring images lack the tag.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

MAX_STEPS = 30  # of Fisher scoring
TOLERANCE = 0.01  # it stops sooner once no parameter moves by this much
STRATA = (1000, 300, 700)  # the most images kept of the positives, the highest unlabelled ones, and the rest
MOST_SHORTFALL = 2.5  # the largest log ratio between two tagging rates that is believed
_MOST_SORTED = 16_000  # of a stratum's images

Shared = dict[str, list[float]]  # what a model's first concepts had in common, which later ones keep


class TagSample(NamedTuple):
    """A concept's sampled images. `offset` adds to the logit of presence; `importance` undoes sampling."""

    features: np.ndarray
    offset: float
    effort: np.ndarray
    labels: np.ndarray
    importance: np.ndarray


class Prior(NamedTuple):
    """A concept's parameters are normal around a common centre, which is normal around `mean`."""

    mean: np.ndarray
    centre_deviation: np.ndarray
    concept_deviation: np.ndarray


def sample_tags(
    features: np.ndarray,
    offset: float,
    effort: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None = None,
) -> TagSample:
    """Keep evenly spaced images of each stratum, so that fitting costs the same in any collection."""
    lowness, others = -features.sum(axis=1), np.flatnonzero(~labels)
    if len(others) > STRATA[1]:
        others = others[np.argpartition(lowness[others], STRATA[1])]
    rows, importance = [], []
    for members, limit in zip([np.flatnonzero(labels), *np.split(others, [STRATA[1]])], STRATA, strict=True):
        kept, some = min(len(members), limit), np.sort(members)[:: len(members) // _MOST_SORTED + 1]
        places = ((np.arange(kept) + 0.5) * (len(some) / max(kept, 1))).astype(int)
        rows.append(some[np.argsort(lowness[some])[places]])
        importance.append(np.full(kept, len(members) / max(kept, 1)))
    chosen = np.concatenate(rows)
    stands_for = np.concatenate(importance) * (1 if weights is None else weights[chosen])
    return TagSample(features[chosen].astype(float), offset, effort[chosen], labels[chosen], stands_for)


def fit_concepts(
    samples: Sequence[TagSample], prior: Prior, centre: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mode of the parameters (a row a concept: the slopes, then the rate), and their centre.

    Given a `centre`, it stays fixed, and the concepts do not affect each other.
    """
    pull = np.diag(prior.concept_deviation**-2.0)
    learn_centre = centre is None
    centre = prior.mean if centre is None else centre
    parameters = np.tile(centre, (len(samples), 1))
    pace, last = np.ones((len(samples), 1)), np.zeros_like(parameters)
    for _ in range(MAX_STEPS):
        information, gradient = map(np.array, zip(*map(_fisher, samples, parameters), strict=True))
        covariance = np.linalg.inv(information + pull)
        target = np.einsum("cij,cj->ci", information, parameters) + gradient
        if learn_centre:
            # Newton's step for the centre, with every concept's own step eliminated.
            anchor = np.diag(prior.centre_deviation**-2.0)
            centre = np.linalg.solve(
                (pull - pull @ covariance @ pull).sum(axis=0) + anchor,
                pull @ np.einsum("cij,cj->i", covariance, target) + anchor @ prior.mean,
            )
        step = np.einsum("cij,cj->ci", covariance, target + pull @ centre) - parameters
        # Fisher scoring can overshoot: bound the steps, and slow a concept that turns back.
        turned = (step * last).sum(axis=1, keepdims=True) < 0
        pace = np.where(turned, pace / 2, np.minimum(pace * 1.25, 1))
        last = pace * step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
        parameters += last
        if np.abs(last).max() < TOLERANCE:
            break
    return parameters, centre


def rate_shortfall(rates: np.ndarray, best: float) -> np.ndarray:
    """How far, in logs, each concept's tagging rate falls short of that of the `best`-tagged concepts.

    Careless tagging lowers all `rates` alike. A concept with a rate far below the others is one that people
    name only when it is the subject, so it is commoner than its tags suggest.
    """
    return np.log(best / np.maximum(rates, 1e-9)).clip(0, MOST_SHORTFALL)


def _fisher(sample: TagSample, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Fisher information and the gradient of one concept's log likelihood."""
    shown = expit(sample.features @ parameters[:-1] + sample.offset)
    told = expit(sample.effort + parameters[-1])
    chance = shown * told
    log_derivative = np.column_stack([sample.features * (1 - shown)[:, None], 1 - told])
    weight = sample.importance / np.maximum(1 - chance, 1e-9)
    information = (log_derivative.T * (weight * chance)) @ log_derivative
    return information, log_derivative.T @ (weight * (sample.labels - chance))
