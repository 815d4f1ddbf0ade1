"""What data sets' tools write is read or refused, and the advice in a refusal works when it is followed."""

import json
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

import cdk_dask
from cdk_dask.errors import InputError
from cdk_dask.readers.features import open_features
from cdk_dask.readers.ids import read_ids
from cdk_dask.readers.tables import read_tags


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("emb", "meta"):
        (tmp_path / folder).mkdir()


def write(name, text):
    with open(name, "w") as file:  # noqa: PTH123
        file.write(text)
    return name


def advice(pattern, read, *given):
    with pytest.raises(InputError) as refusal:
        read(*given)
    return re.search(pattern, str(refusal.value))[1]


@pytest.mark.parametrize("source", ["meta", "meta/*", "meta/m-0.parquet", "memory://advice", "m.csv"])
def test_a_column_of_ids_may_be_named(source):
    table = pd.DataFrame({"hash": ["x", "y"], "url": "u", "text": "a cat"})
    for place in ("meta", "memory://advice"):
        table.to_parquet(f"{place}/m-0.parquet")
    table.to_csv("m.csv", index=False)
    named = advice(r"(\S+)#COLUMN", read_ids, source) + "#hash"
    assert read_ids(named) == read_tags(named).ids == ["x", "y"]
    assert advice(r"(\S+)#COLUMN", read_tags, source) + "#hash" == named


def test_advice_about_one_part_is_for_all():
    for part in range(2):
        np.savez(f"emb/e-{part}.npz", a=np.ones((3, 2)), b=np.ones((3, 4)))
        pd.DataFrame({"u": [[1.0, 2]] * 3, "v": [[1.0]] * 3}).to_parquet(f"meta/m-{part}.parquet")
    for source in ("emb", "meta/*.parquet"):
        assert open_features(advice(r"as in (\S+)", open_features, source)).rows == 6


def test_a_suggested_pattern_takes_the_parts_alone():
    for part in range(2):
        np.save(f"e_{part}.npy", np.full((3, 2), part + 1.0) + np.eye(3, 2))
    write("e_ids.txt", "a\n")
    pattern = advice("'(.*)'", cdk_dask.ingest, "c", ["e_0.npy", "e_1.npy"])
    assert len(cdk_dask.ingest("c", pattern)) == 6


def test_a_member_of_a_zip_may_be_named():
    with zipfile.ZipFile("t.zip", "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(name, "id,tags\na,cat\n")
    assert read_tags(advice(r"as in (\S+)", read_tags, "t.zip")).tags.to_lists() == [["cat"]]


@pytest.mark.parametrize(
    ("embeddings", "tables", "cause"),
    [
        ({0: 2, 1: 2, 3: 2}, {0: 2, 2: 2, 3: 2}, "e_1.npy would be paired with .*m_2.parquet"),
        ({0: 2, 1: 3}, {0: 3, 1: 2}, "e_0.npy has 2 rows but .*m_0.parquet has 3"),
        ({0: 2, 2: 3}, {0: 2, 1: 0, 2: 3}, None),
        ({0: 2, 1: 2, 2: 2}, {0: 3, 1: 3}, None),
    ],
)
def test_parts_are_paired_by_their_numbers(embeddings, tables, cause):
    for part, rows in embeddings.items():
        np.save(f"emb/e_{part}.npy", np.random.default_rng(part).normal(size=(rows, 4)))
    for part, rows in tables.items():
        pd.DataFrame({"id": [f"{part}-{row}" for row in range(rows)]}).to_parquet(f"meta/m_{part}.parquet")
    if cause:
        with pytest.raises(InputError, match=cause):
            cdk_dask.ingest("c", "emb", ids="meta")
    else:
        assert len(cdk_dask.ingest("c", "emb", ids="meta")) == sum(tables.values())


@pytest.mark.parametrize(
    "text", ["a.jpg 1 0\nb.jpg 0 1\n", "path cat dog\na.jpg 1 -1\n", "a.jpg 3\nb.jpg 7\n"]
)
def test_codes_after_a_path_are_no_tags(text):
    header = advice(r"line \d: .* as in (\S+)\.", read_tags, write("t.txt", text))
    assert read_tags(write("t.csv", f"{header}\na.jpg,1,0\n")).tags.to_lists() == [["cat"]]


def test_the_shape_line_of_extreme_classification():
    source = open_features(write("x.txt", "3 6 4\n0,2 0:1.5 3:2\n 1:1 4:0.5\n1 2:1\n"))
    assert (source.rows, source.width) == (3, 6)
    assert next(source.blocks(3))[:, 1].tolist() == [0, 1, 0]
    with pytest.raises(InputError, match="line 1: announces 3 rows, but 2 follow"):
        open_features(write("x.txt", "3 6 4\n0,2 0:1.5 3:2\n1 2:1\n"))


def test_fiftyones_labels_and_other_nested_json():
    labels = {"a": 1, "b": ["cat", "dog"], "c": {"label": 0, "confidence": 0.9}, "d": None}
    table = read_tags(write("l.json", json.dumps({"classes": ["cat", "dog"], "labels": labels})))
    assert list(map(sorted, table.tags.to_lists())) == [["dog"], ["cat", "dog"], ["cat"], []]
    example = advice(r"nested records.* such as (.*)\.", read_tags, write("n.json", '{"a": {"b": {"c": 1}}}'))
    assert read_tags(write("n.json", example)).ids == ["a.jpg"]


@pytest.mark.parametrize(("paths", "ids"), [(["a.jpg", "b.jpg"], ["a.jpg", "b.jpg"]), ([None, None], None)])
def test_the_paths_of_a_picture_column_are_the_features_ids(paths, ids):
    images = [{"bytes": b"\xff", "path": path} for path in paths]
    pd.DataFrame({"image": images, "embedding": [[1.0, 0], [0, 1.0]]}).to_parquet("f.parquet")
    assert open_features("f.parquet").ids == ids
