import io

import numpy as np
import pytest

from cdk_dask.annotations import Annotations
from cdk_dask.errors import InputError
from cdk_dask.scores import Scores, write_scores

VALUES = np.random.default_rng(0).normal(size=(50, 7)).astype(np.float32)
WHOLE = Annotations([f"é{row}" for row in range(50)], list("abcdefg"), VALUES, VALUES > 0.5)
KEYS = np.arange(50, dtype=np.uint64) + 2**63


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr("cdk_dask.annotations.BLOCK_CELLS", 60)


def test_rows_and_columns_read_back():
    scores = Scores.gathered([WHOLE[:11], WHOLE[:0], WHOLE[11:]], KEYS, {"a": 1})
    assert (len(scores), scores.ids, scores.facts) == (50, WHOLE.ids, {"a": 1})
    assert scores.keys.tolist() == KEYS.tolist() and max(map(len, scores.blocks())) == 8
    for rows in (slice(None), slice(8, 11), slice(10, 28), slice(49, 90), slice(3, 3), slice(50, 50)):
        found = scores[rows]
        assert found.ids == WHOLE.ids[rows]
        np.testing.assert_array_equal([found.scores, found.assigned], [VALUES[rows], VALUES[rows] > 0.5])
    for column in range(7):
        np.testing.assert_array_equal(scores.column(column), WHOLE.column(column))


def test_damage_is_noticed():
    write_scores(file := io.BytesIO(), [WHOLE])
    data = file.getvalue().replace(VALUES[20, 3].tobytes(), bytes(4))
    with pytest.raises(InputError, match="here is damaged"):
        Scores(io.BytesIO(data), "here")[:]
