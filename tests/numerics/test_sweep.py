"""A sweep against its trainings one by one. The images are synthetic."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import cdk_dask
from cdk_dask.answers.answers import Answers
from cdk_dask.errors import InputError
from cdk_dask.paper import sweeping
from cdk_dask.paper.svms import fold_layout
from cdk_dask.paper.sweep import six_runs, sweep, swept_annotations
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.settings import Settings
from tests.synthetic import CONCEPTS

SMALL = {"folds": 2, "pool": 70, "positives": 30}
VARIANTS = [(2, 1, 2), (3, "auto", 2), (4, 20, 1), (3, 2, 3), (5, "auto", 2), (6, 9, 1), (5, 0, 2)]


def single(collection, place, settings):
    chosen = Settings.effective({name: value for name, value in vars(settings).items() if value is not None})
    model = cdk_dask.train(collection, [*CONCEPTS, "absent"], place, overwrite=True, **chosen)
    return model, cdk_dask.annotate(model, collection)


@pytest.mark.parametrize("large", [False, True])
def test_a_sweep_gives_the_scores_of_single_trainings(collection, tmp_path, monkeypatch, large):
    monkeypatch.setattr(fold_layout, "FEW_IMAGES", 0 if large else 6000)
    shared = SMALL | {"compact": large, "landmarks": 90 if large else 1280}
    variants = [Settings(run=r, gamma=g, iterations=i, **shared) for r, g, i in VARIANTS]
    concepts = read_concepts([*CONCEPTS, "absent"])
    found = list(swept_annotations(collection, concepts, variants, None, Answers(), tmp_path / "scratch"))
    assert sorted(variants.index(each) for each, _, _ in found) == list(range(len(variants)))
    assert not list((tmp_path / "scratch").rglob("*"))
    for each, gamma, annotations in found:
        model, expected = single(collection, tmp_path / "m", each)
        assert gamma == (model.manifest.settings.gamma if each.has_context else None)
        np.testing.assert_allclose(annotations.scores, expected.scores, atol=4e-3)
        assert (annotations.assigned != expected.assigned).mean() < 0.005


def test_too_many_heads_for_the_workers_are_trained_in_parts(collection, train_data, monkeypatch):
    asked = {"run": 5, "gamma": [1, 2, 4], **SMALL}
    whole = sweep(collection, CONCEPTS, train_data.true_concepts(), **asked).table
    plan_course, heads = sweeping.plan_course, []

    def tight(course, images, memory, store):
        (job, steps), plan = plan_course(course, images, memory, store)
        heads.append(job.heads)
        return (job, steps), (plan if job.heads < 4 else type(plan)(plan.costs, 1, store, ""))

    monkeypatch.setattr(sweeping, "plan_course", tight)
    parts = sweep(collection, CONCEPTS, train_data.true_concepts(), **asked).table
    assert heads == [4, 2, 3]
    pd.testing.assert_frame_equal(whole, parts, atol=5e-3)


def test_the_table_and_the_plot(collection, train_data, tmp_path):
    truth = dict(list(train_data.true_concepts().items())[:150])
    files = {"out": tmp_path / "table.csv", "plot": tmp_path / "plot.svg"}
    result = sweep(collection, CONCEPTS, truth, gamma=["auto", 4], iterations=[1, 2], **files, **SMALL)
    table = pd.read_csv(files["out"])
    assert table.run.tolist() == [1, 2, *np.repeat([3, 4, 5, 6], 4)]
    _, annotations = single(collection, tmp_path / "m", Settings(run=4, gamma=4, iterations=1, **SMALL))
    expected = cdk_dask.evaluate(annotations, truth, CONCEPTS, partial=True)
    [row] = table.query("run == 4 and not auto and iterations == 1").itertuples()
    assert (row.map_by_image, row.mf_samples) == pytest.approx(
        (expected.map_by_image, expected.mf_samples), abs=5e-3
    )
    assert len(ElementTree.parse(files["plot"]).findall(".//{*}polyline")) == 4 * 10
    assert "(auto)" in repr(result) and "<svg" in result._repr_html_()
    with pytest.raises(InputError, match="exists"):
        sweep(collection, CONCEPTS, truth, **files)


def test_the_six_runs_come_in_order(collection):
    runs = six_runs(collection, CONCEPTS, SMALL | {"threshold": 0.3}, Answers())
    assert list(runs) == [f"run {number}" for number in range(1, 7)]
    assert np.array_equal(runs["run 4"].assigned, runs["run 3"].scores >= -1)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"gamma": [1, "big"]}, "gamma must be"),
        ({"run": []}, "at least one run"),
        ({"plot": "plot.png"}, "SVG"),
        ({"truth": {"stranger": ["cat"]}}, "missing"),
        ({"run": 1, "graph": "folder"}, "only on --run 3 to 6"),
    ],
)
def test_a_bad_sweep_is_refused_before_training(collection, train_data, monkeypatch, wrong, message):
    monkeypatch.setattr(sweeping, "run_course", None)
    with pytest.raises(InputError, match=message):
        sweep(collection, CONCEPTS, **{"truth": train_data.true_concepts()} | wrong)
