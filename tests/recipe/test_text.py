"""An image-text model as evidence. The embeddings and the model are synthetic."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import cdk_dask
from cdk_dask.errors import InputError
from cdk_dask.measures import map_by_concept, mf_samples
from cdk_dask.recipe import text
from tests.recipe.worded import direction, read, worded
from tests.synthetic import CONCEPTS

DATA = worded()
BARE = replace(DATA, tags=None)


def test_with_no_tags_the_score_is_the_cosine_with_the_centred_text(learn):
    _, found = learn(BARE, text=True)
    prompts = text.PROMPTS * len(text.REFERENCE)
    reference = read("", [prompts[n].format(word) for n, word in enumerate(text.REFERENCE)]).mean(axis=0)
    texts, pictures = np.array([direction(name) - reference for name in CONCEPTS]), DATA.features["embedding"]
    cosines = pictures @ texts.T / np.outer(np.linalg.norm(pictures, axis=1), np.linalg.norm(texts, axis=1))
    agreeing = np.isclose(found.scores, expit(0.95 * 30 * cosines - 3.8), atol=0.03)
    assert agreeing.mean() > 0.98  # the others look blank by chance
    assert mf_samples(found.assigned, DATA.truth) > 0.9


def test_with_no_tags_and_no_text_model_there_is_nothing_to_learn(learn):
    with pytest.raises(InputError, match="0 tagged images.*--embedded-by"):
        learn(BARE)
    with pytest.raises(InputError, match="0 tagged images"):
        learn(BARE, text=True, run=1)


def test_one_concept_scores_the_same_alone_and_among_others(learn):
    (_, alone), (_, among) = learn(BARE, ["dog"], text=True), learn(BARE, text=True)
    np.testing.assert_allclose(alone.scores[:, 0], among.scores[:, 1], atol=1e-5)
    assert (alone.assigned[:, 0] == DATA.truth[:, 1]).mean() > 0.9


def test_text_and_tags_together_beat_sparse_tags_and_explain_themselves(learn, tmp_path):
    data = worded(rate=0.1)
    (model, found), (_, blind) = learn(data, text=True), learn(data)
    assert mf_samples(found.assigned, data.truth) > max(0.9, mf_samples(blind.assigned, data.truth) + 0.2)
    assert found.scores.sum() == pytest.approx(data.truth.sum(), rel=0.3)
    row = next(n for n, name in enumerate(data.ids) if data.truth[n, 0] and "cat" not in data.tags[name])
    why = cdk_dask.explain(model, tmp_path / "0" / "collection", data.ids[row], "cat")
    assert why.parts["text"] > 2 and why.note is None
    assert expit(sum(why.parts.values())) == pytest.approx(found.scores[row, 0], abs=0.03)


@pytest.mark.parametrize("line", ["cat", "zork: feline", "zork :: a small feline"])
def test_a_concept_with_no_tagged_image_is_found_by_its_words_and_moves_no_other(learn, tmp_path, line):
    data = worded(words=["unrelated", *CONCEPTS[1:]])
    model, before = learn(data, CONCEPTS[1:], text=True)
    collection = tmp_path / "0" / "collection"
    after = cdk_dask.train(collection, [line], model.store.root, add=True, inline=True).annotate(collection)
    np.testing.assert_array_equal(after.scores[:, :3], before.scores)
    assert map_by_concept(after.scores[:, 3:], data.truth[:, :1]) > 0.9 and after.assigned[:, 3].any()


@pytest.mark.parametrize(
    "names", [["zork", "blip", "quux", "fnord"], ["dog", "boat", "tree", "cat"]], ids=str
)
def test_names_that_the_model_cannot_know_are_learned_from_the_tags(learn, names):
    data = worded(words=names, rate=0.7)
    (_, found), (_, blind) = learn(data, names, text=True), learn(data, names)
    np.testing.assert_allclose(found.scores, blind.scores, atol=0.05)
    assert map_by_concept(found.scores, data.truth) > 0.85


def test_a_tag_that_tells_no_pictures_apart_spreads_only_if_the_text_sees_it_in_all(learn):
    on = np.random.default_rng(1).random(400) < 0.3
    tags = {
        name: ["tree"] * int(told) + [f"word{row}"]
        for row, (name, told) in enumerate(zip(DATA.ids, on, strict=True))
    }
    noise = DATA.features["embedding"] - np.outer(0.22 * DATA.truth[:, 3], direction("tree"))
    faint, clear = (
        learn(
            replace(DATA, tags=tags, features={"embedding": noise + size * direction("tree")}),
            ["tree"],
            text=True,
        )[1]
        for size in (0.08, 0.25)
    )
    np.testing.assert_array_equal(faint.assigned[:, 0], on)
    assert clear.assigned.mean() > 0.9


def test_a_tag_in_another_language_speaks_for_the_concept(learn):
    model, _ = learn(worded(words=["gato", "perro", "barco", "árbol"], rate=0.8), text=True)
    inputs = {"features": DATA.features["embedding"][:1], "tags": [["perro", "chatter1"]]}
    weights = {
        name: cdk_dask.explain(model, concept=name, **inputs).parts["context"] for name in ("dog", "cat")
    }
    assert weights["dog"] > 0.15 > 0.05 > weights["cat"]


def test_a_blank_picture_gets_nothing_though_it_suits_a_concept_a_little(learn):
    model, _ = learn(DATA, text=True)
    pictures = np.array(
        [direction("noise") + 0.13 * direction("cat") + s * direction("blank") for s in (0, 0.3)]
    )
    assert model.annotate(pictures).assigned.any(axis=1).tolist() == [True, False]


def test_a_setting_on_embeddings_has_an_effect_or_is_refused(learn):
    data = worded()
    assert np.abs(learn(data, folds=2)[1].scores - learn(data)[1].scores).max() > 0.01
    with pytest.raises(cdk_dask.CdkError, match="--pool has no effect"):
        learn(data, pool=50)
