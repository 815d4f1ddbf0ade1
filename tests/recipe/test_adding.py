"""Adding concepts by the route of a large collection, on synthetic images."""

from dataclasses import replace

import numpy as np
import pytest

import cdk_dask
from cdk_dask.training import blocks, job, layout
from tests.synthetic import CONCEPTS, synthetic

DATA, NEW = synthetic(1500), synthetic(200, seed=1)
SETTINGS = {"folds": 3, "pool": 250, "positives": 60, "compact": True, "inline": True}


@pytest.fixture(autouse=True)
def blocks_by_fold(monkeypatch):
    monkeypatch.setattr(layout, "FEW_IMAGES", 0)


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    return cdk_dask.ingest(tmp_path_factory.mktemp("adding") / "collection", **DATA.inputs())


def grown(folder, first, then):
    cdk_dask.train(first, CONCEPTS[:2], folder, **SETTINGS)
    return cdk_dask.train(then, CONCEPTS, folder, add=True, inline=True)


def scored(model, collection):
    return model.score(collection.block(slice(0, len(collection)), list(DATA.features)))


def test_deferred_scores_are_those_of_a_full_pass(collection, tmp_path, monkeypatch):
    deferred = grown(tmp_path / "deferred", collection, collection)
    monkeypatch.setattr(job, "MOST_DEFERRED", 1)
    full = grown(tmp_path / "full", collection, collection)
    assert [model.contents["parts"][1]["deferred"] for model in (deferred, full)] == [True, False]
    assert (deferred.each("cutoffs")[2:] != full.each("cutoffs")[2:]) and deferred.verify()
    found, expected = scored(deferred, collection), scored(full, collection)
    for concept in (2, 3):
        visual = [part.terms["visual"][:, concept] for part in (found, expected)]
        assert np.corrcoef(visual)[0, 1] > 0.99
        # Only calibration rests on a sample, and it does no more than scale and shift the visual term.
        pair = [terms[found.has_context] for terms in visual]
        assert 0.8 < pair[0].std() / pair[1].std() < 1.25
        np.testing.assert_allclose(pair[0], np.polyval(np.polyfit(pair[1], pair[0], 1), pair[1]), atol=0.01)
    assert np.abs(found.scores - expected.scores)[:, 2:].mean() < 0.02
    assert ((found.scores >= found.cutoffs) == (expected.scores >= expected.cutoffs))[:, 2:].mean() > 0.97


@pytest.mark.parametrize("changed", [False, True])
def test_the_pools_blocks_are_reused_only_for_the_same_images(collection, tmp_path, monkeypatch, changed):
    written, write_pools = [], blocks._write_pools
    monkeypatch.setattr(blocks, "_write_pools", lambda *given: written.append(write_pools(*given)))
    other = replace(DATA, features={name: rows[::-1] for name, rows in DATA.features.items()})
    grown(
        tmp_path / "model",
        cdk_dask.ingest(tmp_path / "other", **other.inputs()) if changed else collection,
        collection,
    )
    assert len(written) == 1 + changed


def test_concepts_can_be_added_after_the_first_ones_are_dropped(collection, tmp_path):
    before = scored(grown(tmp_path, collection, collection), collection).scores
    cdk_dask.drop_concepts(tmp_path, CONCEPTS[:3])
    again = cdk_dask.train(collection, CONCEPTS[2:3], tmp_path, add=True, inline=True)
    np.testing.assert_allclose(scored(again, collection).scores, before[:, [3, 2]], atol=0.01)
