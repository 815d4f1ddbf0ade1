"""Stores that were written when format 1 was made still open, verify and score."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

import cdk_dask
from tests.fixtures.make import results
from tests.synthetic import CONCEPTS, synthetic

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
# The last two have three answers, and two concepts that were added later.
MODELS = ["default", "run-4-compact", "run-6", "default-added", "run-2-added"]


def unpacked(name, folder):
    shutil.unpack_archive(FIXTURES / f"{name}.zip", folder / name)
    return folder / name


def expected(name):
    with np.load(FIXTURES / "expected.npz") as arrays:
        return arrays[name]


def test_the_collection(tmp_path):
    collection = cdk_dask.Collection(unpacked("collection", tmp_path))
    assert collection.verify() > 0
    assert collection.ids == [f"s0-{row}" for row in range(60)]
    np.testing.assert_array_equal(cdk_dask.gram(collection).cdk.compute(), expected("cdk"))


@pytest.mark.parametrize("name", MODELS)
def test_a_model(tmp_path, name):
    model = cdk_dask.Model(unpacked(name, tmp_path))
    assert model.verify() > 0
    np.testing.assert_allclose(results(model, unpacked("collection", tmp_path)), expected(name), atol=1e-4)


@pytest.mark.parametrize("name", ["collection", *MODELS])
def test_every_array_is_documented(tmp_path, name):
    page = (Path(__file__).parents[2] / "docs" / "stores.md").read_text()
    for arrays in cdk_dask.inspect(unpacked(name, tmp_path)).manifest.folders.values():
        for array in arrays:
            array = re.sub(r"view-\d+", "view-N", re.sub(r"view-\d+-p\d+", "TERM", array))
            names = [array, array.rpartition("/")[0], *re.findall("^folds/", array)]
            assert any(f"`{name}`" in page or f"`{name}/`" in page for name in names), array


def test_the_collection_takes_more_images(tmp_path):
    store, more = unpacked("collection", tmp_path), synthetic(20, seed=1, widths=(9, 14))
    before = cdk_dask.Collection(store).features("view1").compute()
    after = cdk_dask.ingest(store, **more.inputs(), append=True)
    np.testing.assert_array_equal(after.features("view1")[:60].compute(), before)
    plain = zarr.open_group(store, mode="r")[after.manifest.arrays[1]]
    np.testing.assert_array_equal(plain[:], after.arrays()[1].histograms())


def test_a_model_takes_another_concept(tmp_path):
    collection, store = unpacked("collection", tmp_path), unpacked("default", tmp_path)
    cdk_dask.drop_concepts(store, CONCEPTS[-1])
    model = cdk_dask.train(collection, CONCEPTS[-1:], store, add=True)
    found, before = results(model, collection)[:, 0], expected("default")[:, 0]
    np.testing.assert_allclose(found[..., :-1], before[..., :-1], atol=1e-4)
    # The added concept is calibrated as it would be today, so only its order stays.
    assert np.corrcoef(found[..., -1].ravel(), before[..., -1].ravel())[0, 1] > 0.8


@pytest.mark.parametrize("name", MODELS[-2:])
def test_answers_and_added_concepts_outlive_a_change_to_the_model(tmp_path, name):
    collection, store = unpacked("collection", tmp_path), unpacked(name, tmp_path)
    model = cdk_dask.drop_concepts(store, CONCEPTS[:2])
    assert model.summary()["format"] == 2
    np.testing.assert_allclose(results(model, collection)[:, 0], expected(name)[:, 0, :, 2:], atol=1e-4)
    model = cdk_dask.train(collection, CONCEPTS, store, overwrite=True, folds=2, inline=True)
    said = {(each.id, each.concept, each.present) for each in model.answers.all}
    assert said == {("s0-1", "cat", True), ("s0-2", "cat", False), ("s0-3", "dog", True)}
