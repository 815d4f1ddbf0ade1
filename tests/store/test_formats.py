"""Stores that were written when each format was made still open, verify and score."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

import cdk_dask
from cdk_dask.store import FORMAT
from tests.fixtures.make import results
from tests.synthetic import CONCEPTS, synthetic

FIXTURES = Path(__file__).parents[1] / "fixtures"
# These two of format 1 have three answers, and two concepts that were added later.
ADDED = ["default-added", "run-2-added"]
STORES = [(int(file.parent.name[-1]), file.stem) for file in sorted(FIXTURES.glob("format-*/*.zip"))]


def unpacked(name, folder, format=1):
    shutil.unpack_archive(FIXTURES / f"format-{format}" / f"{name}.zip", folder / name)
    return folder / name


def expected(name, format=1):
    with np.load(FIXTURES / f"format-{format}" / "expected.npz") as arrays:
        return arrays[name]


@pytest.mark.parametrize("format", sorted({format for format, _ in STORES}))
def test_the_collection(tmp_path, format):
    collection = cdk_dask.Collection(unpacked("collection", tmp_path, format))
    assert collection.verify() > 0 and collection.summary()["format"] == format
    assert collection.ids == [f"s0-{row}" for row in range(60)]
    np.testing.assert_array_equal(cdk_dask.gram(collection).cdk.compute(), expected("cdk", format))


@pytest.mark.parametrize(("format", "name"), [store for store in STORES if store[1] != "collection"])
def test_a_model(tmp_path, format, name):
    model, collection = (
        cdk_dask.Model(unpacked(name, tmp_path, format)),
        unpacked("collection", tmp_path, format),
    )
    assert model.verify() > 0
    np.testing.assert_allclose(results(model, collection), expected(name, format), atol=1e-4)


@pytest.mark.parametrize(("format", "name"), STORES)
def test_every_array_is_documented(tmp_path, format, name):
    page = (Path(__file__).parents[2] / "docs" / "stores.md").read_text()
    for arrays in cdk_dask.inspect(unpacked(name, tmp_path, format)).manifest.folders.values():
        for array in arrays:
            array = re.sub(r"view-\d+", "view-N", re.sub(r"view-\d+-p\d+", "TERM", array))
            names = [array, array.rpartition("/")[0], *re.findall("^(folds|graphs)/", array)]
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


@pytest.mark.parametrize("name", ADDED)
def test_answers_and_added_concepts_outlive_a_change_to_the_model(tmp_path, name):
    collection, store = unpacked("collection", tmp_path), unpacked(name, tmp_path)
    model = cdk_dask.drop_concepts(store, CONCEPTS[:2])
    assert model.summary()["format"] == FORMAT
    np.testing.assert_allclose(results(model, collection)[:, 0], expected(name)[:, 0, :, 2:], atol=1e-4)
    model = cdk_dask.train(collection, CONCEPTS, store, overwrite=True, folds=2, inline=True)
    said = {(each.id, each.concept, each.present) for each in model.answers.all}
    assert said == {("s0-1", "cat", True), ("s0-2", "cat", False), ("s0-3", "dog", True)}
