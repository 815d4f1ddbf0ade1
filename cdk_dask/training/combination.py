"""How a concept's evidence becomes one score. The default recipe's `Probability` is in `recipe`."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import Struct

from cdk_dask.training.evidence import Observed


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
