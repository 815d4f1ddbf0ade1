from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics

from cdk_dask import measures


@pytest.fixture
def sample():
    random = np.random.default_rng(0)
    truth = random.random((60, 9)) < 0.3
    truth[0], truth[:, 0] = False, False
    return random.normal(size=truth.shape) + truth, truth


@pytest.mark.parametrize("cells", [20, 2**18])
def test_without_ties_the_measures_equal_scikit_learns(sample, monkeypatch, cells):
    monkeypatch.setattr(measures, "_CELLS_PER_BLOCK", cells)
    scores, truth = sample
    assigned, images = scores > 1, truth.any(axis=1)
    by_image = metrics.average_precision_score(truth[images], scores[images], average="samples")
    assert measures.map_by_image(scores, truth) == pytest.approx(by_image)
    by_concept = metrics.average_precision_score(truth[:, 1:], scores[:, 1:])
    assert measures.map_by_concept(scores, truth) == pytest.approx(by_concept)
    samples = metrics.f1_score(truth[images], assigned[images], average="samples")
    assert measures.mf_samples(assigned, truth) == pytest.approx(samples)
    concepts = metrics.f1_score(truth[:, 1:], assigned[:, 1:], average="macro")
    assert measures.mf_concepts(assigned, truth) == pytest.approx(concepts)

    five = scores >= np.sort(scores)[:, [-5]]
    precision, recall, _, _ = metrics.precision_recall_fscore_support(truth[:, 1:], five[:, 1:])
    p, r = precision.mean(), recall.mean()
    assert measures.top_measures_of(measures.count_top_cells(scores, truth)) == pytest.approx(
        (p, r, 2 * p * r / (p + r), sum(recall > 0))
    )


def test_with_ties_average_precision_is_the_mean_over_every_order():
    random = np.random.default_rng(1)
    scores, truth = random.integers(3, size=(40, 5)), random.random((40, 5)) < 0.5
    truth[:, 0] |= ~truth.any(axis=1)

    def plain(row, true, tie_break):
        ranks = 1 + np.flatnonzero(true[np.lexsort((tie_break, -row))])
        return np.mean([found / rank for found, rank in enumerate(ranks, 1)])

    rows = zip(scores, truth, strict=True)
    expected = [np.mean([plain(*row, order) for order in permutations(range(5))]) for row in rows]
    np.testing.assert_allclose(measures.ap_by_image(scores, truth), expected)


def test_equal_scores_gain_nothing_from_the_order_of_the_concepts():
    truth = np.arange(10)[None] < 2
    scores = np.zeros(truth.shape)
    assert measures.map_by_image(scores, truth) == pytest.approx(
        measures.map_by_image(scores, truth[:, ::-1])
    )
    assert measures.top_measures_of(measures.count_top_cells(scores, truth)) == (0, 0, 0, 0)


def test_what_has_no_truth_has_no_value(sample):
    scores, truth = sample
    assert np.isnan(measures.ap_by_image(scores, truth)[0])
    assert np.isnan(measures.f1_by_concept(scores > 0, truth)[0])
    assert np.isnan(measures.map_by_image(scores, np.zeros_like(truth)))
