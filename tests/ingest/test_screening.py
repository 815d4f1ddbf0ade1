"""Features that would give nonsense are named before training, and appended rows get their own tags."""

import numpy as np
import pandas as pd
import pytest

import cdk_dask
from cdk_dask.errors import InputError
from tests.synthetic import CONCEPTS, synthetic

DATA = synthetic(300)
COUNTS = pd.DataFrame(DATA.features["view0"]).add_prefix("f")
STAMPS = 1.6e9 + np.arange(300) * 1e4


def train(folder, features):
    collection = cdk_dask.ingest(folder / "collection", features, tags=list(DATA.tags.values()))
    return cdk_dask.train(collection, CONCEPTS, folder / "model", run=1, folds=1, inline=True)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (COUNTS.assign(taken=STAMPS), "the column 'taken' would drown"),
        ((COUNTS - 1).assign(taken=-STAMPS), "the column 'taken' would drown"),
        (COUNTS.assign(year=2019), "the column 'year' would drown"),
        (COUNTS.assign(made=STAMPS, changed=STAMPS * 1.1), "'changed' and the column 'made'"),
        (np.c_[STAMPS, COUNTS], r"column 1 \(from 1\)"),
        (np.zeros((300, 8)), "carry nothing"),
        (np.outer(np.arange(1, 301), [1, 2, 3]), "carry nothing"),
    ],
)
def test_it_is_refused_by_name(tmp_path, features, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path, features)
    assert not (tmp_path / "model").exists()


def test_common_words_and_a_blank_start_are_fine(tmp_path, caplog):
    words, late = np.eye(500)[np.arange(300) % 3], COUNTS.to_numpy() * (np.arange(300) > 280)[:, None]
    train(tmp_path, {"words": words, "late": late, "flat": np.ones((300, 4))})
    assert "the same 'flat' once" in caplog.text


@pytest.mark.parametrize(
    ("old", "numbers", "tagged"),
    [
        (10, range(10), range(10, 20)),
        (4, range(10), range(4, 14)),
        (10, [2, 3], [12, 13]),
        (10, range(10, 20), range(10, 20)),
        (10, range(20), range(10, 20)),
        (10, range(1, 11), None),
        (4, range(8), None),
    ],
)
def test_appended_rows_with_no_ids(tmp_path, old, numbers, tagged):
    rows, tags = DATA.features["view0"], {str(number): ["boat"] for number in numbers}
    cdk_dask.ingest(tmp_path / "c", rows[:old])
    if tagged is None:
        with pytest.raises(InputError, match="unclear which images"):
            cdk_dask.ingest(tmp_path / "c", rows[-10:], tags=tags, append=True)
    else:
        found = cdk_dask.ingest(tmp_path / "c", rows[-10:], tags=tags, append=True).tags.tagged
        assert np.flatnonzero(found).tolist() == list(tagged)
