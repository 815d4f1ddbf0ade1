from types import SimpleNamespace

import pytest

import cdk_dask
from tests.synthetic import CONCEPTS, synthetic


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """A collection with some wrong tags, and its default model. No tag matches `zebra`."""
    folder, data = tmp_path_factory.mktemp("review"), synthetic(200)
    for name, shown in list(zip(data.ids, data.truth, strict=True))[::10]:
        data.tags[name] += [] if shown[0] else ["Cats"]
    collection = cdk_dask.ingest(folder / "collection", **data.inputs())
    model = cdk_dask.train(collection, [*CONCEPTS, "zebra"], folder / "model", folds=3, inline=True)
    return SimpleNamespace(
        data=data, collection=collection, model=model, annotations=cdk_dask.annotate(model, collection)
    )
