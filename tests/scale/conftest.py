import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdk_dask
from cdk_dask.collection import join, rows
from cdk_dask.readers import sheets
from tests.synthetic import synthetic


@pytest.fixture(autouse=True)
def inline():
    with cdk_dask.connect(inline=True):
        yield


@pytest.fixture
def shrink(monkeypatch):
    """After this call, 300 images are a large collection: several buckets, blocks and runs."""

    def patch():
        monkeypatch.setattr(join, "BUCKET_ROWS", 110)
        monkeypatch.setattr(join, "SMALL_TABLE_BYTES", 600)
        monkeypatch.setattr(rows, "BLOCK_ROWS", 64)
        monkeypatch.setattr("cdk_dask.annotations._MOST_ROWS", 32)
        monkeypatch.setattr("cdk_dask.readers.annotation_files._CHECKED_ROWS", 110)
        monkeypatch.setattr(sheets, "_PARQUET_ROWS", 50)

    return patch


@pytest.fixture(scope="session")
def data():
    return synthetic(300, widths=(12,))


@pytest.fixture
def shards(tmp_path):
    """Writes columns as a folder of Parquet parts."""

    def write(name, size=70, **columns):
        (tmp_path / name).mkdir()
        table = pa.table(columns)
        for first in range(0, len(table), size):
            pq.write_table(table[first : first + size], tmp_path / name / f"part-{first // size}.parquet")
        return tmp_path / name

    return write
