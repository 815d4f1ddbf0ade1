import pytest

import cdk_dask
from tests.synthetic import synthetic


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with cdk_dask.connect() as workers:
        yield workers


def awkward(images, seed):
    """With empty histograms, a signed view, untagged images and a keyword that links nothing."""
    data = synthetic(images, seed, widths=(37, 301, 19))
    data.features["view0"][::17] = 0
    data.features["view2"] -= 1
    for rows in data.features.values():
        rows[5] = 0
    data.tags[data.ids[3]] = [f"lonely{seed}"]
    return data


@pytest.fixture(scope="module")
def train_data():
    return awkward(203, 0)


@pytest.fixture(scope="module")
def new_data():
    return awkward(61, 1)


@pytest.fixture(scope="module")
def collection(train_data, tmp_path_factory, cluster):
    return cdk_dask.ingest(tmp_path_factory.mktemp("stores") / "collection", **train_data.inputs())
