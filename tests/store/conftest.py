import shutil

import pytest

import cdk_dask
from tests.synthetic import CONCEPTS, synthetic


@pytest.fixture(scope="session")
def _originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    collection = cdk_dask.ingest(folder / "collection", **synthetic(60, widths=(9, 14)).inputs())
    cdk_dask.gram(collection, inline=True)
    cdk_dask.train(collection, CONCEPTS, folder / "model", run=4, folds=2, inline=True)
    return folder


@pytest.fixture
def stores(_originals, tmp_path):
    """A folder with this test's own `collection` and `model`."""
    return shutil.copytree(_originals, tmp_path / "stores")
