"""A disk that really fills, an empty compiler cache, and an installation that cannot be written to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cdk_dask
from cdk_dask.errors import StoreError
from tests.synthetic import CONCEPTS, synthetic

pytestmark = pytest.mark.servers
KERNEL = """
import cdk_dask, numpy
print(cdk_dask.__file__, round(float(cdk_dask.intersection_kernel(numpy.full((9, 4), 0.25)).sum())))
"""


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True)
    if mount.returncode:
        pytest.skip(f"cannot mount a tmpfs: {mount.stderr.decode()}")
    yield disk
    subprocess.run(["umount", disk], check=True)


def test_a_full_disk_is_named_and_the_job_resumes_once_there_is_room(small_disk, tmp_path):
    synthetic(3000, widths=(300,) * 4).write(tmp_path)
    files = sorted(tmp_path.glob("*.npy"))
    with cdk_dask.connect():
        small = cdk_dask.ingest(tmp_path / "small", **synthetic(60).inputs())
        model = cdk_dask.train(small, CONCEPTS, small_disk / "model", run=1, folds=2)
        before = model.annotate(small).scores
        subprocess.run(["mount", "-o", "remount,size=1500k", small_disk], check=True)
        with pytest.raises(StoreError, match=f"{small_disk}/big: the disk is full"):
            cdk_dask.ingest(small_disk / "big", files)
        with pytest.raises(StoreError, match="unfinished"):
            cdk_dask.Collection(small_disk / "big")
        with (small_disk / "filler").open("wb", buffering=0) as filler:
            filler.write(bytes(shutil.disk_usage(small_disk).free))
        with pytest.raises(StoreError, match=f"{small_disk}/model: the disk is full"):
            cdk_dask.train(small, CONCEPTS, model, run=3, overwrite=True)
        assert sorted(path.name for path in (small_disk / "model").iterdir()) == ["data", "zarr.json"]
        np.testing.assert_array_equal(cdk_dask.annotate(small_disk / "model", small).scores, before)
        subprocess.run(["mount", "-o", "remount,size=32m", small_disk], check=True)
        resumed, undisturbed = (cdk_dask.ingest(folder / "big", files) for folder in (small_disk, tmp_path))
    for ours, expected in zip(resumed.arrays(), undisturbed.arrays(), strict=True):
        np.testing.assert_array_equal(ours.histograms(), expected.histograms())


@pytest.fixture
def install(tmp_path):
    """A copy of the package that has compiled nothing."""
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(cdk_dask.__file__).parent, tmp_path / "cdk_dask", ignore=ignore)


def run_at_once(count, install, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    options = {"cwd": install.parent, "env": inherited | environment, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", KERNEL], **options) for _ in range(count)]
    outputs = [process.communicate()[0] for process in processes]
    assert outputs == [f"{install / '__init__.py'} 81\n"] * count


def test_processes_that_compile_at_once_leave_a_cache_that_works(install):
    run_at_once(3, install)
    assert list(install.rglob("*.nbi"))
    run_at_once(1, install)


def test_an_installation_with_nowhere_to_cache(install):
    # Files stand where the cache folders would go, since permissions do not bind root.
    for package in list(install.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    nowhere = str(install / "__init__.py")
    run_at_once(1, install, HOME=nowhere, XDG_CACHE_HOME=nowhere)
