"""The recipe's numerics, each against a plain dense computation or a world with known parameters."""

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.linear_model import Ridge

from cdk_dask.measures import mf_samples
from cdk_dask.recipe import keywords, least_squares, positive_unlabelled
from cdk_dask.recipe.calibration import Signals, probabilities
from cdk_dask.recipe.cutoffs import common_level, easing, own_cutoffs, refine_cutoffs, towards
from cdk_dask.recipe.histograms import view_weights
from cdk_dask.recipe.keywords import COMPLETION, completed
from cdk_dask.recipe.tag_calibration import calibrate_on_tags


def dense_machine(kernel, targets):
    ones = np.ones((len(kernel), 1))
    system = np.block([[kernel + least_squares.RIDGE * np.eye(len(kernel)), ones], [ones.T, 0]])
    solution = np.linalg.solve(system, [*targets, 0])
    return solution[:-1], solution[-1]


@pytest.mark.parametrize(("extras", "offset"), [(0, 0), (1, 0), (17, 0), (17, 1000)])
def test_the_pool_solver_equals_the_whole_linear_system(extras, offset, monkeypatch):
    monkeypatch.setattr(least_squares, "_BAND", 16)
    random = np.random.default_rng(0)
    points, targets = random.normal(size=(40 + extras, 9)) / 3, random.random(40 + extras)
    kernel = (points @ points.T + offset).astype(np.float32)
    solver = least_squares.PoolSolver(kernel[:40, :40])
    duals, intercept = solver.fit(kernel[40:, :40], kernel[40:, 40:], targets)
    expected, expected_intercept = dense_machine(kernel.astype(float), targets)
    np.testing.assert_allclose(duals, expected, atol=5e-3 if offset else 1e-4)
    assert intercept == pytest.approx(expected_intercept, abs=1e-3)


def test_left_out_scores_equal_refitting_without_each_image():
    random = np.random.default_rng(0)
    points, targets = random.normal(size=(25, 9)) / 3, random.random(25)
    kernel = points @ points.T
    solver = least_squares.PoolSolver(kernel)
    duals, _ = solver.fit(kernel[:0], kernel[:0, :0], targets)
    for image, found in enumerate(solver.left_out(duals[None], targets[None])[0]):
        others = np.arange(25) != image
        refitted, intercept = dense_machine(kernel[np.ix_(others, others)], targets[others])
        assert found == pytest.approx(kernel[image, others] @ refitted + intercept, abs=1e-5)


def test_keyword_models_equal_ridge_regression_without_the_naming_keyword(monkeypatch):
    monkeypatch.setattr(keywords, "TOLERANCE", 1e-5)
    random = np.random.default_rng(0)
    present = random.random((90, 14)) < 0.35
    labels = present[:, 0] = present[:, 1] & (random.random(90) < 0.8)
    incidence, own, groups = (
        sparse.csr_array(present.astype(np.float32)),
        np.arange(14) == 0,
        np.arange(90) % 3,
    )
    rarity = keywords.keyword_rarity(incidence)
    learner = keywords.KeywordLearner(incidence, rarity, groups)
    by_fold, lengths = learner.fit(own, labels)
    weights, scores = by_fold.mean(axis=1), present @ by_fold / lengths[:, None]
    np.testing.assert_allclose(learner.held_out(by_fold) / lengths, scores[range(90), groups], atol=1e-6)

    rows = present * ~own * (1 + np.log((1 + present.any(axis=1).sum()) / (1 + present.sum(axis=0))))
    usable = rows.any(axis=1)
    rows[usable] /= np.linalg.norm(rows[usable], axis=1, keepdims=True)
    for fold in range(3):
        seen = usable & (groups != fold)
        ridge = Ridge(keywords.RIDGE, fit_intercept=False)
        ridge.fit(rows[seen], labels[seen] - labels[seen].mean())
        np.testing.assert_allclose(scores[:, fold], ridge.predict(rows), atol=1e-4)
    as_new = keywords.keyword_scores(incidence, rarity, weights[:, None], sparse.csr_array(own[:, None]))
    np.testing.assert_allclose(as_new[:, 0], scores.mean(axis=1), atol=1e-5)


def test_completion_adds_the_keyword_score_at_a_fixed_share_of_the_spread():
    labels, keyword = np.arange(50) % 5 == 0, np.random.default_rng(0).normal(3, 7, 50)
    added = completed(labels, keyword) - labels
    assert (added.mean(), added.std()) == pytest.approx((0, COMPLETION * 0.4))
    assert np.corrcoef(added, keyword)[0, 1] == pytest.approx(1)
    np.testing.assert_array_equal(completed(labels, np.ones(50)), labels)


def test_view_weights_follow_use_and_not_scale():
    random = np.random.default_rng(0)
    useful, noise = random.normal(size=(2, 200, 6))
    labels = useful @ random.normal(size=(6, 8)) > 1
    grams = [useful @ useful.T, noise @ noise.T, np.ones((200, 200))]
    weights = view_weights(grams, labels)
    kernel = np.tensordot(weights, grams, 1)
    assert kernel.diagonal().mean() - kernel.mean() == pytest.approx(1)
    assert weights[0] > 20 * weights[1] and weights[2] == 0
    np.testing.assert_allclose(view_weights([grams[0] * 9, *grams[1:]], labels) * [9, 1, 1], weights)


def test_the_tag_likelihood_finds_the_optimum_that_a_general_optimiser_does():
    random = np.random.default_rng(0)
    features, effort = np.column_stack([np.ones(900), random.normal(size=900)]), random.normal(size=900) / 3
    labels = random.random(900) < expit(features @ [0, 2] - 1) * expit(effort)
    prior = positive_unlabelled.Prior(np.array([0, 1, -1.0]), np.ones(3), np.array([1, 0.5, 0.7]))
    evidence = positive_unlabelled.TagSample(features, -1, effort, labels, np.ones(900))

    def loss(parameters):
        chance = expit(features @ parameters[:2] - 1) * expit(effort + parameters[2])
        penalty = (((parameters - prior.mean) / prior.concept_deviation) ** 2).sum() / 2
        return penalty - np.log(np.where(labels, chance, 1 - chance)).sum()

    [found], _ = positive_unlabelled.fit_concepts([evidence], prior, prior.mean)
    np.testing.assert_allclose(found, optimize.minimize(loss, prior.mean).x, atol=0.03)


def world(rate, clustered=False):
    """The truth, then the evidence: a concept that is there is tagged with chance `rate`."""
    random = np.random.default_rng(0)
    truth = random.random((3000, 6)) < np.linspace(0.05, 0.3, 6)
    labels = truth & (random.random(truth.shape) < rate)
    visual, keyword = random.normal(size=(2, *truth.shape))
    scores = {"visual": visual + 2.5 * truth, "keywords": keyword + (4 * labels if clustered else truth)}
    return truth, Signals(scores, labels, np.full(3000, 5))


def scored(fitted, signals):
    return probabilities(fitted.calibration.parts(signals).values())


@pytest.mark.parametrize(("rate", "clustered"), [(0.25, False), (0.7, False), (0.25, True)])
def test_calibration_recovers_prevalence_though_tags_are_missing(rate, clustered):
    truth, signals = world(rate, clustered)
    fitted, unmatched = calibrate_on_tags(signals, {}), ~signals.match
    untagged = scored(fitted, signals.without_tags())
    np.testing.assert_allclose(untagged.mean(axis=0), truth.mean(axis=0), rtol=0.2, atol=0.015)
    assert scored(fitted, signals)[unmatched].mean() == pytest.approx(truth[unmatched].mean(), rel=0.3)


def test_complete_labels_are_calibrated_as_they_stand():
    truth, signals = world(1)
    scores = scored(calibrate_on_tags(signals, {}, complete=True), signals._replace(match=truth & False))
    np.testing.assert_allclose(scores.mean(axis=0), truth.mean(axis=0), rtol=0.05)


def test_cutoffs_come_near_the_best_in_hindsight_and_truth_repairs_bad_ones():
    truth, signals = world(0.3)
    fitted = calibrate_on_tags(signals, {})
    scores, tagged = scored(fitted, signals), np.ones(3000, bool)
    own, least = own_cutoffs(scores, signals.match, fitted.unseen, tagged=True)
    cutoffs = np.maximum(towards(own, common_level(own, scores)), least)
    best = max(mf_samples(scores >= level, truth) for level in np.linspace(0.02, 0.9, 45))
    assert mf_samples(scores >= cutoffs * easing(scores), truth) > best - 0.02

    bad = np.full((6, 2), 0.9)
    refined = refine_cutoffs(bad, scores[:300], truth[:300], tagged[:300])
    assert mf_samples(scores >= 0.9 * easing(scores), truth) < best - 0.1
    assert mf_samples(scores >= refined[:, 1] * easing(scores), truth) > best - 0.06
    np.testing.assert_array_equal(refined[:, 0], bad[:, 0])


def test_a_lone_concept_and_an_absent_one_keep_their_cutoffs_up():
    """The F measure by image would give the first to every image, and its own F measure would the second."""
    random, match = np.random.default_rng(0), np.zeros((2000, 1), bool)
    for scores, share in (random.beta(0.3, 1.5, match.shape), 0.35), (random.beta(0.3, 100, match.shape), 0):
        own, least = own_cutoffs(scores, match, np.zeros(1), tagged=True)
        assert (scores >= np.maximum(towards(own, common_level(own, scores)), least)).mean() <= share
