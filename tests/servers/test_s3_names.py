"""Addresses and keys that a real MinIO treats in its own way."""

import pytest

from tests.servers.programs import call
from tests.servers.test_s3 import s3  # noqa: F401

pytestmark = pytest.mark.servers
PROGRAM = """
import numpy, cdk_dask
from cdk_dask.writers import write_text
for place in ("s3://bucket/names/run[1]", "s3://bucket/names/me@home", "s3://bucket/names/marked"):
    for overwrite in (False, True):
        assert cdk_dask.ingest(place, numpy.eye(3), overwrite=overwrite).verify()
for text in ("one", "two"):
    write_text(text, "s3://bucket/names/page[1].html", overwrite=True)
"""


def test_brackets_at_signs_and_folder_markers(s3):  # noqa: F811
    s3.files.pipe_file("bucket/names/run1/scratch/zarr.json", b"a neighbour's")
    s3.files.pipe_file("bucket/names/page[1].html", b"mine")
    s3.files.call_s3("put_object", Bucket="bucket", Key="names/marked/", Body=b"")
    call("python", "-c", PROGRAM, env=s3.env)
    assert s3.files.cat_file("bucket/names/run1/scratch/zarr.json") == b"a neighbour's"
    pages = [name for name in s3.files.ls("bucket/names") if name.endswith(".html")]
    assert [s3.files.cat_file(name) for name in sorted(pages)] == [b"two", b"mine"]
