"""How a concept's evidence becomes one score: an SVM's margin in the paper's runs, or a probability."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import Struct

from cdk_dask.learning.calibration import Calibration
from cdk_dask.model.evidence import Observed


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
        return Combined(scores, parts, observed.has_keywords)


class Probability(Struct, frozen=True, tag=True, tag_field="kind"):
    """The visual score, the keyword score and the tag match, through each concept's `calibration`."""

    CERTAIN: ClassVar = (0.0, 1.0)

    calibration: list[list[float]]

    def combine(self, found: dict[str, np.ndarray], observed: Observed) -> Combined:
        match = observed.matcher.match(observed.images.tags).toarray()
        tagged = observed.has_keywords | match.any(axis=1)
        counts = np.maximum(observed.keyword_counts, 1) * tagged
        calibration = Calibration(np.array(self.calibration), np.empty(0))
        parts = calibration.parts(found["visual"], found["keywords"], match, counts)
        names = ("baseline", "visual", "context", "tag match")
        return Combined(parts.scores(), dict(zip(names, parts, strict=True)), tagged)
