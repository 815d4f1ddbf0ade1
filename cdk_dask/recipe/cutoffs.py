"""A cut-off for each concept, from calibrated scores alone or refined on a few labelled images.

Cut-offs are concepts x 2: a column for untagged images, then one for tagged images. With true probabilities,
the cut-off that maximises the F measure is half of that maximum (Lipton, Elkan and Naryanaswamy, 2014).
That holds for an image as for a concept, so an image whose concepts are all in doubt has its cut-offs eased.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from cdk_dask.measures import mf_samples
from cdk_dask.recipe.calibration import Calibration, Signals, probabilities

MAX_IMAGES = 20_000  # whose scores choose the cut-offs
SIMULATED_CELLS = 1_000_000  # images x concepts, for which a truth is drawn to choose the common level
LEVELS = np.geomspace(0.03, 1.2, 20)  # the common levels that are tried
NEARLY_AS_GOOD = 0.001  # in F measure
LOWEST = 0.1  # no cut-off is lower before easing
MOST_EASED = 0.5  # the least share of a cut-off that easing leaves
# With little evidence, the best F measure comes from giving a concept to every image, which helps nobody. So
# a cut-off is at least this many times the mean score of the images with no tag match.
LEAST_LIFT = 1.25
UNSEEN_CUTOFFS = (0.95, 0.6)  # for a concept that the pixels do not show
TRUST = 20  # the true examples at which a concept's own best cut-off counts as much as the common shift
SHIFTS = np.array(sorted(np.linspace(-4, 4, 33), key=abs))  # those that true labels try, in log odds


def fit_cutoffs(
    calibration: Calibration, signals: Signals, unseen: np.ndarray, levels: Sequence[float] | None = None
) -> tuple[np.ndarray, list[float]]:
    """The cut-offs, and the two `levels` common to all concepts, to be passed back when adding concepts.

    A cut-off is the concept's own best on the scores that the `calibration` gives to these `signals`, drawn
    towards a common level that gives the best F measure by image. `unseen` concepts get higher ones.
    """
    some = signals.take(np.sort(np.random.default_rng(0).permutation(len(signals.counts))[:MAX_IMAGES]))
    cutoffs, found = [], []
    for column, known in enumerate((some.without_tags(), some)):
        scores = probabilities(calibration.parts(known).values())
        own = _best_expected_f(scores) / 2
        found.append(levels[column] if levels else _best_level(own, scores))
        usual = np.sum(scores, axis=0, where=~known.match) / (~known.match).sum(axis=0).clip(1)
        least = np.maximum(np.minimum(LEAST_LIFT * usual, 0.55), unseen * UNSEEN_CUTOFFS[column])
        cutoffs.append(np.maximum(_towards(own, found[-1]), least))
    return np.column_stack(cutoffs), found


def easing(scores: np.ndarray) -> np.ndarray:
    """Images x 1: what each image's cut-offs are multiplied by."""
    return np.sqrt(_best_expected_f(scores.T)).clip(MOST_EASED, 1)[:, None]


def refine_cutoffs(
    cutoffs: np.ndarray, scores: np.ndarray, truth: np.ndarray, tagged: np.ndarray
) -> np.ndarray:
    """Move the cut-offs towards those that do best on labelled images, as far as their number warrants.

    `scores` (held out, for training images) and `truth` are images x concepts. The cut-offs of tagged and of
    untagged images each move on their own images' evidence.
    """
    scores = scores / easing(scores)
    refined = cutoffs.astype(float)
    for column in (0, 1):
        rows = tagged == column
        known = truth[rows]
        if not known.any():
            continue
        candidates = expit(logit(cutoffs[:, column]) + SHIFTS[:, None])
        assigned = np.array([(scores[rows] >= candidate).sum(axis=0) for candidate in candidates])
        right = np.array([((scores[rows] >= candidate) & known).sum(axis=0) for candidate in candidates])
        examples = known.sum(axis=0)
        common = SHIFTS[np.argmax(right.sum(axis=1) / (assigned.sum(axis=1) + examples.sum()))]
        common *= examples.sum() / (examples.sum() + TRUST)
        own = SHIFTS[np.argmax(right / np.maximum(assigned + examples, 1), axis=0)]
        shift = common + (own - common) * examples / (examples + TRUST)
        refined[:, column] = expit(logit(cutoffs[:, column]) + shift)
    return refined


def _best_expected_f(scores: np.ndarray) -> np.ndarray:
    right = np.sort(scores, axis=0)[::-1].cumsum(axis=0)
    return (2 * right / (np.arange(1, len(scores) + 1)[:, None] + right[-1])).max(axis=0)


def _towards(own: np.ndarray, level: float) -> np.ndarray:
    # The F measure by image ignores images that show no concept, so with few concepts it would give them all.
    return np.maximum(np.sqrt(own * level), np.maximum(0.75 * own, LOWEST))


def _best_level(own: np.ndarray, scores: np.ndarray) -> float:
    """Try each level against truths drawn from the scores themselves."""
    generator = np.random.default_rng(0)
    drawn = scores[
        generator.integers(len(scores), size=min(SIMULATED_CELLS // len(own) + 1, 50 * len(scores)))
    ]
    truth = generator.random(drawn.shape) < drawn
    if not truth.any():
        return float(LEVELS[-1])
    eased = drawn / easing(drawn)
    merits = np.array([mf_samples(eased >= _towards(own, level), truth) for level in LEVELS])
    # The top is flat, so the single best level is a matter of chance. Of the good ones, assign the least.
    return float(LEVELS[merits >= merits.max() - NEARLY_AS_GOOD].max())
