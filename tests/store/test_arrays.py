import numpy as np
import pytest
import zarr
from scipy import sparse

from cdk_dask.errors import DamagedStoreError, InputError
from cdk_dask.store import Array, Folder, load, load_sparse, save, save_sparse


@pytest.fixture
def folder(tmp_path):
    return Folder.at(tmp_path) / "array"


def random_key(random, size):
    if size and random.random() < 0.25:
        return int(random.integers(-size, size))
    start, stop = (None if random.random() < 0.2 else int(n) for n in random.integers(-size - 2, size + 3, 2))
    return slice(start, stop, int(random.integers(1, 4)))


@pytest.mark.parametrize("seed", range(30))
def test_slices_equal_numpys_and_zarrs(folder, seed):
    random = np.random.default_rng(seed)
    shape = random.integers(0 if seed % 10 == 0 else 1, 9, random.integers(1, 4))
    dtype = [np.uint16, np.float32, bool, np.int64, np.float16, np.uint64, np.int8][seed % 7]
    values = (random.random(shape) * 100 * (random.random(shape) < 0.6)).astype(dtype)
    array = Array.planned(folder, shape, dtype, random.integers(2, 6, len(shape))).declare()
    for start in random.permutation(range(0, shape[0], array.chunks[0])):
        array[start : start + array.chunks[0]] = np.asfortranarray(values[start : start + array.chunks[0]])
    opened = Array.open(folder)
    for _ in range(15):
        key = tuple(random_key(random, size) for size in shape[: random.integers(len(shape) + 1)])
        np.testing.assert_array_equal(opened[key], values[key], strict=True)
    np.testing.assert_array_equal(zarr.open_array(str(folder), mode="r")[:], values, strict=True)


@pytest.mark.parametrize("rows", [[], [22], [9, 0, 22, 9, 4], list(range(23))])
def test_take_equals_numpys(folder, rows):
    values, rows = np.arange(23 * 7, dtype=np.uint16).reshape(23, 7), np.array(rows, int)
    array = Array.planned(folder, values.shape, values.dtype, (4, 3))
    array[:] = values
    np.testing.assert_array_equal(array.take(rows, slice(2, 7)), values[rows, 2:7], strict=True)


@pytest.mark.parametrize("row", [-1, 4])
def test_take_refuses_rows_that_are_not_there(folder, row):
    save(folder, np.ones((4, 2)))
    with pytest.raises(IndexError):
        Array.open(folder).take(np.array([0, row]), slice(None))


@pytest.mark.parametrize("texts", [[], [""], ["a", "", "日本\n", "=1+1"], np.array(["short", "longer"])])
def test_texts_come_back(folder, texts):
    save(folder, texts)
    assert load(folder).tolist() == zarr.open_array(str(folder), mode="r")[:].tolist() == list(texts)


def test_big_endian_values_come_back(folder):
    save(folder, np.array([1.5, -2], ">f4"))
    assert load(folder).tolist() == [1.5, -2]


@pytest.mark.parametrize("density", [0, 0.3])
def test_sparse_matrices_come_back(folder, density):
    dense = (np.random.default_rng(0).random((6, 9)) < density) * 2.5
    save_sparse(folder, sparse.csr_array(dense))
    np.testing.assert_array_equal(load_sparse(folder).toarray(), dense)


def test_a_write_must_cover_whole_chunks(folder):
    with pytest.raises(ValueError, match="does not lie on the chunks"):
        Array.planned(folder, (10,), np.int32, (4,))[2:8] = np.zeros(6)


def test_a_lost_chunk_is_an_error_and_never_zeros(folder, tmp_path):
    array = Array.planned(folder, (8,), np.int32, (4,)).declare()
    array[:] = np.zeros(8)
    (tmp_path / "array/c/1").unlink()
    assert array[:4].tolist() == [0] * 4
    with pytest.raises(DamagedStoreError, match="the chunk array/c/1 is missing"):
        array[:]


@pytest.mark.parametrize("values", [np.arange(12, dtype=np.uint16), np.ones(5, np.float32), ["ab", "c"]])
def test_every_flipped_bit_and_every_cut_of_a_chunk_is_noticed(folder, tmp_path, values):
    save(folder, values)
    array, file = Array.open(folder), tmp_path / "array/c/0"
    good = file.read_bytes()
    flipped = [(int.from_bytes(good) ^ 1 << bit).to_bytes(len(good)) for bit in range(8 * len(good))]
    for bad in [*flipped, *(good[:length] for length in range(len(good))), bytes(len(good))]:
        file.write_bytes(bad)
        with pytest.raises(DamagedStoreError, match="array/c/0 fails its checksum"):
            array[:]


def test_a_flipped_bit_anywhere_in_an_arrays_metadata_is_noticed(folder, tmp_path):
    save(folder, np.arange(12, dtype=np.uint16).reshape(3, 4))
    file, random = tmp_path / "array/zarr.json", np.random.default_rng(0)
    good = file.read_bytes()
    for place in (n for n, byte in enumerate(good) if byte not in b" \n"):
        file.write_bytes(good[:place] + bytes([good[place] ^ 1 << random.integers(8)]) + good[place + 1 :])
        with pytest.raises(DamagedStoreError):
            Array.open(folder)


@pytest.mark.parametrize("url", ["s3://bucket/me@home", "abfs://container@account.dfs.core.windows.net/a"])
def test_an_at_sign_that_is_no_credential_is_kept(url):
    assert str(Folder.at(url)) == url


@pytest.mark.parametrize("url", ["s3://key:hunter2@bucket/store", "s3://bucket/store?token=hunter2"])
def test_an_address_with_credentials_is_refused_without_repeating_them(url):
    with pytest.raises(InputError, match="may not hold credentials") as error:
        Folder.at(url)
    assert "hunter2" not in str(error.value)
