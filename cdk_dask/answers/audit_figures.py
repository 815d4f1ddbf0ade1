"""An audit's precision and recall, for the annotations and the tags alone, with 95% intervals.

Each figure is a ratio of estimated totals over all pairs of an image and a concept. Its interval is a
Bayesian bootstrap of the images, within their strata. A small sample may miss a whole kind of pair, so each
end of the interval is computed with one more image, which holds the pair that moves that end furthest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import ndtr, stdtrit

_DRAWS = 4000  # of the bootstrap
# The eight kinds of pair.
_ASSIGNED, _TAGGED, _TRUE = np.array(list(product((False, True), repeat=3))).T


@dataclass(frozen=True)
class Judged:
    """One audited image, from a `stratum` that holds `share` of the collection. An entry a concept shown."""

    stratum: str
    share: float
    weights: Sequence[float]
    assigned: Sequence[bool]
    tagged: Sequence[bool]
    present: Sequence[bool]

    def totals(self) -> np.ndarray:
        """The image's estimated number of pairs of each kind."""
        kinds = np.array([4, 2, 1]) @ np.array([self.assigned, self.tagged, self.present], int)
        return np.bincount(kinds, self.weights, len(_TRUE))


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def estimates(images: Sequence[Judged]) -> dict[str, Estimate]:
    """`precision`, `recall` and `f1`, the same after `tags_`, and `gain`, the difference in F1.

    A figure is left out if the sample has nothing to divide by, and all are until each stratum has an image.
    """
    strata = {image.stratum: image.share for image in images}
    if sum(strata.values()) < 1 - 1e-9:
        return {}
    random = np.random.default_rng(0)
    seen, drawn, extras = np.zeros(len(_TRUE)), np.zeros((_DRAWS, len(_TRUE))), []
    for stratum, share in strata.items():
        members = [image for image in images if image.stratum == stratum]
        totals = share * np.array([image.totals() for image in members])
        masses = random.dirichlet(np.ones(len(members) + 1), _DRAWS)
        extra, masses = masses[:, :1], masses[:, 1:]
        seen += totals.mean(axis=0)
        drawn += masses @ totals / (1 - extra)
        extras += [share * extra / (1 - extra) * pair for pair in _possible_pairs(stratum, members)]
    values, variants = _figures(seen), _figures(drawn + np.array(extras))
    # A bootstrap of few images is too narrow. Student's t widens it, with a margin for skewed counts.
    count = max(len(images), 2)
    tail = ndtr(stdtrit(count - 1, 0.02) * np.sqrt((count + 1) / (count - 1)))
    return {
        name: Estimate(
            float(value),
            float(min(np.quantile(variants[name], tail, axis=1).min(), value)),
            float(max(np.quantile(variants[name], 1 - tail, axis=1).max(), value)),
        )
        for name, value in values.items()
        if np.isfinite(value)
    }


def verdict(figures: dict[str, Estimate]) -> dict[str, str]:
    """Who wins in F1, if its interval tells, and who leads in precision and in recall."""
    gain = figures.get("gain", Estimate(0, 0, 0))
    outcome = "better" if gain.low > 0 else "worse" if gain.high < 0 else "unclear"
    headline = f"Overall, the annotations are {outcome} than the tags alone."
    if outcome == "unclear":
        headline = "These pictures do not yet show whether the annotations beat the tags overall."
    details = []
    for name, feat in (("recall", "find more of what is there"), ("precision", "are right more often")):
        if {name, f"tags_{name}"} <= figures.keys():
            ours, tags = (round(100 * figures[prefix + name].value) for prefix in ("", "tags_"))
            if ours != tags:
                leader = "annotations" if ours > tags else "tags"
                details.append(f"The {leader} {feat} ({max(ours, tags)}% against {min(ours, tags)}%).")
    return {"outcome": outcome, "headline": headline, "detail": " ".join(details)}


def _possible_pairs(stratum: str, members: Sequence[Judged]) -> np.ndarray:
    """A row of totals for each single pair that one more image of the stratum could hold."""
    unclaimed = ~(_ASSIGNED | _TAGGED)
    heaviest = max(max(image.weights) for image in members)
    pairs = np.diag(np.where(unclaimed, heaviest, 1.0))
    return pairs[unclaimed] if stratum == "bare" else pairs


def _figures(totals: np.ndarray) -> dict[str, np.ndarray]:
    figures, true = {}, totals @ _TRUE
    with np.errstate(invalid="ignore"):
        for prefix, claimed in (("", _ASSIGNED), ("tags_", _TAGGED)):
            right, given = totals @ (claimed & _TRUE), totals @ claimed
            figures[f"{prefix}precision"] = right / given
            figures[f"{prefix}recall"] = right / true
            figures[f"{prefix}f1"] = 2 * right / (given + true)
    return figures | {"gain": figures["f1"] - figures["tags_f1"]}
