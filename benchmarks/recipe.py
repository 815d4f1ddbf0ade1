"""The default recipe's quality on real data, beside simple baselines, and the gain from each of its parts.

python -m benchmarks.recipe DATA [--only SECTION]
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import cdk_dask
from benchmarks import baselines
from benchmarks.comparison import figure, gain
from benchmarks.real_data import (
    DataSet,
    annotate_splits,
    corel5k,
    nuswide,
    print_heading,
    print_row,
    run_sections,
    trained,
)
from cdk_dask import Annotations, measures
from cdk_dask.learning import completion, cutoffs
from cdk_dask.learning.calibration import Calibration, fit_calibration
from cdk_dask.training import recipe

USUAL = ["MAP by image", "MAP by concept", "MF-samples", "MF-concepts"]
BOTH = ("tagged", "untagged")


def new_images(folder: Path) -> None:
    for data in (nuswide(folder), nuswide(folder, embedding=True)):
        found, frequency = annotate_splits(data), baselines.frequency(data)
        rivals = {"frequency only": frequency, "tag match": baselines.tag_match(data)}
        _compare(f"{data.name}, tagged", data, found["tagged"], rivals | {"text only": baselines.text(data)})
        rivals = {"frequency only": frequency, "run 1": annotate_splits(data, run=1)["untagged"]}
        _compare(f"{data.name}, untagged", data, found["untagged"], rivals)


def corel(folder: Path) -> None:
    for data in (corel5k(folder), corel5k(folder, embedding=True)):
        rivals = {"frequency only": baselines.frequency(data)}
        _compare(data.name, data, annotate_splits(data)["untagged"], rivals, ["F1 at five", *USUAL])


def own_images(folder: Path) -> None:
    for data in (nuswide(folder).own_images(), nuswide(folder, embedding=True).own_images()):
        with trained(data.images, data.concepts) as (model, collection):
            found = cdk_dask.annotate(model, collection)
            precision = cdk_dask.review(model, collection, truth=data.truth_file).precision
        _compare(f"{data.name}, its own images", data, found, {"tag match": baselines.tag_match(data)})
        print_heading(f"{data.name}, tags to review", "list", "precision at 50", "by chance")
        truth, matches = data.truth(), data.matches()
        print_row("missing", precision["missing"], truth[~matches].mean())
        print_row("wrong", precision["wrong"], 1 - truth[matches].mean())


def sparse_tags(folder: Path) -> None:
    """Queries lose their tags as the training images do."""
    whole = nuswide(folder)
    for name, data in {
        "22% of the tags": whole.keeping_tags(0.22),
        "half untagged": whole.half_untagged(),
    }.items():
        truth = data.truth()
        run, best = max(_six_runs(data), key=lambda run: measures.mf_samples(run[1].assigned, truth))
        rivals = {"tag match": baselines.tag_match(data), f"run {run}, the best of six": best}
        _compare(f"nuswide, {name}", data, annotate_splits(data)["tagged"], rivals)


def parts(folder: Path) -> None:
    data = nuswide(folder)
    truth, whole = data.truth(), annotate_splits(data)
    print_heading("nuswide, the gain from each part", "part", "queries", *USUAL)

    def report(name: str, without: dict[str, Annotations], ways: tuple[str, ...]) -> None:
        for way in ways:
            print_row(name, way, *(gain(measure, whole[way], without[way], truth) for measure in USUAL))

    report("exponential kernel", annotate_splits(data, compact=True), BOTH)
    for name, (removal, ways) in _removals().items():
        with removal:
            report(name, annotate_splits(data), ways)
    fixed = {way: replace(found, assigned=found.scores >= 0.5) for way, found in whole.items()}
    report("cut-offs, against 0.5", fixed, BOTH)


def _removals() -> dict[str, tuple[AbstractContextManager, tuple[str, ...]]]:
    """Patches reach the tasks because the default cluster's worker is this process."""
    return {
        "view weights": (patch.object(recipe, "view_weights", _equal_weights), BOTH),
        "label completion": (patch.object(completion, "COMPLETION", 0), BOTH),
        "eased cut-offs": (patch.object(cutoffs, "MOST_EASED", 1), BOTH),
        "visual score": (_without_score("visual"), ("tagged",)),
        "keyword score": (_without_score("keyword"), ("tagged",)),
        "tag match": (_without_match(), ("tagged",)),
    }


def _equal_weights(grams: list[np.ndarray], labels: np.ndarray) -> np.ndarray:
    total = sum(grams)
    return np.full(len(grams), 1 / (total.diagonal().mean() - total.mean()))


def _without_score(name: str) -> AbstractContextManager:
    """A score that is constant when the calibration is fitted gets no weight."""

    def fit(visual: np.ndarray, keyword: np.ndarray, *others: Any, **options: Any) -> Calibration:
        return fit_calibration(visual * (name != "visual"), keyword * (name != "keyword"), *others, **options)

    return patch.object(recipe, "fit_calibration", fit)


def _without_match() -> AbstractContextManager:
    terms = Calibration.parts
    return patch.object(
        Calibration, "parts", lambda *evidence: terms(*evidence)._replace(match=0 * evidence[3])
    )


def _six_runs(data: DataSet) -> Iterator[tuple[int, Annotations]]:
    for run in (1, 3, 5):
        odd = annotate_splits(data, run=run)["tagged"]
        yield run, odd
        yield run + 1, replace(odd, assigned=odd.scores >= -1)


def _compare(
    title: str, data: DataSet, found: Annotations, rivals: dict[str, Annotations], names: list[str] = USUAL
) -> None:
    truth = data.truth()
    print_heading(title, "method", *names)
    for method, annotations in (rivals | {"default recipe": found}).items():
        print_row(method, *(figure(name, annotations, truth) for name in names))
    for method, rival in rivals.items():
        print_row(f"gain over {method}", *(gain(name, found, rival, truth) for name in names))


if __name__ == "__main__":
    run_sections(__doc__, [new_images, corel, own_images, sparse_tags, parts])
