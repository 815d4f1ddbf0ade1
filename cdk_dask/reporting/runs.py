"""Each run's figures, and the charts that set the runs side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cdk_dask.annotations import Annotations
from cdk_dask.api.evaluate import TITLES, Measures, evaluate
from cdk_dask.errors import InputError
from cdk_dask.readers.tables import TagTable

TAGS_ALONE = "tags alone"
# The paper's three figures, then the measure that tells how good a search by concept is.
MEANINGS = {
    "mf_samples": "How right each image’s concepts are",
    "mf_concepts": "How right each concept’s images are",
    "map_by_image": "Whether an image’s true concepts score highest",
    "map_by_concept": "Whether a search shows the right images first",
}


@dataclass(frozen=True)
class Run:
    name: str
    per_image: float
    covered: float  # the share of images with any concept
    measures: Measures | None
    is_baseline: bool


@dataclass(frozen=True)
class Chart:
    """A value a run. A bar of length `full` fills the chart."""

    title: str
    meaning: str
    values: list[float]
    full: float
    format: str


def summarise(
    name: str,
    annotations: Annotations,
    featured: Annotations,
    truth: TagTable | None,
    is_baseline: bool = False,
) -> Run:
    for kind, own, wanted in (
        ("concept", annotations.concepts, featured.concepts),
        ("image", annotations.ids, featured.ids),
    ):
        if own is not wanted and (odd := set(own) ^ set(wanted)):
            raise InputError(
                f"{name} cannot be compared with the first annotations: "
                f"only one of them has the {kind} {min(odd)!r}"
            )
    counts = np.count_nonzero(annotations.assigned, axis=1)
    measures = None if truth is None else evaluate(annotations, truth, partial=True)
    return Run(name, float(counts.mean()), float((counts > 0).mean()), measures, is_baseline)


def charts(runs: Sequence[Run]) -> list[Chart]:
    """The measures, or without the truth, how much each run assigns."""
    if runs[0].measures is not None:
        return [
            Chart(TITLES[name], meaning, [getattr(run.measures, name) for run in runs], 1, ".1%")
            for name, meaning in MEANINGS.items()
        ]
    per_image = [run.per_image for run in runs]
    return [
        Chart("Concepts an image", "Assigned, on average", per_image, max(per_image) or 1, ".2f"),
        Chart("Images annotated", "Those with any concept", [run.covered for run in runs], 1, ".1%"),
    ]
