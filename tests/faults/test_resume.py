"""A job resumes from every point between stages, though they remove one another's scratch arrays."""

from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np
import pytest
from PIL import Image

import cdk_dask
from cdk_dask.cluster import Cluster
from cdk_dask.paper.svms import fold_layout
from cdk_dask.store import Work, Writer
from tests.synthetic import CONCEPTS, synthetic

SMALL = {"folds": 2, "pool": 20, "positives": 10}
# The plain suite has each recipe, form and layout; the rest are left to the long suite.
QUICK = {(4, True, False), (6, False, True), (None, True, True)}
CASES = [
    pytest.param(*case, marks=() if case in QUICK else pytest.mark.servers)
    for case in product((4, 6, None), (True, False), (True, False))
]


class Interrupt(BaseException):
    pass


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    with cdk_dask.connect():
        yield cdk_dask.ingest(tmp_path_factory.mktemp("data") / "c", **synthetic(80, widths=(9, 14)).inputs())


@pytest.fixture
def recorded(monkeypatch):
    """How often each task has finished."""
    counts, record = Counter(), Work.record
    monkeypatch.setattr(Work, "record", lambda work, task, r: counts.update([task]) or record(work, task, r))
    return counts


def interrupt_at(patch, stops):
    """`stops(point)` says whether to stop there: before or after a stage, or before the commit."""
    run, commit = Cluster.run, Writer.commit

    def passing(point):
        if stops(point):
            raise Interrupt

    def interrupted_run(cluster, stage, *arguments):
        passing(f"before {stage}")
        results = run(cluster, stage, *arguments)
        passing(f"after {stage}")
        return results

    patch.setattr(Cluster, "run", interrupted_run)
    patch.setattr(Writer, "commit", lambda *arguments: passing("commit") or commit(*arguments))


def stumble_through(monkeypatch, action):
    """Repeat `action`, which each time gets one point further, until it finishes."""
    passed = []
    with monkeypatch.context() as patch:
        interrupt_at(patch, lambda point: point not in passed and not passed.append(point))
        while True:
            with suppress(Interrupt):
                result = action()
                assert len(passed) >= 5
                return result


def scores(model, collection):
    return np.stack([cdk_dask.annotate(model, collection, held_out=h).scores for h in (True, False)])


@pytest.mark.parametrize(("run", "compact", "whole"), CASES)
def test_training(collection, tmp_path, monkeypatch, recorded, run, compact, whole):
    monkeypatch.setattr(fold_layout, "FEW_IMAGES", 6000 if whole else 0)

    def train(name):
        few = {"landmarks": 16} if run in (3, 4) else {}
        return cdk_dask.train(collection, CONCEPTS, tmp_path / name, run=run, compact=compact, **few, **SMALL)

    undisturbed = train("undisturbed")
    tasks = recorded.copy()
    resumed = stumble_through(monkeypatch, lambda: train("resumed"))
    assert recorded == tasks + tasks
    assert resumed.verify() == undisturbed.verify()
    np.testing.assert_array_equal(scores(resumed, collection), scores(undisturbed, collection))


def test_adding_a_concept(collection, tmp_path, monkeypatch):
    monkeypatch.setattr(fold_layout, "FEW_IMAGES", 0)
    for name in "undisturbed", "resumed":
        cdk_dask.train(collection, CONCEPTS[:3], tmp_path / name, compact=True, **SMALL)

    def add(name):
        return cdk_dask.train(collection, CONCEPTS, tmp_path / name, add=True)

    resumed = stumble_through(monkeypatch, lambda: add("resumed"))
    np.testing.assert_array_equal(scores(resumed, collection), scores(add("undisturbed"), collection))


def test_ingest_with_a_signed_view_then_gram(collection, tmp_path, monkeypatch, recorded):
    data = synthetic(40)
    data.features["view1"] -= 1
    data.write(tmp_path)
    inputs = data.inputs() | {"features": [tmp_path / "view0.npy", tmp_path / "view1.npy"]}
    undisturbed = cdk_dask.gram(cdk_dask.ingest(tmp_path / "undisturbed", **inputs), iterations=3)
    tasks = recorded.copy()
    stored = stumble_through(monkeypatch, lambda: cdk_dask.ingest(tmp_path / "resumed", **inputs))
    resumed = stumble_through(monkeypatch, lambda: cdk_dask.gram(stored, iterations=3))
    assert recorded == tasks + tasks
    np.testing.assert_array_equal(resumed.cdk.compute(), undisturbed.cdk.compute())


@pytest.mark.servers
def test_ingest_of_pictures_then_an_append(collection, tmp_path, monkeypatch, recorded):
    pictures, random = tmp_path / "pictures", np.random.default_rng(0)
    pictures.mkdir()
    for names, options in ((range(20), {}), (range(20, 25), {"append": True})):
        for name in names:
            Image.fromarray(random.integers(0, 256, (48, 48, 3), np.uint8)).save(pictures / f"{name}.png")
        recorded.clear()
        ingest = partial(cdk_dask.ingest, images=pictures, **options)
        undisturbed = ingest(tmp_path / "undisturbed")
        tasks = recorded.copy()
        resumed = stumble_through(monkeypatch, partial(ingest, tmp_path / "resumed"))
        assert recorded == tasks + tasks
        assert resumed.ids == undisturbed.ids and len(resumed) == names.stop
        for ours, expected in zip(resumed.arrays(), undisturbed.arrays(), strict=True):
            np.testing.assert_array_equal(ours.histograms(), expected.histograms())


@pytest.mark.parametrize("change", ["seed", "concepts", "synonyms", "tags", "features"])
def test_work_from_other_inputs_is_never_reused(collection, tmp_path, monkeypatch, change):
    first = {"collection": collection, "concepts": CONCEPTS, "run": 1, **SMALL}
    data = synthetic(80, widths=(9, 14))
    if change == "tags":
        data.tags[data.ids[0]] = ["cat", "dog", "boat", "tree"]
    if change == "features":
        data.features["view0"][:, 0] += 5
    changes = {"seed": {"seed": 1}, "concepts": {"concepts": CONCEPTS[::-1]}}
    changes["synonyms"] = {"concepts": ["cat: hint0", *CONCEPTS[1:]]}
    second = first | (changes.get(change) or {"collection": cdk_dask.ingest(tmp_path / "c", **data.inputs())})
    with monkeypatch.context() as patch, pytest.raises(Interrupt):
        interrupt_at(patch, lambda point: point == "commit")
        cdk_dask.train(model=tmp_path / "used", **first)
    used, fresh = (cdk_dask.train(model=tmp_path / name, **second) for name in ("used", "fresh"))
    np.testing.assert_array_equal(scores(used, second["collection"]), scores(fresh, second["collection"]))


def test_a_feature_file_that_changed_is_read_again(collection, tmp_path, monkeypatch):
    np.save(tmp_path / "view.npy", np.eye(3))
    with monkeypatch.context() as patch, pytest.raises(Interrupt):
        interrupt_at(patch, lambda point: point == "commit")
        cdk_dask.ingest(tmp_path / "c", tmp_path / "view.npy")
    np.save(tmp_path / "view.npy", np.eye(3)[::-1])
    stored = cdk_dask.ingest(tmp_path / "c", tmp_path / "view.npy")
    np.testing.assert_allclose(stored.features("view").compute(), np.eye(3)[::-1])
