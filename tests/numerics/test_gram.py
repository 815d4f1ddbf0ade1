import numpy as np
import pytest

import cdk_dask
from cdk_dask.errors import ClusterError
from cdk_dask.paper import gram
from cdk_dask.paper.svms import fitting as svms
from cdk_dask.paper.svms.gram_blocks import batch_blocks
from tests.numerics import dense


def assert_close(found, expected):
    assert np.abs(found - expected).max() <= 1e-3 * np.abs(expected).max()


@pytest.mark.parametrize(("gamma", "iterations"), [(1, 0), (1, 1), (1, 2), (0.3, 3)])
@pytest.mark.parametrize("chunk", [24, 512])
def test_stored_kernels_equal_the_dense_ones(train_data, tmp_path, monkeypatch, gamma, iterations, chunk):
    monkeypatch.setattr(gram, "_CHUNK", chunk)
    stored = cdk_dask.gram(cdk_dask.ingest(tmp_path / "c", **train_data.inputs()), gamma, iterations)
    K0, _ = dense.kernels(1, train_data, train_data)
    P, _ = dense.links(list(train_data.tags.values()), [])
    assert_close(stored.k0.compute(), K0)
    assert_close(stored.cdk.compute(), dense.cdk(K0, P, gamma, iterations))


def test_a_second_gamma_reuses_k0(train_data, tmp_path):
    collection = cdk_dask.ingest(tmp_path / "c", **train_data.inputs())
    first, second = cdk_dask.gram(collection, 1), cdk_dask.gram(collection, 2)
    assert first.stored_k0 == second.stored_k0
    assert (second.cdk - first.cdk).max().compute() > 0.1


@pytest.mark.parametrize("run", [3, 5])
def test_stored_fold_blocks_equal_the_dense_kernel(collection, train_data, tmp_path, monkeypatch, run):
    seen, fit_svms = {}, svms.fit_svms

    def look_then_fit(cluster, job, *rest):
        members = job.members()
        *_, blocks = next(batch_blocks(job, members, job.layout.batches[0], range(1)))
        seen.update(rows=members.rows[members.pools[0]], kernel=blocks.pool)
        return fit_svms(cluster, job, *rest)

    monkeypatch.setattr(svms, "fit_svms", look_then_fit)
    cdk_dask.train(collection, ["cat"], tmp_path / "m", run=run, folds=1, gamma=2)
    expected, _ = dense.kernels(run, train_data, train_data, gamma=2)
    assert_close(seen["kernel"], expected[np.ix_(seen["rows"], seen["rows"])])


def test_a_matrix_that_cannot_fit_is_refused_with_what_would(collection, monkeypatch, cluster):
    monkeypatch.setattr(type(cluster), "task_memory", lambda self: 1000)
    with pytest.raises(ClusterError, match="would fit one-thread workers of"):
        cdk_dask.gram(collection)
    assert cdk_dask.Collection(collection).summary()["kernels"] == []
