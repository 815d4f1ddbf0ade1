"""Pictures in shards give the same collection in many blocks and tasks as in one."""

import io

import numpy as np
import pytest
from PIL import Image

import cdk_dask
from cdk_dask.collection.catalogue import PictureFiles
from tests.ingest.stores import assert_same


def jpeg(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (16, 16, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    return b"broken" if seed % 50 == 7 else file.getvalue()


@pytest.mark.parametrize("with_table", [False, True])
@pytest.mark.parametrize("mode", ["update", "append"])
def test_it_equals_one_block(shards, shrink, tmp_path, mode, with_table):
    seeds = [*range(200), *range(20)]  # with copies
    keys, tags = [f"k{row:03}" for row in range(220)], [[f"t{seed}", "all"] for seed in seeds]
    folder = shards("pictures", key=keys, jpg=list(map(jpeg, seeds)), tags=tags)
    given = {"images": folder, "tags": shards("table", key=keys, tags=tags) if with_table else None}
    whole = cdk_dask.ingest(tmp_path / "whole", views="colour", **given)
    expected = [set(own) for own, seed in zip(tags, seeds, strict=True) if seed % 50 != 7]
    assert list(map(set, whole.tags.to_lists())) == expected

    shrink()
    for name in ("part-2.parquet", "part-3.parquet"):
        (folder / name).rename(tmp_path / name)
    first = cdk_dask.ingest(tmp_path / "large", views="colour", **given).keys
    for name in ("part-2.parquet", "part-3.parquet"):
        (tmp_path / name).rename(folder / name)
    large = cdk_dask.ingest(tmp_path / "large", **given, **{mode: True})
    assert len(large.rows.blocks) == 4 and large.verify()
    assert_same(large, whole)
    assert large.keys[: len(first)].tolist() == first.tolist() and len(set(large.keys)) == len(large)
    assert large.skipped.equals(whole.skipped) and len(large.skipped) == 5
    rows = range(len(whole))
    assert PictureFiles(large).sightings(rows) == PictureFiles(whole).sightings(rows)
    assert list(map(set, map(PictureFiles(large).tags, rows))) == ([set()] * 215 if with_table else expected)
