"""Pictures in shards meet their data set's own tables by key, on the way in and on the way out."""

import numpy as np
import pandas as pd
import pytest

import cdk_dask
from cdk_dask.annotations import Annotations
from cdk_dask.writers import open_writer

KEYS = [f"{row:09}" for row in range(300)]


@pytest.mark.parametrize("spelling", ["{shard}.tar/{key}.jpg", "train/{shard}.parquet/{key}"])
@pytest.mark.parametrize("format", ["parquet", "parquet-parts"])
def test_keys_in_and_out(data, shards, shrink, tmp_path, monkeypatch, spelling, format):
    monkeypatch.setattr("cdk_dask.writers.formats.PART_ROWS", 200)
    ids = [spelling.format(shard=key[:7], key=key) for key in KEYS]
    concepts = [["cat"] if row % 3 else ["dog"] for row in range(300)]
    table = shards("table", key=KEYS[::-1], url=["somewhere"] * 300, tags=concepts[::-1])
    cells = np.array([[names == ["cat"], names == ["dog"]] for names in concepts])
    with open_writer(tmp_path / "out", format, ["cat", "dog"]) as writer:
        writer.write(Annotations(ids, ["cat", "dog"], cells, cells))
    written = pd.read_parquet(tmp_path / "out")
    assert written["key"].tolist() == KEYS
    assert written["shard"].tolist() == [image.rpartition("/")[0] for image in ids]

    features = shards("look", id=ids, v=list(data.features["view0"]))
    for name in ("whole", "large"):
        assert cdk_dask.ingest(tmp_path / name, features, tags=table).tags.to_lists() == concepts
        assert cdk_dask.evaluate(tmp_path / "out", table).mf_samples == 1
        shrink()
