"""A cut-off for each concept, from calibrated scores alone or refined on a few labelled images.

Cut-offs are concepts x 2: a column for untagged images, then one for tagged images. With true probabilities,
the cut-off that maximises the F measure is half of that maximum (Lipton, Elkan and Naryanaswamy, 2014).
That holds for an image as for a concept, so an image whose concepts are all in doubt has its cut-offs eased.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit

MAX_IMAGES = 20_000  # whose scores choose the cut-offs
TRIED_CELLS = 2_000_000  # images x concepts, on which the common level is chosen
LEVELS = np.geomspace(0.03, 1.2, 20)  # the common levels that are tried
NEARLY_AS_GOOD = 0.0005  # a level whose F measure is this much lower weighs 1 / e as much
LOWEST = 0.1  # no cut-off is lower before easing
MOST_EASED = 0.5  # the least share of a cut-off that easing leaves
# With little evidence, the best F measure comes from giving a concept to every image, which helps nobody. So
# a cut-off is at least this many times the mean score of the images with no tag match.
LEAST_LIFT = 1.25
MOST_LIFTED = 0.55  # but that raises none above this
UNSEEN_CUTOFFS = (0.95, 0.6)  # for a concept that the pixels do not show
TRUST = 20  # the true examples at which a concept's own best cut-off counts as much as the common shift
SHIFTS = np.array(sorted(np.linspace(-4, 4, 33), key=abs))  # those that true labels try, in log odds


def own_cutoffs(scores: np.ndarray, match: np.ndarray, unseen: np.ndarray, tagged: bool) -> np.ndarray:
    """2 x concepts: the cut-off with each concept's best expected F measure, and the least that it may have.

    `scores` and the tag `match` are of `tagged` images, or of untagged ones. `unseen` runs from 0 to 1.
    """
    usual = np.sum(scores, axis=0, where=~match) / (~match).sum(axis=0).clip(1)
    least = np.maximum(np.minimum(LEAST_LIFT * usual, MOST_LIFTED), unseen * UNSEEN_CUTOFFS[tagged])
    return np.array([_best_expected_f(scores) / 2, least])


def common_level(own: np.ndarray, scores: np.ndarray) -> float:
    """The level to draw the `own` cut-offs towards, for the best F measure by image.

    The F measure is the one to expect if the `scores` of some images are true and independent probabilities.
    """
    eased, shown = scores / easing(scores), (1 - np.prod(1 - scores, axis=1, dtype=float)).sum()
    sums, variances = scores.sum(axis=1), (scores * (1 - scores)).sum(axis=1)
    merits = np.zeros(len(LEVELS))
    for n, level in enumerate(LEVELS):
        assigned = eased >= towards(own, level)
        rows, chances = assigned.nonzero()[0], scores[assigned]
        # A hit adds 2 / (assigned + true), whose mean is taken to second order in the other true concepts.
        size, variance = (
            (assigned.sum(axis=1) + sums + 1)[rows] - chances,
            variances[rows] - chances * (1 - chances),
        )
        merits[n] = 2 * chances @ (1 / size + variance / size**3) / max(shown, 1e-9)
    # The top is flat, so the single best level would jump about. Take a mean, which leans high.
    weights = np.exp((merits - merits.max()) / NEARLY_AS_GOOD) * LEVELS
    return float(np.exp(np.average(np.log(LEVELS), weights=weights)))


def towards(own: np.ndarray, level: float) -> np.ndarray:
    """The `own` cut-offs, drawn towards the common `level`."""
    return np.maximum(np.sqrt(own * level), LOWEST)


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
