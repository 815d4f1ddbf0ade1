"""What a reader wants first: whether the annotations beat the tags, and which concepts to be wary of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cdk_dask import measures
from cdk_dask.collection.truth_blocks import TruthBlocks
from cdk_dask.model.model import Model
from cdk_dask.reporting.featured import Featured

FEW = 10  # images
_WORSE = 0.01  # a smaller fall in a concept's F1 is not worth a reader's time


@dataclass(frozen=True)
class Verdict:
    """The mean F1 of `images` images, from the annotations and from the tags alone."""

    outcome: Literal["better", "worse", "unclear"]
    ours: float
    tags: float
    images: int


def verdict(job: Featured, truth: TruthBlocks | None) -> Verdict | None:
    """A difference counts when it is beyond the 95% interval of the images' paired differences."""
    if truth is None or job.tag_matches is None:
        return None
    sums, images = np.zeros(3), 0
    for rows, true, _ in truth.blocks("compare with the tags"):
        judged = true.any(axis=1)
        ours, tags = (
            measures.f1_by_image(run[rows].dense().assigned[judged], true[judged])
            for run in (job.annotations, job.tag_matches)
        )
        sums, images = sums + [ours.sum(), tags.sum(), ((ours - tags) ** 2).sum()], images + len(ours)
    our_mean, tags_mean, square = (sums / images).tolist()
    gain, free = our_mean - tags_mean, images - 1
    margin = stdtrit(free, 0.975) * np.sqrt(max(square - gain**2, 0) / free) if free else np.inf
    outcome: Literal["better", "worse", "unclear"] = (
        "better" if gain > margin else "worse" if gain < -margin else "unclear"
    )
    return Verdict(outcome, our_mean, tags_mean, images)


def cautions(table: pd.DataFrame, model: Model | None) -> dict[str, Sequence[dict]]:
    """The rows of the concepts' table that deserve each warning, the gravest first."""
    found = {}
    if "tags_f1" in table:
        gains = table.assign(gain=table["f1"] - table["tags_f1"]).sort_values("gain", kind="stable")
        found["worse"] = gains[gains["gain"] <= -_WORSE]
    if model is not None:
        found["text_off"] = table[table["name"].isin(model.text_off)]
    if "tagged" in table:
        found["few_tags"] = table[table["tagged"] < FEW].sort_values("tagged", kind="stable")
    if "true" in table:
        found["few_true"] = table[table["true"] < FEW].sort_values("true", kind="stable")
        found["unnamed"] = table[table["true"].isna()]
    return {kind: rows.to_dict("records") for kind, rows in found.items() if len(rows)}
