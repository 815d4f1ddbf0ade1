"""The default recipe on every real set's own images, and what each special rule of its calibration earns.

python -m benchmarks.all_sets DATA --only figures
python -m benchmarks.all_sets DATA --only ablation
"""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from msgspec import structs

import cdk_dask
from benchmarks import trees
from benchmarks.real_data import DataSet, embedded, nuswide, print_heading, print_row, run_sections
from cdk_dask import Collection, Model, measures
from cdk_dask.api import train as training
from cdk_dask.model import groups
from cdk_dask.model.concept_set import ConceptSet
from cdk_dask.model.decision import Decision
from cdk_dask.recipe import calibration, cutoffs, tag_calibration, text_calibration
from cdk_dask.recipe.calibrate import Calibrate

NEVER, ALWAYS = (1e3, 2e3), (-2e3, -1e3)  # ranges that nothing, or everything, has passed through
# Each rule, and the constants that take it away.
RULES: dict[str, tuple[Any, dict[str, Any]]] = {
    "well-tagged images leave less out": (calibration, {"EFFORT": 0}),
    "a group may cover all images": (groups, {"NONES": np.zeros(1)}),
    "such a group has low cut-offs": (groups, {"COVERING_CUTOFF": 1}),
    "keywords count by half": (tag_calibration, {"KEYWORD_SHARE": 1}),
    "no slope is negative": (tag_calibration, {"MIN_SLOPE": -np.inf}),
    "sparse tags: all are commoner": (tag_calibration, {"MEDIAN_SLOPE": 0}),
    "sparse tags: the neglected are commoner": (tag_calibration, {"OWN_SLOPE": 0}),
    "few untagged images show it": (tag_calibration, {"MOST_MISSED": 1}),
    "unseen concepts": (tag_calibration, {"LEAD": ALWAYS}),
    "few tags do not make it unseen": (tag_calibration, {"GENEROUS_LEAD": NEVER}),
    "the tags set the text's level": (text_calibration, {"LEVEL_SLOPE": 0}),
    "text: the neglected are commoner": (text_calibration, {"SHORTFALL_SLOPE": 0}),
    "few tags teach little": (text_calibration, {"HALF_LEARNED": 1e-9}),
    "text off by its level": (text_calibration, {"AGREEMENT": ALWAYS}),
    "text off by its ranking": (text_calibration, {"RANKING": ALWAYS}),
    "text off if unseen": (text_calibration, {"EVERYWHERE": ALWAYS}),
    "tags define: keywords name concepts": (text_calibration, {"NAMING_SHARE": NEVER}),
    "tags define: nearly complete": (text_calibration, {"LEAST_RATE": NEVER}),
    "tags define: the text is flat": (text_calibration, {"TAG_SLOPE": ALWAYS[::-1]}),
    "easing": (cutoffs, {"MOST_EASED": 1}),
    "a cut-off is above the usual score": (cutoffs, {"LEAST_LIFT": 0}),
    "no cut-off under 0.1": (cutoffs, {"LOWEST": 0}),
}


def sets(folder: Path) -> Iterator[tuple[str, DataSet]]:
    names = "coco", "nuswide", "mirflickr-1k", "fashion", "posters", "aerial"
    coco, nus, mirflickr, fashion, posters, aerial = real = [embedded(folder, name) for name in names]
    yield from zip(names, real, strict=True)
    yield "coco, 15% boilerplate", trees.with_boilerplate(coco)
    yield "nuswide, 22% of the tags", nus.keeping_tags(0.22)
    yield "nuswide, made-up names", trees.with_codes(nus)
    yield "nuswide, a tree", trees.with_tree(nus, trees.NUSWIDE)
    yield "mirflickr-1k, a tree", trees.with_tree(mirflickr, trees.MIRFLICKR)
    yield "mirflickr-1k, simulated tags", trees.with_simulated_tags(mirflickr)
    yield "fashion, three groups", trees.with_tree(fashion, trees.FASHION, one_of=True)
    yield "fashion, simulated tags", (tagged := embedded(folder, "fashion", captions=False))
    yield "fashion, simulated tags, three groups", trees.with_tree(tagged, trees.FASHION, one_of=True)
    yield "posters, with other words", trees.with_other_words(posters)
    yield "aerial, one group", trees.with_tree(aerial, {"scene": ", ".join(aerial.names)}, one_of=True)
    yield "nuswide, hand-made views", nuswide(folder).own_images()
    yield "mirflickr-15k, DINOv2", embedded(folder, "mirflickr-15k")


def figures(folder: Path) -> None:
    columns = "data", "default recipe", "the tags' MF-samples", "assigned / true, an image"
    print_heading("MAP by image / MAP by concept / MF-samples", *columns)
    for name, data in sets(folder):
        with tempfile.TemporaryDirectory() as place:
            found, truth = cdk_dask.annotate(*_trained(data, place), inline=True), data.truth()
        scores, assigned = found.scores[data.queries], found.assigned[data.queries]
        cell = " / ".join(f"{figure:.1f}" for figure in _measured(scores, assigned, truth))
        counts = f"{assigned.sum(axis=1).mean():.1f} / {truth.sum(axis=1).mean():.1f}"
        print_row(name, cell, measures.mf_samples(data.matches()[data.queries], truth), counts)


def ablation(folder: Path) -> None:
    """Each set is trained once, and calibrated again without each rule."""
    gains = {name: _gains(data) for name, data in sets(folder)}
    print_heading("What each rule earns, in any of the three measures", "rule", "most", "on", "least", "on")
    for rule in RULES:
        best, worst = (pick(gains, key=lambda name: pick(gains[name][rule])) for pick in (max, min))  # noqa: B023
        print_row(rule, f"{max(gains[best][rule]):+.1f}", best, f"{min(gains[worst][rule]):+.1f}", worst)


def _gains(data: DataSet) -> dict[str, np.ndarray]:
    run, jobs, measured, truth = Calibrate.run, {}, {}, data.truth()

    def run_each(step: Calibrate, cluster: Any, job: Any) -> Any:
        for rule in (*RULES, ""):
            with _without(rule):
                jobs[rule] = run(step, cluster, job)
        return jobs[""]

    with tempfile.TemporaryDirectory() as place, patch.object(Calibrate, "run", run_each):
        with patch.object(training, "with_groups_fitted", wraps=groups.with_groups_fitted) as fitted:
            model, collection = _trained(data, place)
        images = collection.images(data.queries)
        for rule, job in jobs.items():
            entry = structs.replace(model.manifest.sets[0], combination=job.combination, cutoffs=job.cutoffs)
            with _without(rule):
                entry = groups.with_groups_fitted(model.store, entry, fitted.call_args.args[2])
                model.sets = [ConceptSet(model.store, entry, model.views, remember=False)]
                scored = model.score(images)
            measured[rule] = _measured(scored.scores, Decision().assign(model, scored), truth)
    return {rule: measured[""] - measured[rule] for rule in RULES}


def _without(rule: str) -> AbstractContextManager:
    return patch.multiple(RULES[rule][0], **RULES[rule][1]) if rule else nullcontext()


def _trained(data: DataSet, place: str) -> tuple[Model, Collection]:
    collection = cdk_dask.ingest(f"{place}/collection", **data.images.inputs(), inline=True)
    return cdk_dask.train(collection, data.concepts, f"{place}/model", inline=True), collection


def _measured(scores: np.ndarray, assigned: np.ndarray, truth: np.ndarray) -> np.ndarray:
    ranked = measures.map_by_image(scores, truth), measures.map_by_concept(scores, truth)
    return 100 * np.array([*ranked, measures.mf_samples(assigned, truth)])


if __name__ == "__main__":
    run_sections(__doc__, [figures, ablation])
