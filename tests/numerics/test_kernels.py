import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import cdk_dask
from cdk_dask.collection.views import View, add_visual_kernel
from cdk_dask.errors import InputError
from cdk_dask.kernels.intersection import add_packed, pack
from cdk_dask.kernels.lookups import Coefficients, add_lookups, halved
from cdk_dask.paper.context_kernel import LinkGraph
from cdk_dask.paper.nystrom import leading_directions
from cdk_dask.paper.svms.smo import fit_svm
from tests.numerics import dense


def random_rows(seed, rows, width, density):
    random = np.random.default_rng(seed)
    return (random.exponential(size=(rows, width)) * (random.random((rows, width)) < density)).astype("f4")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 300), st.integers(1, 140), st.integers(1, 1100), st.sampled_from([0.02, 0.4, 1]))
def test_intersection_kernel_is_exact_to_float32(left, right, width, density):
    X, Y = random_rows(0, left, width, density), random_rows(1, right, width, density)
    expected = dense.intersection(X.astype(float), Y).reshape(left, right)
    np.testing.assert_allclose(cdk_dask.intersection_kernel(X, Y), expected, rtol=2e-6)
    np.testing.assert_allclose(
        cdk_dask.intersection_kernel(Y), dense.intersection(Y.astype(float), Y), rtol=2e-6
    )


@pytest.mark.parametrize(("width", "step"), [(70, 1024), (600, 256)])
def test_bins_that_are_skipped_for_lying_above_or_below_a_panel_still_count(width, step):
    random = np.random.default_rng(0)
    sizes = np.sort(random.uniform(0, 100, (900, 1)), axis=0)
    rows = (sizes * random.uniform(0.8, 1.2, (900, width))).astype(np.uint16)
    X, Y, weights = np.vstack([rows[::3], rows[::30] * 50]), rows[1:], [1, 2, 4][: -(-width // step)]
    found = np.zeros((len(X), len(Y)), np.float32)
    add_packed(found, X, pack(Y, step), weights)
    scaled = np.repeat(weights, step)[:width]
    assert np.array_equal(found, dense.intersection(X * scaled, Y * scaled))


@pytest.mark.parametrize("convert", [np.asfortranarray, sparse.csr_array, np.ndarray.tolist, np.uint8])
def test_intersection_kernel_takes_any_layout(convert):
    X = np.random.default_rng(0).integers(0, 256, (9, 13))
    assert np.array_equal(cdk_dask.intersection_kernel(convert(X)), dense.intersection(X, X))


@pytest.mark.parametrize(
    ("X", "Y", "message"),
    [
        ([[1, np.nan]], None, r"X\[0, 1\] is nan"),
        ([[1, 2]], [[1]], "columns"),
        ([1, 2], None, "two dimensions"),
    ],
)
def test_intersection_kernel_refuses_bad_rows(X, Y, message):
    with pytest.raises(InputError, match=message):
        cdk_dask.intersection_kernel(X, Y)


@pytest.mark.parametrize("width", [1, 97, 5000, 6000, 70_000])
def test_rounding_keeps_flat_and_peaked_histograms(width):
    raw = np.vstack([np.ones((1, width)), np.eye(1, width), 1 + 0.1 * random_rows(0, 6, width, 1)])
    raw = np.vstack([raw, random_rows(1, 6, width, 0.4), np.arange(width)[None] < 96])
    view = View("view", width, signed=False)
    stored, kernel = view.encode(raw, "raw"), np.zeros((len(raw),) * 2, np.float32)
    add_visual_kernel(kernel, [view], *[lambda _, bins: stored[:, bins]] * 2)
    exact = dense.histograms(raw)
    np.testing.assert_allclose(kernel, dense.intersection(exact, exact), atol=1e-3)


@pytest.mark.parametrize("iterations", range(4))
def test_context_kernel_takes_any_sparse_matrix(iterations):
    random = np.random.default_rng(0)
    K0, P = random.random((31, 31)), sparse.random_array((31, 31), density=0.2, rng=random)
    found = cdk_dask.context_kernel(K0, P, 0.7, iterations)
    np.testing.assert_allclose(found, dense.cdk(K0, P.toarray(), 0.7, iterations))


def test_tag_graph_applies_p_without_forming_it():
    incidence = np.random.default_rng(0).random((45, 30)) < 0.06
    P, _ = dense.links([np.flatnonzero(row) for row in incidence], [])
    found = LinkGraph(sparse.csr_array(incidence)).propagate(np.eye(45, dtype=np.float32))
    np.testing.assert_allclose(found, P, atol=1e-6)


@pytest.mark.parametrize(("extras", "stretch"), [(0, 0), (37, 0), (37, 300)])
def test_the_solver_equals_svc(extras, stretch):
    """`stretch` adds one dominant direction, as a large gamma does."""
    random = np.random.default_rng(0)
    rows, links = dense.histograms(random_rows(0, 260, 30, 0.5)), random.gamma(2, 0.5, 260)
    kernel = (dense.intersection(rows, rows) + stretch * np.outer(links, links)).astype(np.float32)
    positive = rows[:, :6].sum(axis=1) + random.normal(0, 0.05, 260) > 0.27
    pool, rest = slice(0, 200 - extras), slice(200 - extras, 200)
    blocks = (kernel[pair].copy() for pair in ((pool, pool), (rest, pool), (rest, rest)))
    duals, intercept = fit_svm(*blocks, positive[:200], 1.0)
    expected = dense.svm_scores(kernel, kernel[200:], positive, np.arange(200))
    np.testing.assert_allclose(kernel[200:, :200] @ duals + intercept, expected, atol=3e-3)


def test_leading_directions_hold_unseen_rows():
    random = np.random.default_rng(0)
    mixing = np.linalg.qr(random.normal(size=(60, 60)))[0] * 0.7 ** np.arange(60)
    seen, unseen = random.normal(size=(2, 1000, 60)) @ mixing.T
    directions = leading_directions(seen, 1e-6)
    kept = unseen @ directions
    assert 18 <= directions.shape[1] <= 22
    assert np.diag(unseen @ unseen.T - kept @ kept.T).mean() < 1.5e-6
    assert leading_directions(seen[:20], 1e-30).shape == (60, 60)
    assert leading_directions(seen * 0, 1e-6).shape == (60, 1)


@pytest.mark.parametrize("machines", [3, 21, 64, 150])
def test_tables_follow_the_support_vectors(machines):
    support, queries = (dense.histograms(random_rows(seed, 200, 150, 0.4)).astype("f4") for seed in (0, 1))
    random = np.random.default_rng(2)
    duals = random.normal(size=(200, machines)) * (
        random.random((200, machines)) < np.linspace(0, 1, 200)[:, None]
    )
    tops = support.max(axis=0)
    table = Coefficients(sparse.csr_array(duals.astype("f4"))).table(support, tops)
    scores, from_halved = np.zeros((2, 200, machines), np.float32)
    add_lookups(scores, queries, tops, table, np.ones_like(tops))
    np.testing.assert_allclose(scores, dense.intersection(queries, support) @ duals, atol=0.03)
    whole, units = halved(table)
    add_lookups(from_halved, queries, tops, whole, units)
    np.testing.assert_allclose(from_halved, scores, atol=5e-4)
    alone = np.zeros_like(scores[:1])
    add_lookups(alone, queries[:1], tops, table, np.ones_like(tops))
    np.testing.assert_allclose(alone, scores[:1], atol=1e-5)
