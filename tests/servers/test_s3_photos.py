"""Shards on a real MinIO."""

import pytest

from tests.images.archive import jpeg
from tests.images.shards import write_layouts
from tests.servers.programs import call
from tests.servers.test_s3 import s3  # noqa: F401

pytestmark = pytest.mark.servers
INGEST = """
import sys, numpy, cdk_dask
sources = [sys.argv[1] + "/folder", "s3://bucket/shards/tar/*.tar", "s3://bucket/shards/parquet"]
stores = [f"{sys.argv[1]}/{number}.zarr" for number in range(3)]
local, *others = (cdk_dask.ingest(to, images=source, views="colour") for to, source in zip(stores, sources))
for other in others:
    assert numpy.array_equal(other.features("colour"), local.features("colour"))
    assert other.tags.to_lists() == local.tags.to_lists() == [["cat"]] * 30
"""


def test_shards_are_read_in_place(s3, tmp_path):  # noqa: F811
    for name, folder in write_layouts(tmp_path, [(jpeg(n), ["cat"]) for n in range(30)], 12).items():
        s3.files.put(str(folder), f"bucket/shards/{name}", recursive=True)
    call("python", "-c", INGEST, tmp_path, env=s3.env)
