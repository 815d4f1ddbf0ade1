"""Adding concepts by the route of a large collection, on synthetic images."""

import numpy as np
import pytest

import cdk_dask
from cdk_dask.paper.svms import fold_layout
from tests.synthetic import CONCEPTS, synthetic

DATA, NEW = synthetic(1500), synthetic(200, seed=1)
SETTINGS = {"folds": 3, "pool": 250, "positives": 60, "compact": True, "inline": True}


@pytest.fixture(autouse=True)
def blocks_by_fold(monkeypatch):
    monkeypatch.setattr(fold_layout, "FEW_IMAGES", 0)


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    return cdk_dask.ingest(tmp_path_factory.mktemp("adding") / "collection", **DATA.inputs())


def grown(folder, first, then):
    cdk_dask.train(first, CONCEPTS[:2], folder, **SETTINGS)
    return cdk_dask.train(then, CONCEPTS, folder, add=True, inline=True)


def scored(model, collection):
    return model.score(collection.block(slice(0, len(collection)), list(DATA.features)))


def test_a_concept_is_the_same_whether_added_alone_or_with_others(collection, tmp_path):
    together = scored(grown(tmp_path / "together", collection, collection), collection).scores
    cdk_dask.train(collection, CONCEPTS[:2], tmp_path / "alone", **SETTINGS)
    for concept in CONCEPTS[2:]:
        model = cdk_dask.train(collection, [concept], tmp_path / "alone", add=True, inline=True)
    np.testing.assert_allclose(scored(model, collection).scores, together, atol=0.01)


def test_concepts_can_be_added_after_the_first_ones_are_dropped(collection, tmp_path):
    before = scored(grown(tmp_path, collection, collection), collection).scores
    cdk_dask.drop_concepts(tmp_path, CONCEPTS[:3])
    again = cdk_dask.train(collection, CONCEPTS[2:3], tmp_path, add=True, inline=True)
    np.testing.assert_allclose(scored(again, collection).scores, before[:, [3, 2]], atol=0.01)
