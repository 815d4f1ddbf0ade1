"""The correction by answers, on synthetic arrays."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from cdk_dask.answers.correction import Correction, Likeness, Seen, most_probable, usual_sums


def seen_with(odds, vectors):
    looks, none = Likeness.fit(vectors, standardise=False).looks(vectors), np.zeros(len(odds))
    return Seen(odds, none, none, none, looks)


def corrected(seen, yes=(), no=(), asked=False):
    """The log odds of all images after these answers."""
    usual = usual_sums(Seen(*(values[:, None] for values in seen[:4]), seen.looks))[0]
    rows, present = np.array([*yes, *no]), np.arange(len(yes) + len(no)) < len(yes)
    return seen.odds + Correction.fit(seen.take(rows), present, np.full(len(rows), asked), usual).shift(seen)


@pytest.fixture
def rock():
    """Ten scenes of 60 pictures. The concept is assigned to the first two: concerts, and cliffs."""
    random, scenes = np.random.default_rng(0), np.arange(600) // 60
    vectors = random.normal(size=(10, 100))[scenes] + random.normal(size=(600, 100))
    return seen_with(np.where(scenes < 2, 3, -4) + random.normal(0, 1, 600).clip(-2.5, 2.5), vectors)


@pytest.mark.parametrize("answers", [3, 60])
def test_the_weights_are_the_most_probable_ones(answers):
    random = np.random.default_rng(0)
    odds, match, regions = random.normal(0, 3, (3, answers))
    seen = Seen(odds, 0 * odds, match > 2, regions, random.normal(0, 0.3, (answers, 6)))
    present, features = random.random(answers) < 0.7, seen.features()

    def loss(weights):
        chance = expit(odds)
        errors = np.logaddexp(0, np.where(present, -1, 1) * (odds + features @ weights))
        return np.minimum(chance * (1 - chance) / 0.09, 1) @ errors + weights @ weights / 2

    weights = most_probable(features, odds, present)
    np.testing.assert_allclose(weights, minimize(loss, np.zeros(10)).x, atol=2e-3)
    np.testing.assert_allclose(seen.times(weights), features @ weights, atol=1e-4)


@pytest.mark.parametrize("asked", [False, True])
def test_one_slip_barely_moves_a_sure_concept(rock, asked):
    assert (corrected(rock, no=[rock.odds.argmax()], asked=asked) > 0).sum() >= 118


def test_four_picked_nos_take_one_sense_and_leave_the_other(rock):
    odds = corrected(rock, no=range(4))
    assert (odds[4:60] > 0).mean() < 0.3
    np.testing.assert_array_equal(odds[60:], rock.odds[60:].astype(odds.dtype))


def test_a_yes_shields_the_pictures_that_are_like_it(rock):
    shielded, bare = corrected(rock, no=range(4), yes=range(4, 12)), corrected(rock, no=range(4))
    assert (shielded[12:60] > 0).sum() > (bare[12:60] > 0).sum() + 20


def test_picked_yeses_bring_in_their_own_scene(rock):
    assigned = corrected(rock, yes=range(120, 135)) > 0
    assert assigned[135:180].mean() > 0.3 and not assigned[180:].any()


def test_picked_answers_leave_the_level_alone_and_asked_ones_move_it():
    random = np.random.default_rng(0)
    seen = seen_with(random.normal(-1, 2, 1000), random.normal(size=(1000, 100)))
    wrong, before = np.flatnonzero((seen.odds > 0) & (seen.odds < 1))[:8], (seen.odds > 0).sum()
    assert before - 8 <= (corrected(seen, no=wrong) > 0).sum() <= before
    assert (corrected(seen, no=wrong, asked=True) > 0).sum() < 0.6 * before
    assert abs((corrected(seen, no=wrong, yes=np.argsort(-seen.odds)[:8]) > 0).sum() - before) < 0.05 * before


@pytest.mark.parametrize("asked", [False, True])
def test_answers_move_the_weight_of_the_regions(asked):
    random = np.random.default_rng(0)
    regions = random.normal(0, 2, 500)
    seen = seen_with(np.full(500, 0.5), random.normal(size=(500, 100)))._replace(regions=regions)
    odds = corrected(seen, np.flatnonzero(regions > 0)[:8], np.flatnonzero(regions < 0)[:8], asked)
    assert np.corrcoef(odds, regions)[0, 1] > 0.6
