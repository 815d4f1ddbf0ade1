"""Search by description, with a tiny random image-text model."""

from types import SimpleNamespace

import numpy as np
import pytest

import cdk_dask
from cdk_dask.app import text_search
from cdk_dask.descriptors import embedding
from cdk_dask.descriptors.embedding import embed_texts
from tests.app.client import IDS, NAMES, Client, RefusedError
from tests.app.test_actions import applied
from tests.images.tiny_models import save_image_text_model
from tests.synthetic import CONCEPTS, synthetic


@pytest.mark.servers
def test_a_search_ranks_by_cosine_and_becomes_a_concept(tmp_path):
    model, data = str(tmp_path / "model"), synthetic(80)
    save_image_text_model(tmp_path / "model")
    vectors = np.random.default_rng(0).normal(size=(80, 32)) * np.arange(1, 81)[:, None]
    concepts, mine = tmp_path / "list.txt", "# My list\n" + "\n".join(CONCEPTS)
    concepts.write_text(mine)
    inputs = data.inputs() | {"features": {"pictures": vectors}, "embedded_by": model}
    cdk_dask.run(**inputs, concepts=concepts, out=tmp_path / "run", inline=True)
    cosines = vectors @ embed_texts(model, ["a red cat"])[0] / np.linalg.norm(vectors, axis=1)

    with cdk_dask.serve(tmp_path / "run", wait=False) as app:
        client = Client(app.url)
        assert client.overview()["no_search"] is None
        assert client.search(text="a red cat") == [data.ids[row] for row in np.argsort(-cosines)[:48]]
        with pytest.raises(RefusedError, match="already listed"):
            client.add_concept(name="Cat", description="a red cat")
        client.add_concept(name="ginger", description="a red cat")
        assert concepts.read_text() == f"{mine}\nginger :: a red cat\n"
        assert client.applying()["new_concepts"] == ["ginger"]
        assert applied(client)["state"] == "done"
        assert client.overview()["concepts"] == [*CONCEPTS, "ginger"]


def test_without_such_a_model_the_app_says_what_is_missing(client):
    assert client.overview()["concepts"] == NAMES and client.named(text=IDS[3])["count"] == 1
    with pytest.raises(RefusedError, match="image-text model"):
        client.search(text="a red cat")


def test_the_search_passes_over_a_model_that_reads_no_text(tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "weights_digest", lambda _model: "digest")
    monkeypatch.setattr(text_search, "reads_text", lambda model, _weights: model == "a/both")
    monkeypatch.setattr(text_search, "embed_texts", lambda *_: np.eye(3)[:1])
    features = {"a": np.eye(3)[::-1] - 0.1, "b": np.eye(3) - 0.1}
    collection = cdk_dask.ingest(tmp_path, features, embedded_by={"a": "a/vision", "b": "a/both"})
    assert text_search.search(SimpleNamespace(collection=collection, ids=list("xyz")), "a cat")[0] == "x"
