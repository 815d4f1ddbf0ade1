"""The default recipe through the public API, on synthetic images."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cdk_dask
from cdk_dask.answers.answers import Answers
from cdk_dask.errors import InputError
from cdk_dask.measures import map_by_concept, mf_samples
from cdk_dask.paper.svms import fold_layout
from cdk_dask.recipe.families import with_families
from cdk_dask.training.labelling import label
from tests.synthetic import CONCEPTS, synthetic

DATA, NEW = synthetic(160), synthetic(100, seed=1)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("recipe"), itertools.count()

    def fit(data=DATA, concepts=CONCEPTS, folds=3, **settings):
        place = folder / str(next(numbers))
        collection = cdk_dask.ingest(place / "collection", **data.inputs())
        return cdk_dask.train(collection, concepts, place / "model", folds=folds, **settings), collection

    with cdk_dask.connect():
        yield fit


@pytest.fixture(scope="module")
def base(fit):
    return fit()


def new_scores(model):
    return cdk_dask.annotate(model, **NEW.inputs()).scores


def terms(model, collection, **options):
    return model.score(collection.block(slice(0, len(collection)), list(DATA.features)), **options).parts


def held_out(model, head):
    [part] = model.sets
    return part.arrays.get(f"held_out/{head}")


def matches(data):
    return np.array([[concept in data.tags[name] for concept in CONCEPTS] for name in data.ids])


@pytest.mark.parametrize("settings", [{}, {"compact": True}, {"folds": 1}, {"pool": 30}], ids=str)
def test_it_beats_the_tags_on_its_own_images_and_on_new_ones(fit, settings):
    model, collection = fit(**settings)
    for data, found in (DATA, model.annotate(collection)), (NEW, model.annotate(**NEW.inputs())):
        assert mf_samples(found.assigned, data.truth) > mf_samples(matches(data), data.truth) + 0.15
    assert map_by_concept(model.annotate(NEW.features).scores, NEW.truth) > 0.9


def test_visual_scores_equal_a_dense_exponential_machine(fit):
    model, _ = fit(folds=1, labels=DATA.truth)
    [entry] = model.manifest.sets
    distance = 0
    for name, term in zip(DATA.features, model.svms.terms, strict=True):
        rows = np.vstack([DATA.features[name], NEW.features[name]])
        rows /= rows.sum(axis=1, keepdims=True)
        distance += term.weight * np.abs(rows[:, None] - rows[:160]).sum(axis=2) / 2
    kernel, ones = np.exp(-distance), np.ones((160, 1))
    system = np.block([[kernel[:160] + 0.25 * np.eye(160), ones], [ones.T, 0]])
    solution = np.linalg.solve(system, np.vstack([DATA.truth, np.zeros(4)]))
    fitted, visual = entry.combination, kernel[160:] @ solution[:-1] + solution[-1]
    odds = fitted.base[0] + fitted.slopes["visual"][0] * (visual - fitted.centres["visual"])
    expected = 1 / (1 + np.exp(-np.minimum(odds, 4 * np.arcsinh(odds.clip(0) / 4))))
    np.testing.assert_allclose(model.annotate(NEW.features).scores, expected, atol=5e-3)


def test_blocks_by_fold_give_the_scores_of_the_whole_matrix(fit, monkeypatch):
    whole = new_scores(fit(pool=30)[0])
    monkeypatch.setattr(fold_layout, "FEW_IMAGES", 10)
    np.testing.assert_allclose(new_scores(fit(pool=30, compact=False)[0]), whole, atol=5e-3)


def test_an_images_own_label_never_reaches_its_scores(fit):
    """One view, because the views' weights are learned from many images at once."""
    data = replace(DATA, features={"view0": DATA.features["view0"]})
    data.tags = {name: tags and [*tags, name] for name, tags in data.tags.items()}  # none is tagged in bulk
    row = next(row for row, name in enumerate(data.ids) if data.tags[name] and "cat" not in data.tags[name])
    relabelled = replace(data, tags=data.tags | {data.ids[row]: [*data.tags[data.ids[row]], "cat"]})
    (before, collection), (after, _) = fit(data), fit(relabelled)
    labelling = label(collection, before.by_concept("concepts"), before.manifest.settings, Answers())
    groups = with_families(labelling, before.manifest.settings).groups
    own = groups == groups[row]
    for head in ("visual", "context"):
        change = np.abs(held_out(after, head) - held_out(before, head))[:, 0]
        assert change[own].max() == 0 and change[~own].max() > 0.005


@pytest.mark.parametrize("folds", [1, 3])
def test_random_tags_are_not_recognised_in_the_training_images(fit, folds):
    random = np.random.default_rng(7)
    labels = random.random((160, 4)) < 0.3
    tags = {
        name: [*np.array(CONCEPTS)[row].tolist(), *(f"word{n}" for n in random.integers(150, size=4))]
        for name, row in zip(DATA.ids, labels, strict=True)
    }
    model, collection = fit(replace(DATA, tags=tags), folds=folds)
    found = terms(model, collection)
    assert map_by_concept(found["visual"], labels) < 0.42 > map_by_concept(found["context"], labels)
    seen = terms(model, collection, held_out=False)
    assert map_by_concept(seen["visual"], labels) > 0.8


def test_truth_moves_only_the_cutoffs(fit, base):
    model, _ = fit(truth=dict(list(DATA.true_concepts().items())[:60]))
    np.testing.assert_array_equal(new_scores(model), new_scores(base[0]))
    assert model.by_concept("cutoffs") != base[0].by_concept("cutoffs")


def test_a_threshold_is_the_same_for_every_image(fit):
    found = fit(threshold=0.3)[0].annotate(**NEW.inputs())
    np.testing.assert_array_equal(found.assigned, found.scores >= 0.3)


def test_corrections_settle_their_images_and_teach_the_others(fit, base):
    rows = np.flatnonzero(DATA.truth[:, 1])
    wrong = np.flatnonzero(matches(DATA)[:, 0])
    table = pd.DataFrame(
        [(DATA.ids[row], "cat", "yes") for row in rows]
        + [(DATA.ids[row], "cat", "no") for row in np.setdiff1d(wrong, rows)],
        columns=["id", "concept", "present"],
    )
    model, collection = fit(corrections=table)
    assigned = model.annotate(collection).assigned[:, 0]
    assert assigned[rows].all() and not assigned[np.setdiff1d(wrong, rows)].any()
    assert model.summary()["answers"] == len(table)
    dogs = NEW.truth[:, 1:2]
    before, after = (map_by_concept(m.annotate(NEW.features).scores[:, :1], dogs) for m in (base[0], model))
    assert before < 0.5 and after > 0.85


def test_adding_and_dropping_concepts_leaves_the_others_alone(fit):
    model, collection = fit(concepts=CONCEPTS[:3])
    before = model.annotate(**NEW.inputs())
    grown = cdk_dask.train(collection, ["tree"], model.store.root, add=True).annotate(**NEW.inputs())
    np.testing.assert_array_equal(grown.scores[:, :3], before.scores)
    np.testing.assert_array_equal(grown.assigned[:, :3], before.assigned)
    assert mf_samples(grown.assigned[:, 3:], NEW.truth[:, 3:]) > 0.85

    shrunk = cdk_dask.drop_concepts(model.store.root, "dog").annotate(**NEW.inputs())
    assert shrunk.concepts == ["cat", "boat", "tree"]
    np.testing.assert_array_equal(shrunk.scores, grown.scores[:, [0, 2, 3]])
    np.testing.assert_array_equal(shrunk.assigned, grown.assigned[:, [0, 2, 3]])


def test_a_concept_without_positives_is_reported_and_never_assigned(fit, caplog):
    model, _ = fit(concepts=["cat", "unicorn"])
    assert "never be assigned: unicorn" in caplog.text
    found = model.annotate(NEW.features, ids=NEW.ids, tags=dict.fromkeys(NEW.ids, ["unicorn"]), top=2)
    assert found.assigned[:, 0].all() and not found.assigned[:, 1].any()


def test_untagged_images_are_not_negatives(fit):
    data = synthetic(240, untagged=0.5)
    model, collection = fit(data)
    bare = np.array([not data.tags[name] for name in data.ids])
    found = model.annotate(collection)
    assert found.visual_only == bare.sum()
    assert mf_samples(found.assigned[bare], data.truth[bare]) > 0.8


def test_given_labels_need_no_tags_and_must_fit(fit):
    bare = replace(DATA, tags=None)
    found = fit(bare, labels=DATA.truth)[0].annotate(NEW.features)
    assert (found.assigned == NEW.truth).mean() > 0.9
    with pytest.raises(InputError, match="160 images x 4 concepts"):
        fit(bare, labels=DATA.truth[1:])


DEGENERATE = {
    "two images": [["cat"], ["dog"]],
    "fewer images than folds": [["cat", "a"], ["dog", "a"], ["cat"], [], ["b"]],
    "one tag on all": [["cat"]] * 12,
    "no shared keyword": [["cat"], ["dog"], *([f"word{n}"] for n in range(10))],
}


@pytest.mark.parametrize("folds", [1, 10])
@pytest.mark.parametrize("case", DEGENERATE)
def test_a_degenerate_collection_keeps_its_tags(fit, case, folds):
    data = synthetic(len(DEGENERATE[case]))
    data.tags = dict(zip(data.ids, DEGENERATE[case], strict=True))
    model, collection = fit(data, folds=folds)
    assert model.annotate(collection).assigned[matches(data)].all()
    scores = new_scores(model)
    assert ((scores >= 0) & (scores <= 1)).all()


@pytest.mark.parametrize("value", [0, 1])
def test_features_that_say_nothing_leave_the_tags_in_charge(fit, value):
    data = replace(DATA, features={"flat": np.full((160, 5), value) + np.eye(160, 5)})
    model, collection = fit(data)
    found = model.annotate(collection)
    assert found.assigned[matches(data)].all()
    assert map_by_concept(found.scores, data.truth) > map_by_concept(matches(data) * 1.0, data.truth)


def test_one_concept_is_not_given_to_every_image(fit):
    found = fit(concepts=["cat"])[0].annotate(**NEW.inputs())
    assert (found.assigned == NEW.truth[:, :1]).mean() > 0.85
