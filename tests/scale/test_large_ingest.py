"""An ingest in buckets and blocks gives what one in memory gives, and refuses what that refuses."""

import numpy as np
import pandas as pd
import pytest
import zarr

import cdk_dask
from cdk_dask.collection import join
from cdk_dask.errors import InputError
from tests.ingest.stores import assert_same, written


def shuffled(data, keep=280):
    return [data.ids[row] for row in np.random.default_rng(0).permutation(300)[:keep]]


def respelled(data, shards):
    ids = shuffled(data)
    names = [f"./{image}.JPG" for image in ids] + ["stranger"]
    return {"tags": shards("tags", 45, id=names, tags=[data.tags[image] for image in ids] + [["cat"]])}


def a_row_a_tag(data, shards):
    pairs = sorted((tag, f"photos/{image}") for image, tags in data.tags.items() for tag in tags)
    return {"tags": shards("tags", 200, id=[image for _, image in pairs], tag=[tag for tag, _ in pairs])}


def with_captions(data, shards):
    ids = shuffled(data, 200)
    captions = shards("captions", key=ids, caption=[f"a photo of {image} and a dog" for image in ids])
    return respelled(data, shards) | {"captions": captions}


def two_columns_of_ids(data, shards):
    ids = shuffled(data)
    return {"tags": shards("tags", id=range(280), filename=ids, tags=[data.tags[image] for image in ids])}


LAYOUTS = [
    respelled,
    a_row_a_tag,
    with_captions,
    two_columns_of_ids,
    lambda data, shards: {"tags": {image: data.tags[image] for image in shuffled(data, 20)}},
    lambda data, shards: {"tags": list(data.tags.values())},
    lambda data, shards: {},
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_equals_one_block(data, shards, shrink, tmp_path, layout):
    inputs = {"features": shards("look", id=data.ids, v=list(data.features["view0"])), **layout(data, shards)}
    whole = cdk_dask.ingest(tmp_path / "whole", **inputs)
    shrink()
    large = cdk_dask.ingest(tmp_path / "large", **inputs)
    assert (len(whole.rows.blocks), len(large.rows.blocks)) == (1, 5)
    assert_same(large, whole)
    assert large.tags.captions == whole.tags.captions
    for fact in ("tagged", "distinct_tags", "features"):
        assert getattr(large.manifest, fact) == getattr(whole.manifest, fact)
    assert large.verify() and not (tmp_path / "large/scratch").exists()


@pytest.mark.parametrize("with_ids", [True, False])
def test_text_files_and_rows_without_ids(data, shrink, tmp_path, with_ids):
    ids = data.ids if with_ids else list(map(str, range(300)))
    np.save(tmp_path / "look.npy", data.features["view0"] - 1)
    (tmp_path / "ids.txt").write_text("\n".join(["id", *ids]))
    pd.DataFrame({"id": ids, "tags": map(";".join, data.tags.values())}).to_csv(
        tmp_path / "t.csv", index=False
    )
    inputs = {"ids": tmp_path / "ids.txt" if with_ids else None, "tags": tmp_path / "t.csv"}
    whole = cdk_dask.ingest(tmp_path / "whole", tmp_path / "look.npy", **inputs)
    shrink()
    large = cdk_dask.ingest(tmp_path / "large", tmp_path / "look.npy", **inputs)
    assert_same(large, whole)
    assert zarr.open_group(tmp_path / "large")[large.manifest.rows + "/ids"][:].tolist() == ids

    before = written(tmp_path / "large/data")
    cdk_dask.ingest(tmp_path / "large", tmp_path / "look.npy", **inputs, reuse=True)
    assert written(tmp_path / "large/data") == before
    (tmp_path / "t.csv").write_text(f"id,tags\n{ids[200]},cat\n")
    assert (
        cdk_dask.ingest(tmp_path / "large", tmp_path / "look.npy", **inputs, update=True).manifest.tagged == 1
    )


def test_some_rows_are_read_from_their_blocks_also_after_an_append(data, shrink, tmp_path):
    shrink()
    features, rows = data.features["view0"], np.array([299, 3, 64, 3, 130])
    cdk_dask.ingest(tmp_path / "c", features[:100], ids=data.ids[:100], tags=data.tags)
    stored = cdk_dask.ingest(tmp_path / "c", features[100:], ids=data.ids[100:], tags=data.tags, append=True)
    for chosen in (rows, slice(60, 200), rows[:0]):
        ids = np.array(data.ids)[chosen].tolist()
        assert stored.rows.ids_at(chosen) == ids
        assert list(map(set, stored.rows.tags_at(chosen).to_lists())) == [
            set(data.tags[image]) for image in ids
        ]
        np.testing.assert_array_equal(stored.rows.keys_at(chosen), stored.keys[chosen])


IDS = [f"0{row}" for row in range(100, 400)]
TAGS = [["cat", "dog"]] * 300


@pytest.mark.parametrize(
    ("ids", "listed", "tags", "message"),
    [
        ([*IDS[:-1], IDS[4]], IDS, TAGS, "rows 5 and 300: the id '0104' is repeated"),
        ([*IDS[:-1], ""], IDS, TAGS, "part-4.parquet: row 20 has no id"),
        (IDS, [*IDS[:-1], ""], TAGS, "part-4.parquet, row 20: the id is empty"),
        (
            IDS,
            [*IDS[:-1], IDS[80]],
            [*TAGS[1:], ["a", "b"]],
            "part-1.parquet, row 11 and .*part-4.parquet, row 20",
        ),
        (IDS, [*IDS[:-1], "399"], TAGS, "'399' looks like '0399' without zeros"),
        (
            IDS,
            [*IDS[:30], *(f"x{n}" for n in range(270))],
            TAGS,
            "Only 30 of the 300 ids .* match the 300 images",
        ),
        (None, IDS, TAGS, "the features have none|without zeros"),
    ],
)
def test_refusals_name_the_place(data, shards, shrink, tmp_path, ids, listed, tags, message):
    features = shards("look", v=list(data.features["view0"]), **({"id": ids} if ids else {}))
    table = shards("tags", id=listed, tags=tags)
    for _ in range(2):
        with pytest.raises(InputError, match=message):
            cdk_dask.ingest(tmp_path / "c", features, tags=table)
        shrink()


@pytest.mark.parametrize(
    ("ids", "listed", "last_tag"),
    [
        ([f"d{n % 9}/" * (n > 0) + f"{n}.jpg" for n in range(300)], [f"{n}.jpg" for n in range(300)], "a+b"),
        ([f"{n}.jpg" for n in range(300)], [f"{'ab'[n > 0]}/{n}.jpg" for n in range(300)], "a+b"),
        ([f"d/{n}.jpg" for n in range(300)], [f"{'x/' * (n == 5)}{n}.jpg" for n in range(300)], "a+b"),
        (IDS, IDS, "caf%C3%A9"),
        (IDS, IDS, "1"),
    ],
)
def test_one_odd_row_has_the_same_effect_at_every_size(data, shards, shrink, tmp_path, ids, listed, last_tag):
    features = shards("look", id=ids, v=list(data.features["view0"]))
    table = shards(
        "tags", id=listed, tags=[["a+b" if last_tag != "1" else "2"]] * 298 + [["cat"], [last_tag]]
    )
    outcomes = []
    for name in ("whole", "large"):
        try:
            outcomes.append(cdk_dask.ingest(tmp_path / name, features, tags=table).tags.to_lists())
        except InputError as error:
            outcomes.append(str(error).partition(". ")[0])
        shrink()
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("above", ["", "photos/"])
def test_ids_that_end_alike_spread_over_the_buckets(data, shards, shrink, tmp_path, monkeypatch, above):
    shrink()
    ids, sizes, match = [f"item/{n}/image.jpg" for n in range(300)], [], join.match_rows
    monkeypatch.setattr(join, "match_rows", lambda table, ids: sizes.append(len(ids)) or match(table, ids))
    tags = [[f"t{n}"] for n in range(300)]
    table = shards("tags", id=[above + image for image in ids[::-1]], tags=tags[::-1])
    stored = cdk_dask.ingest(
        tmp_path / "c", shards("look", id=ids, v=list(data.features["view0"])), tags=table
    )
    assert stored.tags.to_lists() == tags and sum(sizes) == 300 and max(sizes) < 130


def test_lists_of_ids_must_agree(data, shards, shrink, tmp_path):
    shrink()
    features = shards("look", id=IDS, v=list(data.features["view0"]))
    with pytest.raises(InputError, match="row 299 is '0399' in .*swapped but '0398' in .*look"):
        cdk_dask.ingest(tmp_path / "c", features, ids=shards("swapped", 90, id=IDS[:-2] + IDS[:-3:-1]))
    with pytest.raises(InputError, match="look/part-4.parquet has 20 rows but .*short/part-4.parquet has 19"):
        cdk_dask.ingest(tmp_path / "c", features, ids=shards("short", id=IDS[1:]))


def test_a_store_that_is_no_folder_and_a_table_about_other_images(data, shards, shrink, tmp_path):
    shrink()
    features, store = shards("look", id=data.ids, v=list(data.features["view0"])), f"memory://{tmp_path.name}"
    with pytest.raises(InputError, match="Only 0 of the 1 ids .* such as 'x'; the images .* such as 's0-"):
        cdk_dask.ingest(store, features, tags={"x": ["cat"]})
    stored = cdk_dask.ingest(store, features, **a_row_a_tag(data, shards))
    assert list(map(set, stored.tags.to_lists())) == list(map(set, data.tags.values()))
