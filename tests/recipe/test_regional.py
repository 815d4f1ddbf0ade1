"""Regions from pictures to scores, with a tiny random SigLIP."""

import json
import logging

import numpy as np
import pytest
from PIL import Image

import cdk_dask
from cdk_dask.api.search import text_scores_of, where_seen, where_text
from cdk_dask.descriptors.embedding import describe, embed
from cdk_dask.descriptors.regions import Regions, encode_regions, rotated
from cdk_dask.errors import InputError
from cdk_dask.recipe import regions
from cdk_dask.recipe.text import BLANKS, SCALE, text_scores
from tests.images.tiny_models import save_siglip

PICTURES = np.random.default_rng(0).integers(0, 256, (12, 3, 4, 3), np.uint8).repeat(8, 1).repeat(8, 2)
IDS, CONCEPTS = [f"{number:02}.png" for number in range(12)], ["cat", "dog"]


@pytest.fixture
def siglip(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setenv("CDK_DASK_EMBED", name := save_siglip(tmp_path / "siglip", width=128, depth=1))
    return name


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name, picture in zip(IDS, PICTURES, strict=True):
        Image.fromarray(picture).save(folder / name)
    return folder


def plain_excess(vectors, stored, directions, filter=True):
    found, excess = Regions.decode(stored, vectors.shape[1]), np.empty((len(vectors), len(directions)))
    covariance = np.cov(found.vectors[found.shares > 0].T)
    same = np.eye(len(covariance))
    signal = covariance / covariance.diagonal().mean() + regions.PRIOR_IMAGES / len(stored) * same
    wiener = signal @ np.linalg.inv(signal + regions.NOISE * same) if filter else same
    for image, concept in np.ndindex(excess.shape):
        direction = wiener @ rotated(directions[concept])
        patches = (
            found.vectors[image][found.places[image].ravel()] @ direction * SCALE / np.linalg.norm(direction)
        )
        peak = np.log(np.mean(np.exp(regions.SHARPNESS * patches))) / regions.SHARPNESS
        regional = regions.MEAN_SLOPE * patches.mean() + regions.PEAK_SLOPE * peak
        excess[image, concept] = regional - vectors[image] @ directions[concept]
    return excess


def test_a_small_thing_raises_the_score_and_is_marked_where_it_is():
    tokens, places = np.float32([np.eye(400)[:2]] * 2), np.zeros((2, 14, 14), int)
    places[0, 2:5, 9:13] = 1
    stored, thing = encode_regions(tokens, places, 4), 10 * tokens[0, 1]
    with_it, without = regions.regional_scores(stored.__getitem__, 2, rotated(thing[None]))[:, 0]
    assert with_it > without + 4
    np.testing.assert_array_equal(regions.marks(stored[:1], thing)[:, 10] > 0.5, places[0, :, 10])
    np.testing.assert_array_equal(regions.marks(stored[:1], thing)[3] > 0.5, places[0, 3])
    assert regions.marks(stored[1:], thing).max() < 0.01


def test_scores_equal_a_plain_loop_by_every_route(tmp_path, siglip, photos):
    collection = cdk_dask.ingest(tmp_path / "c", images=photos, inline=True)
    vectors, stored = collection.arrays()[0].vectors(), describe(siglip, PICTURES, regions=30)[1]
    np.testing.assert_array_equal(collection.regions[:], stored)
    model = cdk_dask.train(collection, CONCEPTS, tmp_path / "m", inline=True)
    directions = model.sets[0].arrays.get("text_directions")
    excess = plain_excess(vectors, stored, SCALE * directions[: -len(BLANKS)])
    text = text_scores(vectors, directions) + regions.WEIGHT * (
        excess[:, :2] - max(np.median(excess[:, :2]), np.median(excess[:, 2:]))
    )

    part = model.score(collection.images(slice(None))).parts["text"]
    np.testing.assert_allclose(part, 0.95 * text, atol=1e-3)
    found = text_scores(vectors, directions) + regions.WEIGHT * plain_excess(
        vectors, stored, SCALE * directions[:2], False
    )
    np.testing.assert_allclose(text_scores_of(collection, "dog"), found[:, 1], atol=1e-3)
    scores = cdk_dask.annotate(model, collection).scores
    for options in ({}, {"inline": True}):
        np.testing.assert_allclose(
            cdk_dask.annotate(model, images=photos, **options).scores, scores, atol=1e-5
        )

    explained = cdk_dask.explain(model, collection, IDS[3], "dog")
    assert explained.where.shape == (14, 14) and "picture" in repr(explained)
    assert np.shape(json.loads(json.dumps(explained.to_dict()))["where"]) == (14, 14)
    np.testing.assert_allclose(where_text(collection, IDS[3], "dog"), explained.where, atol=1e-4)


def test_without_regions_the_pooled_embedding_decides(tmp_path, siglip, photos):
    full, bare = (cdk_dask.ingest(tmp_path / f"c{n}", images=photos, regions=n, inline=True) for n in (5, 0))
    assert bare.regions is None and full.regions.shape == (12, 2 + 196 + 5 * 64)
    assert full.manifest.identity != bare.manifest.identity
    models = [cdk_dask.train(c, CONCEPTS, f"{c.store}-model", inline=True) for c in (full, bare)]
    plain = cdk_dask.annotate(models[1], bare).scores
    np.testing.assert_array_equal(cdk_dask.annotate(models[1], full).scores, plain)
    np.testing.assert_array_equal(cdk_dask.annotate(models[0], bare).scores, plain)
    assert not np.allclose(cdk_dask.annotate(models[0], full).scores, plain)
    assert where_seen(models[0], bare, IDS[0], "cat") is None
    for options, message in [
        ({"regions": 5, "update": True}, "has 0 regions.*--overwrite"),
        ({"regions": 65, "overwrite": True}, "from 0 to 64"),
        ({"regions": 5, "embed": "none", "overwrite": True}, "needs a SigLIP"),
    ]:
        with pytest.raises(InputError, match=message):
            cdk_dask.ingest(bare.store.root, images=photos, **options)


def test_regions_follow_their_pictures_through_an_update(tmp_path, siglip, photos):
    stored = cdk_dask.ingest(tmp_path / "c", images=photos, inline=True).regions[:]
    (photos / IDS[0]).rename(photos / "last.png")
    (photos / IDS[1]).rename(tmp_path / "away.png")
    now = cdk_dask.ingest(tmp_path / "c", images=photos, update=True, inline=True)
    np.testing.assert_array_equal(now.regions[:], stored[[*range(2, 12), 0]])


def test_a_model_of_ones_own_embeddings_annotates_pictures(tmp_path, siglip, photos, caplog):
    caplog.set_level(logging.INFO)
    inputs = {"features": {"mine": embed(siglip, PICTURES)}, "ids": IDS, "embedded_by": siglip}
    for _ in range(2):
        done = cdk_dask.run(**inputs, concepts=CONCEPTS, out=tmp_path / "run", inline=True)
    assert caplog.text.count("To gain them") == 1
    scores = cdk_dask.annotate(done.model, done.collection).scores
    for options in ({}, {"inline": True}):
        np.testing.assert_allclose(
            cdk_dask.annotate(done.model, images=photos, **options).scores, scores, atol=1e-5
        )
    with pytest.raises(InputError, match="takes --features"):
        cdk_dask.ingest(done.collection.store.root, images=photos, append=True)
    with pytest.raises(InputError, match="100 columns.*128"):
        cdk_dask.ingest(tmp_path / "other", inputs["features"]["mine"][:, :100], embedded_by=siglip)
