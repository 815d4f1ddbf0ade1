"""The model of embeddings, against dense kernel ridge regression. The embeddings are synthetic."""

from dataclasses import replace

import numpy as np
import pytest

from cdk_dask.measures import map_by_concept
from cdk_dask.recipe import embeddings
from cdk_dask.recipe.calibration import probabilities
from cdk_dask.training.folds import draw_groups
from tests.recipe.worded import worded
from tests.synthetic import synthetic

DATA, NEW = worded(120, rate=0.8), worded(30, seed=1)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("landmarks", [120, 50])
def test_scores_equal_dense_kernel_ridge_regression_by_fold(learn, monkeypatch, landmarks):
    monkeypatch.setattr(embeddings, "LANDMARKS", landmarks)
    monkeypatch.setattr(embeddings, "BAND", 7)
    model, _ = learn(replace(DATA, tags=None), labels=DATA.truth)
    arrays, [ridge] = model.sets[0].arrays, model.manifest.shared["ridge"]
    vectors = unit(np.vstack([DATA.features["embedding"], NEW.features["embedding"]]).astype(float))
    chosen = (arrays.get("ridge/landmarks") @ vectors.T).argmax(axis=1)
    points = unit(vectors - vectors[chosen].mean(axis=0))
    cross = np.exp(1.25 * (points @ points[chosen].T - 1))
    centred = cross - cross[chosen].mean(axis=0)
    kernel = centred @ np.linalg.solve(cross[chosen], centred.T)
    groups, targets = draw_groups(np.ones(120, bool), 10, 0), DATA.truth - DATA.truth.mean(axis=0)
    by_fold = []
    for seen in (np.flatnonzero(groups != fold) for fold in range(10)):
        duals = np.linalg.solve(kernel[np.ix_(seen, seen)] + ridge * np.eye(len(seen)), targets[seen])
        by_fold.append(kernel[:, seen] @ duals)
    np.testing.assert_allclose(
        arrays.get("held_out/embedding"), np.array(by_fold)[groups, range(120)], atol=1e-3
    )
    fitted = model.manifest.sets[0].combination
    odds = fitted.base[0] + fitted.slopes["embedding"][0] * (
        np.mean(by_fold, 0)[120:] - fitted.centres["embedding"]
    )
    np.testing.assert_allclose(model.annotate(NEW.features).scores, probabilities([odds]), atol=1e-4)


def test_noisy_labels_get_a_larger_ridge():
    random = np.random.default_rng(0)
    points = random.normal(size=(300, 5))
    clean = points @ random.normal(size=(5, 6)) > 0
    ridges = [
        embeddings.choose_ridge(points @ points.T / 5, clean & (random.random(clean.shape) < rate))
        for rate in (1, 0.15)
    ]
    assert ridges[1] > 4 * ridges[0]


@pytest.mark.parametrize("useful", ["histograms", "embedding"])
def test_of_histograms_beside_an_embedding_the_useful_one_counts(learn, useful):
    data, other = (synthetic(400), worded(400))[:: 1 if useful == "histograms" else -1]
    model, _ = learn(replace(data, features=other.features | data.features), folds=3)
    new = (synthetic(100, seed=1), worded(100, seed=1))[:: 1 if useful == "histograms" else -1]
    found = model.annotate(new[1].features | new[0].features)
    assert map_by_concept(found.scores, new[0].truth) > (0.9 if useful == "histograms" else 0.55)
