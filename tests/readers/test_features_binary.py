import gzip
import io
import pickle

import dask.array as da
import fsspec
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numcodecs import Pickle
from scipy import sparse

from cdk_dask.errors import InputError
from cdk_dask.readers.features import open_features

RNG = np.random.default_rng(0)
X = (RNG.normal(size=(23, 7)) * (RNG.random((23, 7)) < 0.5)).astype(np.float32)
FRAME = pd.DataFrame(X).add_prefix("f")
IDS = ["007", "1e5", "NA", "-x", *(f"i{row}" for row in range(19))]


def read(features):
    return np.vstack(list(open_features(features).blocks(5)))


def vecs_bytes(matrix):
    return b"".join(len(row).to_bytes(matrix.itemsize, "little") + row.tobytes() for row in matrix)


def npy_bytes(matrix):
    np.save(stream := io.BytesIO(), matrix)
    return stream.getvalue()


def write_hdf5(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)


def write_mat73(path, matrix):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["n"] = [[23.0]]
        if sparse.issparse(matrix):
            group = file.create_group("x")
            group.attrs["MATLAB_sparse"] = np.uint64(matrix.shape[0])
            group["data"] = matrix.data
            group["ir"], group["jc"] = matrix.indices.astype("u8"), matrix.indptr.astype("u8")
        else:
            file["x"] = matrix.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def write_zarr_group(path, **members):
    group = zarr.open_group(path, mode="w")
    for name, values in members.items():
        group.create_array(name, data=values)


WRITERS = {
    "plain.npy": lambda path: np.save(path, X),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X)),
    "big-endian.npy": lambda path: np.save(path, X.astype(">f4")),
    "packed.NPY.gz": lambda path: path.write_bytes(gzip.compress(npy_bytes(X))),
    "plain.npz": lambda path: np.savez(path, X, labels=np.arange(23)),
    "fortran.npz": lambda path: np.savez_compressed(path, x=np.asfortranarray(X)),
    "csc.npz": lambda path: sparse.save_npz(path, sparse.csc_array(X)),
    "coo.npz": lambda path: sparse.save_npz(path, sparse.coo_matrix(X)),
    "five.mat": lambda path: scipy.io.savemat(path, {"x": X, "n": 23, "note": "text"}, do_compression=True),
    "five-sparse.mat": lambda path: scipy.io.savemat(path, {"x": sparse.csc_array(X.astype(float))}),
    "seven.mat": lambda path: write_mat73(path, X),
    "seven-sparse.mat": lambda path: write_mat73(path, sparse.csc_array(X)),
    "nested.h5": lambda path: write_hdf5(path, **{"train/x": X}),
    "array.zarr": lambda path: zarr.create_array(path, data=X, chunks=(4, 3)),
    "two.zarr": lambda path: zarr.create_array(path, data=X, zarr_format=2),
    "group.zarr": lambda path: write_zarr_group(path, x=X, y=np.arange(23)),
    "columns.parquet": lambda path: FRAME.assign(label=1).to_parquet(path, row_group_size=4),
    "vectors.parquet": lambda path: pq.write_table(pa.table({"v": list(X), "year": range(23)}), path),
    "gist.fvecs": lambda path: path.write_bytes(vecs_bytes(X)),
    "packed.fvec.gz": lambda path: path.write_bytes(gzip.compress(vecs_bytes(X))),
}


def check_blocks(source):
    source = pickle.loads(pickle.dumps(source))
    assert (source.rows, source.width) == X.shape
    for start, stop, lengths in [(0, None, [10, 10, 3]), (3, 15, [10, 2]), (22, 99, [1])]:
        blocks = list(source.blocks(10, start, stop))
        assert [len(block) for block in blocks] == lengths
        assert all(type(b) is np.ndarray and b.flags.c_contiguous and b.dtype.isnative for b in blocks)
        np.testing.assert_array_equal(np.vstack(blocks), X[start:stop])


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_reads_by_path_and_by_url(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    source = open_features(path)
    assert (source.name, source.location, source.ids) == (name.split(".")[0], str(path), None)
    check_blocks(source)
    fsspec.filesystem("memory").put(str(path), f"/{tmp_path.name}/{name}", recursive=True)
    check_blocks(open_features(f"memory://{tmp_path.name}/{name}"))


@pytest.mark.parametrize("name", [name for name in WRITERS if "zarr" not in name])
@pytest.mark.parametrize("share", [0, 0.7])
def test_a_truncated_file_is_named(tmp_path, name, share):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        read(path)


@pytest.mark.parametrize(
    "make",
    [
        np.asfortranarray,
        sparse.coo_matrix,
        sparse.csc_array,
        lambda x: da.from_array(x, chunks=(6, 4)),
        lambda x: zarr.create_array({}, data=x),
        pd.DataFrame,
        lambda x: pd.DataFrame(x).astype("Float32"),
        lambda x: pd.DataFrame({"vector": list(x)}),
    ],
)
def test_objects(make):
    source = open_features(make(X))
    assert (source.name, source.location, source.ids) == ("features", None, None)
    check_blocks(source)


@pytest.mark.parametrize(("stored", "given"), [("f2", "f4"), ("?", "u1"), (">i4", "i4"), ("u2", "u2")])
def test_blocks_have_a_type_that_compiled_code_takes(stored, given):
    assert read(np.ones((2, 2), stored)).dtype == given


def test_ids_stay_text_and_do_not_travel(tmp_path):
    FRAME.assign(image_id=IDS).to_parquet(tmp_path / "column.parquet")
    FRAME.set_axis(IDS).to_parquet(tmp_path / "index.parquet")
    np.savez(tmp_path / "a.npz", features=X, ids=IDS)
    write_hdf5(tmp_path / "a.h5", features=X, filenames=IDS)
    for features in [*tmp_path.iterdir(), FRAME.assign(ID=IDS), FRAME.set_axis(IDS)]:
        source = open_features(features)
        assert source.ids == IDS
        assert pickle.loads(pickle.dumps(source)).ids is None
        check_blocks(source)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npz", np.savez),
        ("a.h5", write_hdf5),
        ("a.zarr", write_zarr_group),
        ("a.mat", lambda path, **variables: scipy.io.savemat(path, variables)),
        ("a.parquet", lambda path, x, y: pq.write_table(pa.table({"x": list(x), "y": list(y)}), path)),
    ],
)
def test_one_of_several_matrices_must_be_named(tmp_path, name, write):
    write(path := tmp_path / name, x=X, y=2 * X)
    with pytest.raises(InputError, match="several.*#"):
        open_features(path)
    with pytest.raises(InputError, match="named 'z'"):
        open_features(f"{path}#z")
    np.testing.assert_array_equal(read(f"{path}#y"), 2 * X)


def test_odd_characters_in_a_name_are_just_a_name(tmp_path):
    np.save(path := tmp_path / "a.npy#1 [x]?.npy", X)
    np.testing.assert_array_equal(read(path), X)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.data(), st.sampled_from([("a.fvec", "<f4"), ("a.hvecs", "<u2"), ("a.ivecs", "<i4")]))
def test_vecs_round_trip_and_find_a_wrong_length(tmp_path_factory, data, kind):
    matrix = data.draw(arrays(kind[1], array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=12)))
    path = tmp_path_factory.mktemp("vecs") / kind[0]
    path.write_bytes(content := bytearray(vecs_bytes(matrix)))
    np.testing.assert_array_equal(read(path), matrix)
    row = data.draw(st.integers(1, len(matrix) - 1))
    content[row * len(content) // len(matrix)] += 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"row {row + 1} has {matrix.shape[1] + 1} values"):
        read(path)


@pytest.mark.parametrize(("rows", "cause"), [(10**9, "1,000,000,000 rows; the limit"), (10**6, "truncated")])
def test_a_header_that_claims_too_much_is_refused_on_opening(tmp_path, rows, cause):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (rows, 9)}
        )
    with pytest.raises(InputError, match=cause):
        open_features(tmp_path / "a.npy")


def test_a_sparse_index_out_of_range_is_refused(tmp_path):
    parts = {"data": [1.0], "indices": [10**6], "indptr": [0, 1, 1], "shape": (2, 2), "format": b"csc"}
    np.savez(tmp_path / "a.npz", **parts)
    with pytest.raises(InputError, match="a.npz.*must be < 2"):
        read(tmp_path / "a.npz")


def test_ragged_vectors_are_refused(tmp_path):
    pq.write_table(pa.table({"v": [[1, 2]] * 6 + [[1]]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="row 7 has 1 values"):
        read(tmp_path / "a.parquet")


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", X.astype(object))
    with pytest.raises(InputError, match="type object"):
        open_features(tmp_path / "a.npy")
    zarr.create_array(tmp_path / "a.zarr", shape=(2, 2), dtype="f4", zarr_format=2, filters=[Pickle()])
    with pytest.raises(InputError, match="pickles"):
        open_features(tmp_path / "a.zarr")


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        (np.ones(3), r"shape \(3,\)"),
        (np.ones((0, 3)), "no features"),
        (np.ones((2, 2), complex), "real numbers"),
        ({}, "not dict"),
        ("nowhere.npy", "nowhere.npy: no such file"),
        (__file__, "not a known kind"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), "column 'b' does not hold numbers"),
    ],
)
def test_what_is_no_matrix_is_refused(features, cause):
    with pytest.raises(InputError, match=cause):
        open_features(features)


def test_a_message_hides_a_url_s_credentials():
    with pytest.raises(InputError, match="a.npy") as caught:
        open_features("memory://user:secret@bucket/a.npy?token=secret")
    assert "secret" not in str(caught.value)
