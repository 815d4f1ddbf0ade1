import itertools

import pytest

import cdk_dask
from tests.recipe.worded import use_text_model
from tests.synthetic import CONCEPTS


@pytest.fixture
def learn(tmp_path, monkeypatch):
    """Trains in this process, and returns the model and its annotations of the same images."""
    use_text_model(monkeypatch)
    numbers = itertools.count()

    def learn(data, concepts=CONCEPTS, text=False, **settings):
        place = tmp_path / str(next(numbers))
        model = {"embedding": "stand-in"} if text else None
        collection = cdk_dask.ingest(place / "collection", **data.inputs(), embedded_by=model, inline=True)
        trained = cdk_dask.train(collection, concepts, place / "model", inline=True, **settings)
        return trained, trained.annotate(collection, inline=True)

    return learn
