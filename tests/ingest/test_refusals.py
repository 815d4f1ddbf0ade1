"""Bad input gets one message, and nothing is lost or left half-written."""

import numpy as np
import pytest
from click.testing import CliRunner

import cdk_dask
from cdk_dask.cli import main
from cdk_dask.errors import InputError, StoreError
from tests.ingest.stores import assert_same, written
from tests.synthetic import synthetic


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return synthetic(12, seed=1).write(tmp_path)


def refusal(*arguments):
    result = CliRunner().invoke(main, ["--quiet", *map(str, arguments)])
    assert result.exit_code == 1 and result.output.startswith("Error: "), result.exception
    [line] = result.output.splitlines()
    return line


def spoil(value):
    rows = np.load("view1.npy")
    rows[7, 2] = value
    np.save("view1.npy", rows)


def repeat_an_id():
    with open("ids.txt", "r+") as file:  # noqa: PTH123
        file.write("s1-1")


FAULTS = {
    "view1.npy: row 8, column 3 (from 1) is nan": lambda: spoil(np.nan),
    "view1.npy: row 8, column 3 (from 1) is -inf": lambda: spoil(-np.inf),
    "view1.npy has 11;": lambda: np.save("view1.npy", np.ones((11, 101))),
    "lines 1 and 2: the id 's1-1' is repeated": repeat_an_id,
    "view1.npy: holds no features": lambda: np.save("view1.npy", np.ones((0, 101))),
    "For one image, reshape it": lambda: np.save("view1.npy", np.ones(101)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_bad_features_leave_nothing(message, options, model, tmp_path):
    FAULTS[message]()
    before = written(tmp_path)
    assert message in refusal("annotate", model.store, *options, "--out", "out.csv")
    assert written(tmp_path) == before
    assert message in refusal("ingest", "c", *options)
    with pytest.raises(StoreError):
        cdk_dask.Collection("c")
    assert len(cdk_dask.ingest("c", np.eye(2))) == 2  # with no need to overwrite


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_refused_change_leaves_the_collection_as_it_was(mode, options, tmp_path):
    inputs = synthetic(9).inputs()
    cdk_dask.ingest("c", **inputs)
    spoil(np.nan)
    assert "is nan" in refusal("ingest", "c", *options, f"--{mode}")
    assert_same(cdk_dask.Collection("c"), cdk_dask.ingest("fresh", **inputs))
    assert cdk_dask.Collection("c").verify()


def test_appended_ids_must_be_new(options):
    cdk_dask.ingest("c", **synthetic(3, seed=1).inputs())
    assert "3 of the new ids are already in" in refusal("ingest", "c", *options, "--append")
    assert "no collection here" in refusal("ingest", "mistyped", *options, "--append")


def test_other_views_than_the_models(options, model):
    np.save("view1.npy", np.ones((12, 100)))
    cdk_dask.ingest("c", ["view0.npy", "view1.npy"])
    for query in (options, ["c"]):
        line = refusal("annotate", model.store, *query, "--out", "out.csv")
        assert "view1 (100), but" in line and "view1 (101)" in line
    assert "takes --features, not --images" in refusal("ingest", "d", "--images", ".", "--like", model.store)


def test_a_signed_query_for_an_unsigned_model(options, model):
    spoil(-1)
    line = refusal("annotate", model.store, *options, "--out", "out.csv")
    assert "row 8, column 3 (from 1) is -1.0, but the view 'view1' was stored with no negative" in line
    cdk_dask.ingest("c", ["view0.npy", "view1.npy"])
    assert "view1 (101 signed), but" in refusal("annotate", model.store, "c", "--out", "out.csv")


def test_existing_outputs_stay(options, model, tmp_path):
    cdk_dask.ingest("c", np.eye(2))
    before = written(tmp_path)
    assert "give --overwrite" in refusal("ingest", "c", *options)
    assert "is not a collection" in refusal("ingest", ".", *options, "--overwrite")
    assert "pass --overwrite" in refusal("annotate", model.store, *options, "--out", "truth.csv")
    assert written(tmp_path) == before


@pytest.mark.parametrize("out", ["tags.csv", "./ids.txt", "view0.npy", "link.csv", "{model}/zarr.json"])
def test_an_input_is_never_overwritten(out, options, model, tmp_path):
    (tmp_path / "link.csv").symlink_to("tags.csv")
    before = written(tmp_path) | written(model)
    for flags in ([], ["--overwrite"]):
        line = refusal("annotate", model.store, *options, "--out", out.format(model=model.store), *flags)
        assert "is also an input" in line or "is inside the input" in line
    assert written(tmp_path) | written(model) == before


def test_a_misspelt_keyword_is_not_ignored(tmp_path):
    with pytest.raises(TypeError, match="'tag'"):
        cdk_dask.ingest(tmp_path / "c", np.eye(2), tag=[["cat"], ["dog"]])


def test_a_table_with_ids_needs_features_with_ids(tmp_path):
    with pytest.raises(InputError, match="Give --ids"):
        cdk_dask.ingest(tmp_path / "c", np.eye(2), tags={"a": ["cat"], "b": ["dog"]})
