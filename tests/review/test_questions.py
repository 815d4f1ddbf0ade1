"""Choosing questions. The images are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cdk_dask
from cdk_dask.answers import questions as choice
from cdk_dask.api import asking
from cdk_dask.api.preview import Preview
from cdk_dask.errors import InputError
from tests.synthetic import CONCEPTS

QUICK = {"folds": 2, "inline": True, "overwrite": True, "reuse": True}


def test_each_question_is_the_best_given_those_before_it():
    random = np.random.default_rng(0)
    features, answered, odds, shares = *np.split(random.normal(size=(25, 4)), [20]), *random.random((2, 20))
    chance, expected = expit(odds), []
    precision = np.eye(4) + 0.2 * answered.T @ answered

    def doubt(precision):
        return shares @ np.einsum("ij,jk,ik->i", features, np.linalg.inv(precision), features)

    for _ in range(3):
        after = [
            precision + p * (1 - p) * np.outer(row, row) for row, p in zip(features, chance, strict=True)
        ]
        worth = (1 - chance) + choice.MOVED / choice.NEARNESS * (
            doubt(precision) - np.array(list(map(doubt, after)))
        )
        worth[[number for _, number in expected]] = -1
        expected.append((worth.max(), worth.argmax()))
        precision = after[worth.argmax()]
    found = choice._one_by_one(features, answered, odds, np.ones(20), shares, 3)
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("rows", [200, 67])
def test_review_asks_each_open_question_once(world, tmp_path, monkeypatch, rows):
    monkeypatch.setattr(asking, "_MOST_ROWS", rows)
    table = cdk_dask.review(world.model, world.collection, ask=30).to_frame().assign(present="yes")
    scores = world.annotations.scores_frame()
    pairs = zip(table["id"], table["concept"], strict=True)
    np.testing.assert_allclose([scores.loc[pair] for pair in pairs], table["score"], atol=1e-6)
    options = {"corrections": table, "run": 1, "folds": 2, "inline": True}
    model = cdk_dask.train(world.collection, [*CONCEPTS, "zebra"], tmp_path / "model", **options)
    rest = cdk_dask.review(model, world.collection, ask=5000).table
    assert len(rest) == rows * 5 and not rest.duplicated(["id", "concept"]).any()
    assert (rest["list"] == "reviewed").sum() == 30


@pytest.mark.parametrize("options", [{"ask": 0}, {"ask": 5, "limit": 5}, {"ask": 5, "truth": {}}])
def test_what_does_not_go_with_ask(world, options):
    with pytest.raises(InputError, match="ask"):
        cdk_dask.review(world.model, world.collection, **options)


def test_a_large_collections_first_questions_come_from_a_sample(world, monkeypatch):
    monkeypatch.setattr("cdk_dask.api.preview._SAMPLE", 101)
    questions = Preview(world.model, world.collection)
    for row, column in questions.next(10):
        questions.answer(row, column, True)
    for column in range(5):
        questions.answer(1, column, False)
    rest = questions.next(1000, skip=[(2, 0), (3, 0)])
    even = {(row, column) for row in range(0, 200, 2) for column in range(5)}
    assert set(rest) == even - set(questions.answers) - {(2, 0)}


def test_only_answers_to_our_questions_count_as_asked(world, tmp_path):
    def origins(table, **options):
        model = cdk_dask.train(
            world.collection, CONCEPTS, tmp_path / "m", corrections=table, **options, **QUICK
        )
        return [each.asked for each in model.answers.all]

    def review(**options):
        return cdk_dask.review(tmp_path / "m", world.collection, **options).to_frame()

    assert origins(None) == []
    own = pd.DataFrame({"id": world.data.ids[:8], "concept": "cat", "present": "no"})
    assert origins(own) == [False] * 8
    assert origins(review(ask=6).head(6)[["id", "concept"]].assign(present="yes")) == [False] * 8 + [True] * 6
    table = review(ask=4).assign(present="no")
    assert sorted(origins(table)) == [False] * 8 + [True] * 10
    assert sorted(origins(table, forget_answers=True)) == [False] * 14 + [True] * 4
