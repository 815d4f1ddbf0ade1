import numpy as np
import pandas as pd
import pytest

import cdk_dask
from cdk_dask.api import annotate
from cdk_dask.errors import InputError
from tests.ingest.stores import histograms, written
from tests.synthetic import CONCEPTS, synthetic

NAMES = [f"bin {n}" for n in range(8)]
SHUFFLED = [NAMES[n] for n in (3, 0, 7, 1, 2, 6, 5, 4)]


def table(seed, images):
    data = synthetic(images, seed, widths=[len(NAMES)])
    return pd.DataFrame(data.features["view0"], pd.Index(data.ids, name="id"), NAMES), data.tags


def write_arff(frame, path):
    header = "".join(f"@attribute '{name}' numeric\n" for name in frame)
    path.write_text(f"@relation r\n{header}@data\n{frame.to_csv(index=False, header=False)}")


@pytest.fixture(scope="module")
def named_model(tmp_path_factory):
    folder, (frame, tags) = tmp_path_factory.mktemp("named"), table(0, 60)
    frame.to_csv(folder / "bins.csv")
    collection = cdk_dask.ingest(folder / "c", folder / "bins.csv", tags=tags)
    return cdk_dask.train(collection, CONCEPTS, folder / "m", run=1, folds=1)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".arff", None])
def test_named_columns_are_matched_by_name(suffix, named_model, tmp_path):
    frame, _ = table(1, 9)
    query = frame[SHUFFLED].rename(columns=str.upper)
    if suffix:
        save = {".csv": pd.DataFrame.to_csv, ".parquet": pd.DataFrame.to_parquet, ".arff": write_arff}[suffix]
        save(query, query := tmp_path / f"query{suffix}")
    expected = named_model.annotate(frame.to_numpy()).scores
    assert not np.allclose(named_model.annotate(frame[SHUFFLED].to_numpy()).scores, expected, atol=0.1)
    np.testing.assert_array_equal(named_model.annotate(features=query).scores, expected)
    stored = cdk_dask.ingest(tmp_path / "c", query, like=named_model)
    np.testing.assert_array_equal(named_model.annotate(stored).scores, expected)


def test_columns_that_cannot_be_matched_are_refused(named_model, tmp_path):
    frame, _ = table(1, 9)
    with pytest.raises(InputError, match="has no column named 'bin 2'"):
        named_model.annotate(frame.rename(columns={"bin 2": "other"}))
    with pytest.raises(InputError, match="its columns in another order.*--like"):
        named_model.annotate(cdk_dask.ingest(tmp_path / "c", frame[SHUFFLED]))


def test_appended_columns_are_matched_by_name(tmp_path):
    frame, _ = table(1, 9)
    cdk_dask.ingest(tmp_path / "c", frame[:4])
    grown = cdk_dask.ingest(tmp_path / "c", frame[4:][SHUFFLED], append=True)
    np.testing.assert_equal(histograms(grown), histograms(cdk_dask.ingest(tmp_path / "fresh", frame)))


def test_one_image_as_a_row_or_a_vector(named_model):
    rows = table(1, 3)[0].to_numpy()
    expected = named_model.annotate(rows).scores[:1]
    for query in (rows[:1], rows[0], {"bins": rows[0]}, pd.DataFrame(rows[:1])):
        np.testing.assert_allclose(named_model.annotate(query, tags=[[]]).scores, expected, atol=1e-5)


def test_the_cluster_gives_the_same_scores_and_leaves_the_users_scratch_alone(model, tmp_path, monkeypatch):
    inputs = synthetic(9, seed=1).inputs()
    expected = model.annotate(**inputs)
    cdk_dask.ingest(tmp_path / "collection", np.eye(2))
    before = written(tmp_path)
    monkeypatch.setattr(annotate, "_FEW_ROWS", 0)
    found = model.annotate(**inputs, scratch=tmp_path)
    assert found.ids == expected.ids
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)
    assert written(tmp_path) == before and len(list(tmp_path.iterdir())) == 1
