"""Run folders that a release wrote go on working. Each fixture is `album` and its `run`, by that release."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cdk_dask
from cdk_dask.errors import StoreError
from cdk_dask.run_folder.folder import RunFolder
from tests.run_folder.album import draw, run


def unpacked(folder, format):
    shutil.unpack_archive(Path(__file__).parents[1] / f"fixtures/runs/format-{format}.zip", folder)
    return folder / "result"


@pytest.mark.parametrize("format", [1, 2])
def test_the_next_run_describes_no_picture(tmp_path, monkeypatch, format):
    result = unpacked(tmp_path, format)
    cdk_dask.report(result, tmp_path / "page.html", truth=tmp_path / "truth.csv")
    monkeypatch.setattr("cdk_dask.collection.pictures.describe", lambda *_, **__: pytest.fail("described"))
    outcome = run(tmp_path, inline=True)
    assert outcome.measures.mf_samples == 1 and RunFolder(result).is_current
    assert len(RunFolder(result).open().scores) == 24


def test_format_2_is_on_show_until_the_next_commit(tmp_path, monkeypatch):
    result = unpacked(tmp_path, 2)
    written = pd.read_csv(result / "annotations.csv").filter(like="score:").to_numpy(np.float32)
    assert RunFolder(result).is_current
    np.testing.assert_array_equal(RunFolder(result).open().scores[:].scores, written)

    def stop(*_):
        raise StoreError("stopped")

    draw(tmp_path, "new", "red", 101)
    monkeypatch.setattr(RunFolder, "commit", stop)
    with pytest.raises(StoreError, match="stopped"):
        run(tmp_path, inline=True)
    shown = RunFolder(result).open()
    assert shown.model.verify() and shown.collection.verify() and not RunFolder(result).is_current
    np.testing.assert_array_equal(shown.scores[:].scores, written)
