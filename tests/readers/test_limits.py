"""Small files that would cost endless time or memory are refused by every reader, under a memory cap."""

import gzip
import json
import subprocess
import sys

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

READ = """
import json, resource, sys
from cdk_dask.errors import InputError
from cdk_dask.readers.annotation_files import open_annotations
from cdk_dask.readers.concept_file import read_concepts as concepts
from cdk_dask.readers.features import open_features
from cdk_dask.readers.ids import read_ids as ids
from cdk_dask.readers.tables import read_tags as tags

def annotations(path):
    open_annotations(path)

def features(path):
    list(open_features(path).blocks(64))

resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for reader, name, _ in json.loads(sys.argv[1]):
    try:
        globals()[reader](name)
        print("accepted")
    except InputError as error:
        print(" ".join(str(error).split()))
"""
READERS = ("features", "tags", "ids", "concepts", "annotations")
TEXT = {"csv": "id,a\nx,1\n", "svm": "1 1:1\n", "arff": "@attribute a real\n@data\n", "feat": "2 2\n"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap")
def test_each_is_refused_for_its_true_cause(tmp_path):
    (tmp_path / "loop.csv").symlink_to("loop.csv")
    (tmp_path / "deep.json").write_text("[" * 100_000)
    endless = gzip.compress(b"1" * 2**24) * 200
    (tmp_path / "line.txt.gz").write_bytes(endless)
    starts = TEXT | {"keywords": "", "jsonl": "", "tsv": "id\ttags\n" + "a\tb\n" * 99}
    for suffix, start in starts.items():
        (tmp_path / f"line.{suffix}.gz").write_bytes(gzip.compress(start.encode()) + endless)
    shape = (90_000_000, 900_000)
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("x", shape, "f4", chunks=(9, 9))
        file.create_dataset("ids", shape[:1], "S99", chunks=(9,))
    zarr.create_array(tmp_path / "huge.zarr", shape=shape, chunks=(9, 9), dtype="f4")
    np.savez(tmp_path / "huge.npz", data=[1.0], row=[0], col=[0], shape=shape, format=b"coo")
    with gzip.open(tmp_path / "huge.npy.gz", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": True, "shape": shape})
    (tmp_path / "huge.svm").write_text("1 999999:1\n" * 1000)
    pq.write_table(pa.table({"id": pa.nulls(2_000_000, pa.int8())}), tmp_path / "huge.parquet")
    zarr.open_group(tmp_path / "loop.zarr", mode="w")
    (tmp_path / "loop.zarr" / "again").symlink_to(".")
    cases = [
        *((reader, "loop.csv", "symbolic links") for reader in READERS),
        *((reader, "line.txt.gz", "a line of over") for reader in READERS),
        *(("features", f"line.{suffix}.gz", "a line of over") for suffix in TEXT),
        *(("tags", f"line.{suffix}.gz", "a line of over") for suffix in ("keywords", "jsonl", "tsv")),
        *(("features", path.name, "claims") for path in tmp_path.glob("huge.*")),
        ("tags", "huge.parquet", "claims"),
        ("tags", "deep.json", "nested too deeply"),
        ("features", "loop.zarr", "no matrix"),
    ]
    command = [sys.executable, "-c", READ, json.dumps(cases)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    for (reader, name, cause), message in zip(cases, done.stdout.splitlines(), strict=True):
        assert name in message and cause in message, (reader, name, message)
