import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

import cdk_dask
from cdk_dask.collection.views import CHUNK_ROWS
from cdk_dask.kernels.histograms import TOTAL
from tests.ingest.stores import assert_same, histograms, written
from tests.synthetic import synthetic

STEP = 1 / TOTAL  # of the rounding to 16 bits


def scaled(rows):
    rows = np.asarray(rows, float)
    if (rows < 0).any():
        rows = np.hstack([np.maximum(rows, 0), np.maximum(-rows, 0)])
    return rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-300)


def test_stored_histograms_equal_numpy_across_chunks(tmp_path):
    random = np.random.default_rng(0)
    counts = random.poisson(1, (CHUNK_ROWS + 7, 300)).astype(np.int16)
    counts[5] = 0
    late_sign = random.random((len(counts), 3))
    late_sign[-1, 1] = -2
    views = {"counts": counts, "late": np.asfortranarray(late_sign)}
    for name, rows in views.items():
        np.save(tmp_path / f"{name}.npy", rows)
    collection = cdk_dask.ingest(tmp_path / "c", [tmp_path / "counts.npy", f"late={tmp_path}/late.npy"])
    assert [view.signed for view in collection.views] == [False, True]
    assert collection.ids[:2] == ["0", "1"]
    for name, stored in histograms(collection).items():
        np.testing.assert_allclose(stored, scaled(views[name]), atol=STEP, rtol=0)
    assert not histograms(collection)["counts"][5].any()
    np.testing.assert_allclose(collection.features("counts"), scaled(counts), atol=STEP, rtol=0)
    np.testing.assert_array_equal(collection.features("late"), late_sign.astype(np.float32))
    rows, units = np.array([CHUNK_ROWS + 6, 2, 9]), late_sign / np.linalg.norm(late_sign, axis=1)[:, None]
    np.testing.assert_allclose(collection.images(rows).vectors(1), units[rows], atol=1e-6)
    np.testing.assert_array_equal(
        collection.images(rows).read(1, slice(2, 5)) * STEP, histograms(collection)["late"][rows, 2:5]
    )


def test_a_very_wide_view_keeps_its_floats(tmp_path):
    rows = np.random.default_rng(0).random((3, 6001))
    stored = histograms(cdk_dask.ingest(tmp_path / "c", rows))["features"]
    np.testing.assert_allclose(stored, scaled(rows), rtol=1e-6)


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        sparse.coo_array,
        sparse.csc_matrix,
        lambda rows: da.from_array(rows, chunks=(7, 20)),
        lambda rows: zarr.array(rows, chunks=(7, 20)),
        pd.DataFrame,
        lambda rows: pd.DataFrame({"vector": list(rows)}),
    ],
)
def test_python_objects(convert, model, tmp_path):
    data = synthetic(20, seed=1)
    views = {name: convert(rows) for name, rows in data.features.items()}
    collection = cdk_dask.ingest(tmp_path / "c", views, ids=data.ids, tags=data.tags)
    assert collection.to_frame().set_index("id").tags.map(set).to_dict() == {
        name: set(tags) for name, tags in data.tags.items()
    }
    for name, stored in histograms(collection).items():
        np.testing.assert_allclose(stored, scaled(data.features[name]), atol=STEP, rtol=0)
    np.testing.assert_array_equal(model.annotate(views).scores, model.annotate(collection).scores)


def test_a_dask_chunk_is_not_computed_again_for_each_block(tmp_path):
    calls = []
    rows = da.ones((1500, 3000), chunks=-1).map_blocks(lambda x: calls.append(1) or x, meta=np.ones((0, 0)))
    with da.core.config.set(scheduler="sync"):
        cdk_dask.ingest(tmp_path / "c", rows)
    assert len(calls) == 1


def test_append_equals_a_fresh_ingest_and_keeps_full_chunks(tmp_path):
    rows = np.random.default_rng(0).poisson(2, (2 * CHUNK_ROWS + 5, 4))
    ids, cut = [f"i{n}" for n in range(len(rows))], CHUNK_ROWS + 9
    tags = {name: [f"tag{n % 7}"] for n, name in enumerate(ids)}
    cdk_dask.ingest(tmp_path / "c", rows[:cut], ids=ids[:cut], tags=tags)
    first_chunk = written(tmp_path / "c", "view-0/c/0/0")
    np.save(tmp_path / "more.npy", rows[cut:])
    new_tags = {name: tags[name] for name in ids[cut:]}
    grown = cdk_dask.ingest(tmp_path / "c", tmp_path / "more.npy", ids=ids[cut:], tags=new_tags, append=True)
    assert_same(grown, cdk_dask.ingest(tmp_path / "fresh", rows, ids=ids, tags=tags))
    assert len(first_chunk) == 1 and written(tmp_path / "c", "view-0/c/0/0") == first_chunk
    assert grown.verify()


def test_replacing_tags_equals_a_fresh_ingest_and_keeps_the_histograms(tmp_path):
    data = synthetic(20)
    cdk_dask.ingest(tmp_path / "c", **data.inputs())
    chunks = written(tmp_path / "c", "view-*/c/*/*")
    data.tags = {name: ["new"] for name in data.ids[:12]}
    changed = cdk_dask.ingest(tmp_path / "c", tags=data.tags, replace_tags=True)
    assert_same(changed, cdk_dask.ingest(tmp_path / "fresh", **data.inputs()))
    assert len(chunks) == 2 and written(tmp_path / "c", "view-*/c/*/*") == chunks


def test_like_takes_the_signs_and_the_order_of_the_views(tmp_path):
    rows = np.random.default_rng(0).random((6, 3))
    template = cdk_dask.ingest(tmp_path / "a", {"signed": rows - 0.5, "counts": rows})
    copy = cdk_dask.ingest(tmp_path / "b", {"counts": rows, "signed": rows}, like=template)
    assert copy.views == template.views
    np.testing.assert_allclose(histograms(copy)["signed"], np.hstack([scaled(rows), 0 * rows]), atol=STEP)


def test_reuse_keeps_a_collection_only_while_its_files_are_unchanged(tmp_path):
    file = tmp_path / "view.npy"
    np.save(file, np.eye(3))
    cdk_dask.ingest(tmp_path / "c", file)
    before = written(tmp_path / "c" / "data")
    cdk_dask.ingest(tmp_path / "c", file, reuse=True)
    assert written(tmp_path / "c" / "data") == before
    np.save(file, np.eye(3)[::-1])
    with pytest.raises(cdk_dask.CdkError, match="made from other inputs"):
        cdk_dask.ingest(tmp_path / "c", file, reuse=True)
