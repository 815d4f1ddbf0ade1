"""Trees, groups, boilerplate and many concepts, through the public API. All the data is synthetic."""

from dataclasses import replace

import numpy as np
import pytest

import cdk_dask
from cdk_dask.measures import map_by_concept, mf_samples
from cdk_dask.recipe import calibrate
from cdk_dask.recipe.shared_text import without_texts
from cdk_dask.tags import TagLists
from cdk_dask.training.steps import Training
from tests.recipe.worded import COLUMNS, direction, worded
from tests.synthetic import CONCEPTS

DATA = worded(rate=0.5)
PETS = ["pet", "pet|cat", "pet|dog", "boat", "tree"]


@pytest.mark.parametrize(("text", "settings"), [(True, {}), (False, {}), (False, {"run": 1})], ids=str)
def test_a_child_is_never_assigned_without_its_parent(learn, text, settings):
    model, found = learn(DATA, PETS, text=text, **settings)
    best = model.annotate(DATA.features, top=2)
    assert (best.assigned.sum(axis=1) == 2).all() and model.learned.all()
    for each in found, best, model.annotate(DATA.features, threshold=0.2):
        assert (each.scores[:, 0] >= each.scores[:, 1:3].max(axis=1)).all()
        assert (each.assigned[:, 0] >= each.assigned[:, 1:3].any(axis=1)).all()
    assert map_by_concept(found.scores[:, :1], DATA.truth[:, :2].any(axis=1, keepdims=True)) > 0.75


def test_a_parent_that_is_added_later_follows_its_children(learn, tmp_path):
    model, _ = learn(DATA, PETS[1:])
    grown = cdk_dask.train(tmp_path / "0" / "collection", PETS, model.store.root, add=True, inline=True)
    found = grown.annotate(DATA.features)
    np.testing.assert_array_equal(found.assigned[:, -1], found.assigned[:, :2].any(axis=1))


def single_label(members, images=500):
    """Each image shows one of the first `members` concepts, or else none, and half are tagged with it."""
    random, data = np.random.default_rng(0), worded(images)
    truth = random.integers(4, size=images)[:, None] == np.arange(members)
    looks = np.array(list(map(direction, CONCEPTS[:members])))
    vectors = 0.2 * truth @ looks + random.normal(size=(images, COLUMNS)) / COLUMNS**0.5
    told = truth & (random.random(truth.shape) < 0.5)
    words = np.array(CONCEPTS[:members])
    tags = {name: [*words[row].tolist(), name] for name, row in zip(data.ids, told, strict=True)}
    return replace(data, features={"embedding": np.float32(vectors)}, tags=tags, truth=truth)


@pytest.mark.parametrize("members", [2, 3, 4])
def test_an_image_gets_one_of_a_group_or_none(learn, members):
    data = single_label(members)
    (model, found), (_, flat) = (
        learn(data, [*mark, *CONCEPTS[:members]], text=True) for mark in (["@one-of"], [])
    )
    assert found.scores.sum(axis=1).max() <= 1 + 1e-6 and found.assigned.sum(axis=1).max() == 1
    shown = data.truth.any(axis=1)
    assert (found.assigned == data.truth)[shown].all(axis=1).mean() > 0.9
    assert found.assigned[~shown].sum() <= flat.assigned[~shown].any(axis=1).sum()
    assert (model.manifest.sets[0].combination.nones[0] < -1) == (members == 4)


def captioned(tmp_path, captions):
    inputs = DATA.inputs() | {"tags": None, "captions": dict(zip(DATA.ids, captions, strict=True))}
    collection = cdk_dask.ingest(tmp_path / "c", **inputs, inline=True)
    model = cdk_dask.train(collection, CONCEPTS, tmp_path / "m", inline=True)
    return model, collection, model.annotate(collection)


HONEST = [
    f"we saw this {' and '.join(np.array(CONCEPTS)[row]) or 'x' * n}" for n, row in enumerate(DATA.truth)
]


@pytest.mark.parametrize(
    "junk",
    ["Hire a boat from us", "Boat Weekly no. {n}", "{honest}. Page {n} of 400 | Ask for the boat price"],
)
def test_text_that_unrelated_pictures_share_is_no_evidence(tmp_path, caplog, junk):
    captions = [junk.format(n=n, honest=each) if n < 60 else each for n, each in enumerate(HONEST)]
    model, collection, found = captioned(tmp_path, captions)
    wrong = np.flatnonzero(~DATA.truth[:60, 2])
    assert found.assigned[wrong, 2].mean() < 0.15
    assert "discounted" in caplog.text and any("boat" in text.lower() for text, _ in model.shared_texts)
    assert not {"we saw this cat", "we saw this boat"} & set(dict(model.shared_texts))  # those look alike
    why = cdk_dask.explain(model, collection, DATA.ids[wrong[0]], "boat")
    assert "counts for nothing" in why.note and not why.matched
    new = DATA.features["embedding"][wrong[:1]]
    alone, beside = (model.annotate(new, captions=[c]).scores for c in ("", junk.format(n=9999, honest="")))
    np.testing.assert_array_equal(alone, beside)


def test_only_the_shared_sentence_is_taken_out():
    tags = TagLists.from_lists([["zoom", "Click here to zoom 2x"], []], ["A dog. Click here to zoom 4x!", ""])
    assert without_texts(tags, ["click here to zoom 8x"]).to_lists() == [["zoom", "A dog. "], []]


def test_no_one_source_switches_the_text_off_but_many_do(learn, tmp_path):
    rows = np.flatnonzero(~DATA.truth[:, 0])[:120]
    bare = {name: [tag for tag in tags if tag != "cat"] for name, tags in DATA.tags.items()}
    model, found = learn(replace(DATA, tags=bare | {DATA.ids[n]: ["cat", "trip"] for n in rows}), text=True)
    assert not model.text_off and map_by_concept(found.scores[:, :1], DATA.truth[:, :1]) > 0.8
    model, _ = learn(
        replace(DATA, tags=bare | {DATA.ids[n]: ["cat", *bare[DATA.ids[n]]] for n in rows}), text=True
    )
    assert list(model.text_off) == model.summary()["text model off"] == ["cat"]
    assert (
        "text model is off" in cdk_dask.explain(model, tmp_path / "1" / "collection", DATA.ids[0], "cat").note
    )


def test_complete_titles_are_not_outvoted_by_a_text_that_fits_every_image(learn):
    data = single_label(4)
    data.features["embedding"] += np.float32(0.1 * sum(map(direction, CONCEPTS)))
    data.tags = {
        name: [CONCEPTS[n], name, name + "b"] for name, n in zip(data.ids, data.truth.argmax(1), strict=True)
    }
    assert mf_samples(learn(data, text=True)[1].assigned, data.truth) > 0.98


@pytest.mark.parametrize("text", [False, True])
def test_the_batches_of_concepts_change_nothing(learn, monkeypatch, text):
    whole = learn(DATA, text=text)[1]
    monkeypatch.setattr(Training, "concept_batch", 3)
    in_batches = learn(DATA, text=text)[1]
    np.testing.assert_allclose(in_batches.scores, whole.scores, atol=5e-3)
    monkeypatch.setattr(calibrate, "PRIOR_CONCEPTS", 2)
    assert (learn(DATA, text=text)[1].assigned == whole.assigned).mean() > 0.93


def test_a_warning_lists_a_few_names_and_a_count(learn, caplog):
    learn(DATA, ["cat", *(f"unknown{n}" for n in range(30))])
    assert "unknown4 and 25 more" in caplog.text
