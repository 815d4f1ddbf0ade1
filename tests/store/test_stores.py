"""Real collections and models: what other programs see, and what damage and failure do to them."""

import errno
import json
from pathlib import Path

import numpy as np
import pytest
import zarr
from click.testing import CliRunner

import cdk_dask
from cdk_dask import Collection, Model
from cdk_dask.cli import main
from cdk_dask.errors import DamagedStoreError, StoreError
from cdk_dask.store import load
from tests.synthetic import CONCEPTS, synthetic

KINDS = [Collection, Model]


def scores(stores):
    return np.stack(
        [cdk_dask.annotate(stores / "model", stores / "collection", held_out=h).scores for h in (True, False)]
    )


def chunk_files(store):
    return sorted(path for path in store.rglob("*") if path.is_file() and path.name != "zarr.json")


def retrain(stores):
    options = {"run": 1, "folds": 2, "overwrite": True, "inline": True}
    return cdk_dask.train(stores / "collection", CONCEPTS, stores / "model", **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_plain_zarr_reads_every_array_with_the_same_values(stores, kind):
    ours = kind(stores / kind.kind)
    members = zarr.open_group(stores / kind.kind, mode="r").members(max_depth=None)
    arrays = {path: node for path, node in members if isinstance(node, zarr.Array)}
    assert set(arrays) == {f"{f}/{name}" for f, names in ours.manifest.folders.items() for name in names}
    for path, array in arrays.items():
        assert array[:].tolist() == load(ours.store / path).tolist(), path


@pytest.mark.parametrize("kind", KINDS)
def test_a_store_is_json_and_checksummed_chunks_with_no_pickles(stores, kind):
    store = stores / kind.kind
    documents = [json.loads(path.read_text()) for path in store.rglob("zarr.json")]
    codecs = {tuple(c["name"] for c in d["codecs"]) for d in documents if d["node_type"] == "array"}
    assert codecs == {("bytes", "crc32c"), ("bytes", "blosc", "crc32c"), ("vlen-utf8", "crc32c")}
    assert kind(store).verify() == len(chunk_files(store))


@pytest.mark.parametrize("kind", KINDS)
def test_damage_to_any_chunk_is_found_and_never_changes_a_score(stores, kind):
    store, expected, refused = stores / kind.kind, scores(stores), 0
    for number, file in enumerate(chunk_files(store)):
        good = file.read_bytes()
        if number % 2:
            file.unlink()
        else:
            file.write_bytes(bytes([good[0] ^ 4]) + good[1:])
        message = f"{file.relative_to(store)} {'is missing' if number % 2 else 'fails its checksum'}"
        with pytest.raises(DamagedStoreError, match=message):
            kind(store).verify()
        try:
            np.testing.assert_array_equal(scores(stores), expected)  # scoring does not read every array
        except DamagedStoreError as error:
            assert message in str(error)
            refused += 1
        file.write_bytes(good)
    assert refused >= 5


def test_inspect_verify_exits_with_one_message(stores):
    command = ["inspect", str(stores / "model"), "--verify"]
    assert CliRunner().invoke(main, command).exit_code == 0
    next(path for path in (stores / "model").rglob("intercepts/zarr.json")).unlink()
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 1
    assert "is damaged: the array" in result.stderr and "intercepts is missing" in result.stderr


def test_a_flipped_bit_in_the_manifest_is_refused_or_harmless(stores):
    file, expected = stores / "model/zarr.json", Model(stores / "model").manifest
    good, refused = file.read_bytes(), 0
    for bit in np.random.default_rng(0).integers(8 * len(good), size=300):
        file.write_bytes((int.from_bytes(good) ^ 1 << int(bit)).to_bytes(len(good)))
        try:
            assert Model(stores / "model").manifest == expected
        except StoreError:
            refused += 1
    assert refused > 250


def test_a_newer_format_is_refused_by_name_and_never_replaced(stores):
    file = stores / "model/zarr.json"
    file.write_text(newer := file.read_text().replace('"format": 3', '"format": 4'))
    for act in (lambda: Model(stores / "model"), lambda: retrain(stores)):
        with pytest.raises(StoreError, match="has format 4, and this cdk-dask reads up to format 3"):
            act()
    assert file.read_text() == newer


def test_one_kind_is_never_written_over_the_other(stores):
    with pytest.raises(StoreError, match="is a model, not a collection"):
        cdk_dask.ingest(stores / "model", **synthetic(10).inputs(), overwrite=True)
    assert Model(stores / "model").verify()


def test_a_model_that_was_replaced_while_open_says_so(stores):
    stale = Model(stores / "model")
    retrain(stores)
    with pytest.raises(StoreError, match="has been replaced since it was opened"):
        stale.annotate(stores / "collection")


def fill_disk_after(patch, writes):
    """Returns a list that gains an item for each file opened for writing."""
    real, opened = Path.open, []

    def full_open(path, mode="r", *args, **kwargs):
        file = real(path, mode, *args, **kwargs)
        if mode == "wb" and path.parent.name != "claims":
            opened.append(path)
            if len(opened) > writes:
                file.close()
                raise OSError(errno.ENOSPC, "No space left on device")
        return file

    patch.setattr(Path, "open", full_open)
    return opened


@pytest.mark.parametrize("place", ["first", "middle", "manifest"])
def test_an_earlier_model_survives_a_retraining_that_fills_the_disk(stores, tmp_path, monkeypatch, place):
    with monkeypatch.context() as patch:
        opened = fill_disk_after(patch, np.inf)
        fresh = cdk_dask.train(stores / "collection", CONCEPTS, tmp_path / "m", run=1, folds=2, inline=True)
    before, total = scores(stores), len(opened) - 1  # a new store also writes a first manifest
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="model: the disk is full"):
        opened = fill_disk_after(patch, {"first": 0, "middle": total // 2, "manifest": total - 1}[place])
        retrain(stores)
    assert (opened[-1].parent == stores / "model") == (place == "manifest")
    assert not list(stores.rglob("*.partial"))
    np.testing.assert_array_equal(scores(stores), before)
    retrain(stores)
    np.testing.assert_array_equal(scores(stores)[0], fresh.annotate(stores / "collection").scores)


def test_a_collection_survives_an_append_that_fails_at_any_write(stores, monkeypatch):
    before, more = scores(stores), synthetic(20, seed=1, widths=(9, 14)).inputs()
    for writes in range(0, 100, 3):
        with monkeypatch.context() as patch:
            fill_disk_after(patch, writes)
            try:
                cdk_dask.ingest(stores / "collection", **more, append=True)
                break
            except StoreError as error:
                assert "the disk is full" in str(error)
        assert Collection(stores / "collection").verify()
        np.testing.assert_array_equal(scores(stores), before)
    assert writes > 9 and len(Collection(stores / "collection")) == 80
    np.testing.assert_allclose(scores(stores)[:, :60], before, atol=1e-5)
