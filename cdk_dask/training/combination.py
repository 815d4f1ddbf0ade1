"""How a concept's evidence becomes one score: an SVM's margin in the paper's runs, or a probability."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import Struct

from cdk_dask.recipe.calibration import Calibration, Signals, probabilities
from cdk_dask.training.evidence import Observed

_PLAIN_TAGGED, _PLAIN_PENALTY = 1.5, 6.0  # in log odds


class Combined(NamedTuple):
    """`parts` are images x concepts, and sum to the score or its log odds. `tagged` images had context."""

    scores: np.ndarray
    parts: dict[str, np.ndarray]
    tagged: np.ndarray


class Margin(Struct, frozen=True, tag=True, tag_field="kind"):
    """The context head's score, or else the visual head's."""

    CERTAIN: ClassVar = (-10.0, 10.0)  # for absent and present: beyond any real score

    def combine(self, found: dict[str, np.ndarray], observed: Observed) -> Combined:
        scores = found.get("context", found["visual"])
        parts = {"visual": found["visual"], "context": scores - found["visual"]}
        return Combined(scores, parts, found.get("has_context", observed.has_keywords))


class Probability(Struct, frozen=True, tag=True, tag_field="kind"):
    """The evidence's scores and the tag match, through the `Calibration` that has these fields."""

    CERTAIN: ClassVar = (0.0, 1.0)

    base: list[list[float]]
    centres: dict[str, list[float]]
    slopes: dict[str, list[list[float]]]
    rate: list[float]
    bonus: list[float]

    def combine(self, found: dict[str, np.ndarray], observed: Observed) -> Combined:
        match = observed.matcher.match(observed.images.tags).toarray()
        tagged = observed.has_keywords | match.any(axis=1)
        centres, slopes = ({n: np.array(v) for n, v in each.items()} for each in (self.centres, self.slopes))
        calibration = Calibration(np.array(self.base), centres, slopes, *np.array([self.rate, self.bonus]))
        terms = calibration.parts(Signals(found, match, np.maximum(observed.keyword_counts, 1) * tagged))
        none = np.zeros(match.shape)
        visual = terms.get("visual", none) + terms.get("embedding", none)
        # The pixels of a plain picture say nothing, so its tags decide.
        plain = found.get("plain", 0)
        if_plain = np.where(match, _PLAIN_TAGGED - terms["baseline"] - terms["tag match"], -_PLAIN_PENALTY)
        parts = {
            "baseline": terms["baseline"],
            **({"text": terms["text"]} if "text" in terms else {}),
            "visual": (1 - plain) * visual + plain * if_plain,
            "context": terms.get("keywords", none),
            "tag match": terms["tag match"],
        }
        return Combined(probabilities(parts.values()), parts, tagged)
