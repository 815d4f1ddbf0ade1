"""Choosing questions, and learning from their answers. The images are synthetic."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import cdk_dask
from cdk_dask.answers import correction
from cdk_dask.answers import questions as choice
from cdk_dask.answers.questions import Questions
from cdk_dask.api import review
from cdk_dask.errors import InputError
from cdk_dask.measures import mf_samples
from tests.synthetic import CONCEPTS


@pytest.mark.parametrize("answers", [3, 60])
def test_the_correction_is_the_most_probable_one(answers):
    random = np.random.default_rng(0)
    odds, match = random.normal(0, 3, (answers, 6)), random.random(answers) < 0.3
    present, scales = random.random(answers) < 0.7, correction.scales_of(odds)
    features = correction.features_of(odds, 2, match, scales)

    def loss(weights):
        chance = expit(odds[:, 2])
        errors = np.logaddexp(0, np.where(present, -1, 1) * (odds[:, 2] + features @ weights))
        return np.minimum(chance * (1 - chance) / 0.09, 1) @ errors + weights @ weights / 2

    fitted = correction.Correction.fit({2: (odds, match, present)}, scales)
    [weights] = fitted.weights
    np.testing.assert_allclose(weights, minimize(loss, np.zeros(9)).x, atol=1e-3)
    found = fitted.shifts(odds, match[:, None])
    np.testing.assert_allclose(found[:, 0], features @ weights)


def test_one_slip_barely_moves_a_sure_concept():
    odds = np.random.default_rng(0).normal(0, 3, (100, 4))
    features = correction.features_of(odds, 0, odds[:, 0] > 0, correction.scales_of(odds))
    best = [odds[:, 0].argmax()]
    weights = correction._most_probable(features[best], odds[best, 0], np.array([False]))
    assert -1 < (features @ weights)[best[0]] < 0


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
    found = choice.best_questions(features, answered, odds, np.ones(20), shares, 3)
    np.testing.assert_allclose(found, expected)


def test_answers_mend_a_wrong_level_on_the_images_that_were_not_asked(world):
    scores = expit(correction.log_odds(world.annotations.scores) - 4)
    assigned = scores >= world.model.to_frame()["cutoff_tagged"].to_numpy()
    questions, asked = Questions(world.model, world.collection, scores, assigned), []
    for _ in range(5):
        for row, column in questions.next(8, skip=[(row, 4) for row in range(200)]):
            questions.answer(row, column, bool(world.data.truth[row, column]))
            asked.append((row, column))
    assert len(set(asked)) == questions.unapplied == 40
    after = np.column_stack([questions.scores(column)[1] for column in range(4)])
    others = np.setdiff1d(np.arange(200), [row for row, _ in asked])
    truth = world.data.truth[others]
    assert mf_samples(after[others], truth) > mf_samples(assigned[others, :4], truth) + 0.15
    for pair in asked:
        questions.answer(*pair, None)
    np.testing.assert_array_equal(questions.scores(0)[0], scores[:, 0])


@pytest.mark.parametrize("cells", [10**6, 400])
def test_review_asks_each_open_question_once(world, tmp_path, monkeypatch, cells):
    monkeypatch.setattr(review, "_ASKED_CELLS", cells)
    table = cdk_dask.review(world.model, world.collection, ask=30).to_frame().assign(present="yes")
    scores = world.annotations.scores_frame()
    assert [scores.loc[pair] for pair in zip(table["id"], table["concept"], strict=True)] == list(
        table["score"]
    )
    options = {"corrections": table, "run": 1, "folds": 2, "inline": True}
    model = cdk_dask.train(world.collection, [*CONCEPTS, "zebra"], tmp_path / "model", **options)
    rest = cdk_dask.review(model, world.collection, ask=5000).table
    assert len(rest) == (1000 if cells > 1000 else 67 * 5) and not rest.duplicated(["id", "concept"]).any()
    assert (rest["list"] == "reviewed").sum() == 30


@pytest.mark.parametrize("options", [{"ask": 0}, {"ask": 5, "limit": 5}, {"ask": 5, "truth": {}}])
def test_what_does_not_go_with_ask(world, options):
    with pytest.raises(InputError, match="ask"):
        cdk_dask.review(world.model, world.collection, **options)


def test_a_large_collections_first_questions_come_from_a_sample(world, monkeypatch):
    scores, assigned = world.annotations.scores, world.annotations.assigned
    monkeypatch.setattr("cdk_dask.answers.questions._SAMPLE", 101)
    questions = Questions(world.model, world.collection, scores, assigned)
    for row, column in questions.next(10):
        questions.answer(row, column, True)
    for column in range(5):
        questions.answer(1, column, False)
    rest = questions.next(1000, skip=[(2, 0), (3, 0)])
    even = {(row, column) for row in range(0, 200, 2) for column in range(5)}
    assert set(rest) == even - set(questions.answers) - {(2, 0)}
