"""Annotating shard after shard into one folder of Parquet parts."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import cdk_dask
from cdk_dask.errors import CdkError, InputError
from cdk_dask.store.disk import draft_name
from tests.synthetic import CONCEPTS, synthetic

DAYS = [synthetic(50, seed=day, widths=(12,)) for day in (1, 2)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    with cdk_dask.connect(inline=True):
        collection = cdk_dask.ingest(folder / "c", **synthetic(90, widths=(12,)).inputs())
        return cdk_dask.train(collection, CONCEPTS, folder / "m", folds=2)


@pytest.fixture(params=["here", "on workers"])
def add(model, tmp_path, monkeypatch, request):
    if request.param == "on workers":
        monkeypatch.setattr("cdk_dask.api.annotate._FEW_ROWS", 0)
        monkeypatch.setattr("cdk_dask.api.annotate_tasks._task_rows", lambda *_: 20)

    def annotate(day, **options):
        options = DAYS[day].inputs() | {"format": "parquet-parts", "collect": False} | options
        with cdk_dask.connect(inline=True):
            return model.annotate(out=tmp_path / "labels", **options)

    return annotate


def check(model, folder, days):
    table = pd.read_parquet(folder / "labels")
    assert table.id.tolist() == [image for day in days for image in DAYS[day].ids]
    expected = np.vstack([model.annotate(**DAYS[day].inputs()).scores for day in days])
    np.testing.assert_allclose(table.filter(like="score:"), expected, atol=1e-5)
    assert not [path for path in folder.rglob("*") if path.suffix in (".partial", ".work")]


def test_shards_add_up_and_a_repeat_changes_nothing(model, add, tmp_path):
    assert add(0).written == 50
    assert len(add(1, format=None, collect=True)) == 50
    for day in (0, 1):
        add(day)
        check(model, tmp_path, [0, 1])
    add(0, top=1)
    assert pd.read_parquet(tmp_path / "labels").concepts.map(len)[:50].eq(1).all()
    add(1, overwrite=True)
    check(model, tmp_path, [1])


@pytest.mark.parametrize("failing", [0, 1])
def test_a_shard_that_was_cut_short_is_completed(model, add, tmp_path, monkeypatch, failing):
    add(0)
    replace, seen = os.replace, []

    def fail(source, target):
        if str(target).endswith(".parquet") and (seen.append(target) or len(seen) > failing):
            raise OSError(28, "No space left on device")
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(CdkError, match="No space"):
        patch.setattr(os, "replace", fail)
        add(1), add(1)
    add(1)
    check(model, tmp_path, [0, 1])


def test_what_would_spoil_the_table_is_refused(model, add, tmp_path):
    add(0)
    with pytest.raises(InputError, match="has the id 's1-0' already"):
        add(1, ids=DAYS[0].ids, tags=None)
    with pytest.raises(InputError, match="other concepts or other columns"):
        add(1, keep_scores=1)
    check(model, tmp_path, [0])


def test_the_draft_of_a_killed_process_goes_and_a_live_one_stays(model, tmp_path):
    code = "import sys; from cdk_dask.store import disk; disk.draft_name(disk.Path(sys.argv[1])).touch()"
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.csv"], check=True, timeout=60)
    (live := draft_name(tmp_path / "a.csv")).touch()
    assert len(list(tmp_path.glob("*.partial"))) == 2
    model.annotate(**DAYS[0].inputs(), out=tmp_path / "a.csv")
    assert list(tmp_path.glob("*.partial")) == [live]
