import numpy as np
import pandas as pd
import pytest

from cdk_dask import Annotations
from cdk_dask.errors import InputError
from cdk_dask.writers import check_output, formats, open_writer

SCORES = np.random.default_rng(0).random((10, 2))
FOUND = Annotations([f"{row:04}" for row in range(10)], ["cat", "dog"], SCORES, SCORES > 0.5)


def write(path, format, cuts=(0, 3, 8, 10)):
    check_output(path, format, overwrite=True)
    with open_writer(path, format, FOUND.concepts, overwrite=True) as writer:
        for start, stop in zip(cuts, cuts[1:], strict=False):
            writer.write(FOUND[start:stop])


def test_the_parts_read_as_the_one_file_and_none_is_left_over(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "PART_ROWS", 4)
    write(tmp_path / "parts", "parquet-parts")
    write(tmp_path / "one.parquet", "parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "parts"), pd.read_parquet(tmp_path / "one.parquet")
    )
    assert [len(pd.read_parquet(part)) for part in sorted((tmp_path / "parts").iterdir())] == [4, 4, 2]
    write(tmp_path / "parts", "parquet-parts", (0, 4))
    assert [part.name for part in (tmp_path / "parts").iterdir()] == ["part-00000.parquet"]


@pytest.mark.parametrize("out", ["", "mine.txt"])
def test_a_folder_or_file_of_someone_elses_is_refused(tmp_path, out):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(InputError, match="holds something else"):
        write(tmp_path / out, "parquet-parts")
