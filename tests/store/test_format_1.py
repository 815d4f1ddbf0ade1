"""Stores that were written when format 1 was made still open, verify and score."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import cdk_dask
from tests.fixtures.make import MODELS, results

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"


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
    for arrays in cdk_dask.inspect(unpacked(name, tmp_path)).contents["folders"].values():
        for array in arrays:
            array = re.sub(r"view-\d+", "view-N", re.sub(r"view-\d+-p\d+", "CHANNEL", array))
            assert f"`{array}`" in page or f"`{array.rpartition('/')[0]}`" in page.replace("/`", "`")
