"""Search by any words, and the region behind a reason, with a tiny random image-text model."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import cdk_dask
from cdk_dask.api.search import text_scores_of
from cdk_dask.cli.review_commands import search
from cdk_dask.errors import InputError
from tests.app.client import IDS, NAMES, Client, RefusedError
from tests.images.tiny_models import save_siglip


def test_the_app_and_the_command_rank_alike_by_any_words(original, tmp_path):
    save_siglip(tmp_path / "model")
    tags = {image: [["cat", "dog"][row % 2]] for row, image in enumerate(IDS)}
    inputs = {"images": original / "pictures", "embed": str(tmp_path / "model"), "tags": tags}
    done = cdk_dask.run(**inputs, concepts=["cat", "dog"], out=tmp_path / "run", inline=True)
    scores = text_scores_of(done.collection, "a red boat")
    best = [done.collection.ids[row] for row in np.argsort(-scores, kind="stable")[:5]]

    stores = [str(done.model.store), str(done.collection.store)]
    printed = CliRunner().invoke(search, [*stores, "a red boat", "--top", "5", "--json"]).stdout
    assert [each["id"] for each in json.loads(printed)] == best and len(set(scores)) > 100
    assert "assigned" in cdk_dask.search(*stores, "cat", inline=True)
    with cdk_dask.serve(tmp_path / "run", wait=False) as app:
        found = Client(app.url).pictures(source={"kind": "described", "text": "a red boat"}, more=5)
    assert [item["id"] for item in found["items"]] == best


def test_without_such_a_model_the_app_and_the_command_say_what_is_missing(client, folder):
    with pytest.raises(RefusedError, match="image-text model"):
        client.pictures(source={"kind": "described", "text": "a red cat"})
    with pytest.raises(InputError, match="not one of the concepts.*image-text model"):
        cdk_dask.search(folder / "model", folder / "collection", "a red cat")


def test_a_region_is_marked_only_where_the_concept_is_assigned(client, monkeypatch):
    monkeypatch.setattr("cdk_dask.api.explain.where_in", lambda *_: np.array([[0.9, 0.1], [0.2, 0.6]]))
    for kind, region in [("assigned", [[True, False], [False, True]]), ("others", None)]:
        [item] = client.pictures(source={"kind": kind, "concept": NAMES[0]}, more=1)["items"]
        assert client.why(id=item["id"], concept=NAMES[0])["region"] == region
