"""Each run's figures, and the charts that set the runs side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cdk_dask.annotations import Annotations, Blockwise
from cdk_dask.api.evaluate import TITLES, Measures, measure
from cdk_dask.collection.truth_blocks import TruthBlocks
from cdk_dask.errors import InputError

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
    assigned: np.ndarray  # how many images have each concept
    are_probabilities: bool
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


def summarise(name: str, annotations: Blockwise, truth: TruthBlocks | None, is_baseline: bool = False) -> Run:
    images, concepts = len(annotations), len(annotations.concepts)
    assigned, covered, are_probabilities = np.zeros(concepts, int), 0, True
    for block in annotations.parts("count concepts"):
        assigned += block.assigned.sum(axis=0)
        covered += int(np.count_nonzero(block.assigned.sum(axis=1)))
        are_probabilities &= bool(block.scores.min() >= 0 and block.scores.max() <= 1)
    measures = None if truth is None else measure(annotations, truth, range(concepts))
    return Run(
        name,
        float(assigned.sum() / images),
        covered / images,
        assigned,
        are_probabilities,
        measures,
        is_baseline,
    )


def in_order_of(featured: Blockwise, name: str, other: Blockwise) -> Blockwise:
    """The `other` annotations, called `name`. If their order is not the `featured`'s, they are held whole."""
    ids = (image for rows in featured.row_blocks() for image in featured.ids_at(rows))
    if list(other.concepts) == list(featured.concepts) and other.has_ids(ids):
        return other
    whole, wanted, places = other[:], featured.ids_at(slice(None)), []
    for kind, own, names in ("concept", whole.concepts, featured.concepts), ("image", whole.ids, wanted):
        if odd := set(own) ^ set(names):
            raise InputError(
                f"{name} cannot be compared with the first annotations: "
                f"only one of them has the {kind} {min(odd)!r}"
            )
        position = {each: at for at, each in enumerate(own)}
        places.append([position[each] for each in names])
    scores, assigned = (each[places[1]][:, places[0]] for each in (whole.scores, whole.assigned))
    return Annotations(wanted, featured.concepts, scores, assigned)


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
