"""The default recipe's quality on real data, beside simple baselines, and the gain from each of its parts.

python -m benchmarks.recipe DATA [--only SECTION]
"""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

import cdk_dask
from benchmarks import baselines
from benchmarks.comparison import calibration_error, figure, gain
from benchmarks.real_data import (
    DataSet,
    annotate_splits,
    corel5k,
    embedded,
    nuswide,
    print_heading,
    print_row,
    run_sections,
    trained,
)
from benchmarks.trees import with_codes
from cdk_dask import Annotations
from cdk_dask.recipe import cutoffs, keywords, text_calibration
from cdk_dask.recipe.calibration import Calibration

USUAL = ["MAP by image", "MAP by concept", "MF-samples", "MF-concepts"]
BOTH = ("tagged", "untagged")


def zero_shot(folder: Path) -> None:
    """Each collection's own images, from their embeddings."""
    sets = [embedded(folder, name) for name in ("nuswide", "mirflickr-1k", "coco")]
    rows = [(data.name, data) for data in sets]
    rows.insert(1, ("nuswide, 22% of the tags", sets[0].keeping_tags(0.22)))
    rows += [(f"{data.name}, no tags", data.keeping_tags(0)) for data in sets]
    rows += [("mirflickr-15k, DINOv2", embedded(folder, "mirflickr-15k"))]
    title = "MAP by image / MAP by concept / MF-samples"
    print_heading(title, "data", "zero-shot", "default recipe", "calibration error", "scores' sum / true")
    for name, data in rows:
        truth, found = data.truth(), annotate_splits(data, ["tagged"])["tagged"]
        rival = _cell(baselines.zero_shot(data, folder / data.name), truth) if data.images.model else ""
        sums = f"{found.scores.sum(axis=1).mean():.1f} / {truth.sum(axis=1).mean():.1f}"
        print_row(name, rival, _cell(found, truth), calibration_error(found.scores, truth), sums)


def own_words(folder: Path) -> None:
    """Concepts that the text model cannot know, and tags that do not name them, on `nuswide`."""
    data = embedded(folder, "nuswide")
    truth, made_up = data.truth(), with_codes(data)
    images = made_up.images
    print_heading("nuswide, with each concept's tags replaced by a code", "concepts", "result")
    for name, each in {
        "the codes": made_up,
        "the codes, with no text model": replace(made_up, images=replace(images, model=None)),
        "the real names, which no tag matches": replace(data, images=images),
    }.items():
        print_row(name, _cell(annotate_splits(each, ["tagged"])["tagged"], truth))


def new_images(folder: Path) -> None:
    for data in (nuswide(folder), nuswide(folder, embedding=True)):
        found, frequency = annotate_splits(data, BOTH), baselines.frequency(data)
        rivals = {"tag match": baselines.tag_match(data), "text only": baselines.text(data)}
        _compare(f"{data.name}, tagged", data, found["tagged"], rivals)
        _compare(f"{data.name}, untagged", data, found["untagged"], {"frequency only": frequency})


def corel(folder: Path) -> None:
    for data in (corel5k(folder), corel5k(folder, embedding=True)):
        rivals = {"frequency only": baselines.frequency(data)}
        _compare(
            data.name, data, annotate_splits(data, ["untagged"])["untagged"], rivals, ["F1 at five", *USUAL]
        )


def own_images(folder: Path) -> None:
    sets = nuswide(folder), nuswide(folder, embedding=True), embedded(folder, "nuswide")
    for data in map(DataSet.own_images, (*sets[:2], replace(sets[2], name="nuswide, SigLIP 2"))):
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
        found = annotate_splits(data, ["tagged"])["tagged"]
        _compare(f"nuswide, {name}", data, found, {"tag match": baselines.tag_match(data)})


def parts(folder: Path) -> None:
    """The recipe less the recipe without one part. Patches reach the tasks, which run in this process."""
    print_heading("nuswide's own images, the gain from each part", "features", "part", *USUAL)
    without_completion = {"label completion": patch.object(keywords, "COMPLETION", 0)}
    without_levels = {
        "levels from the tags": patch.multiple(text_calibration, LEVEL_SLOPE=0, SHORTFALL_SLOPE=0)
    }
    for features, data, scores, removals in (
        ("five views", nuswide(folder).own_images(), ["visual"], without_completion),
        ("SigLIP 2", embedded(folder, "nuswide"), ["embedding"], without_levels),
    ):
        removals |= {f"{name} score": _without(name) for name in (*scores, "keywords")}
        removals |= {"tag match": _without("tag match"), "easing": patch.object(cutoffs, "MOST_EASED", 1)}
        truth, whole = data.truth(), annotate_splits(data, ["tagged"])["tagged"]
        for name, removal in removals.items():
            with removal:
                rest = annotate_splits(data, ["tagged"])["tagged"]
            print_row(features, name, *(gain(measure, whole, rest, truth) for measure in USUAL))


def _without(name: str) -> AbstractContextManager:
    terms = Calibration.parts
    return patch.object(Calibration, "parts", lambda *given: terms(*given) | {name: 0.0 * given[1].match})


def _cell(found: Annotations, truth: np.ndarray) -> str:
    return " / ".join(f"{100 * figure(name, found, truth):.1f}" for name in USUAL[:3])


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
    run_sections(__doc__, [zero_shot, own_words, new_images, corel, own_images, sparse_tags, parts])
