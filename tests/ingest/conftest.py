import pytest

import cdk_dask
from tests.synthetic import CONCEPTS, synthetic


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with cdk_dask.connect():
        yield


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Run 1 on the views `view0` (37 columns) and `view1` (101)."""
    folder = tmp_path_factory.mktemp("model")
    collection = cdk_dask.ingest(folder / "collection", **synthetic(80).inputs())
    return cdk_dask.train(collection, CONCEPTS, folder / "model", run=1, folds=1)
