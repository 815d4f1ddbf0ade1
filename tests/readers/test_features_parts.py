import pickle

import fsspec
import numpy as np
import pandas as pd
import pytest

from cdk_dask.errors import InputError
from cdk_dask.readers.features import open_features, refuse_parts_as_views

X = np.random.default_rng(0).random((23, 3))
FRAME = pd.DataFrame(X, columns=list("abc")).assign(id=[f"i{row}" for row in range(23)])
CUTS = {2: slice(0, 9), 3: slice(9, 9), 10: slice(9, 11), 11: slice(11, 23)}
WRITERS = {
    "npy": lambda path, rows: np.save(path, X[rows]),
    "parquet": lambda path, rows: (
        FRAME[rows].iloc[:, :: -1 if rows.start else 1].to_parquet(path, index=False)
    ),
    "csv": lambda path, rows: FRAME[rows].to_csv(path, index=False),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_parts_are_one_view_in_natural_order(tmp_path, suffix):
    (folder := tmp_path / "emb").mkdir()
    for number, rows in CUTS.items():
        WRITERS[suffix](folder / f"emb_{number}.{suffix}", rows)
    fsspec.filesystem("memory").put(str(folder), f"/{tmp_path.name}/emb", recursive=True)
    url = f"memory://{tmp_path.name}/emb"
    for address in (
        folder,
        folder / f"emb_*.{suffix}",
        tmp_path / "**/emb_*",
        url,
        f"{url}/",
        f"{url}/emb_*",
    ):
        source = open_features(address)
        assert (source.name, source.rows, len(source.files)) == ("emb", 23, 3)
        assert source.ids == (None if suffix == "npy" else list(FRAME["id"]))
        assert source.longest_stream == (1 if suffix == "npy" else 12)
        for start, stop, lengths in [(0, None, [10, 10, 3]), (8, 20, [10, 2]), (22, 99, [1])]:
            blocks = list(pickle.loads(pickle.dumps(source)).blocks(10, start, stop))
            assert [len(block) for block in blocks] == lengths
            np.testing.assert_array_equal(np.vstack(blocks), X[start:stop])
    source = open_features(folder)
    (folder / f"emb_2.{suffix}").unlink()  # A task opens only its own parts.
    np.testing.assert_array_equal(next(source.blocks(99, 9)), X[9:])


def test_parts_that_do_not_fit_are_named(tmp_path):
    np.save(tmp_path / "a_0.npy", X)
    np.save(tmp_path / "a_1.npy", X[:, :2])
    with pytest.raises(InputError, match="a_1.npy has 2 values a row, but .*a_0.npy has 3"):
        open_features(tmp_path)


@pytest.mark.parametrize("names", [("emb_0.npy", "meta_0.parquet"), ("gist/0.npy", "sift/0.npy")])
def test_a_folder_of_different_things_is_not_joined(tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        WRITERS[name.split(".")[1]](tmp_path / name, slice(0, 3))
    with pytest.raises(InputError, match="do not look like parts of one whole"):
        open_features(tmp_path)


def test_parts_do_not_pass_for_views(tmp_path):
    def views(*names):
        for name in names:
            np.save(tmp_path / name, X)
        return [open_features(tmp_path / f"{name}.npy") for name in names]

    refuse_parts_as_views(views("gist", "gist2", "sift_1"))
    with pytest.raises(InputError, match=r"parts of one view.*img_emb_\*"):
        refuse_parts_as_views(views("img_emb_0", "img_emb_1"))
