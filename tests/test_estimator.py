import pickle
import tempfile

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.parallel import Parallel, delayed

import cdk_dask
from cdk_dask import CdkClassifier
from cdk_dask.api import in_memory as packed
from cdk_dask.errors import InputError
from tests.synthetic import synthetic

VIEWS = [(0, 37), (37, 138)]


def arrays(images, seed):
    data = synthetic(images, seed)
    return np.hstack(list(data.features.values())), data.truth.astype(int), list(data.tags.values())


X, Y, TAGS = arrays(120, 0)
NEW_X, NEW_Y, NEW_TAGS = arrays(80, 1)
NOISE = np.random.default_rng(0).random((200, 20))


@parametrize_with_checks([CdkClassifier(folds=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("tags", [None, TAGS])
def test_run_1_is_a_plain_svm_on_every_row(tags):
    """Rows with no label or no tag are negatives like any other."""
    assert not Y.any(axis=1).all() and not all(TAGS)

    def kernel(left):
        shares = [[m[:, a:b] / m[:, a:b].sum(axis=1, keepdims=True) for m in (left, X)] for a, b in VIEWS]
        return np.mean([np.minimum(p[:, None], q).sum(axis=2) for p, q in shares], axis=0)

    machines = [SVC(kernel="precomputed", class_weight="balanced").fit(kernel(X), y) for y in Y.T]
    fitted = CdkClassifier(VIEWS, run=1, folds=1).fit(X, Y, tags)
    for rows in (NEW_X, X):
        expected = np.column_stack([machine.decision_function(kernel(rows)) for machine in machines])
        np.testing.assert_allclose(fitted.decision_function(rows), expected + 0.5, atol=0.02)


@pytest.mark.parametrize("run", [None, 3, 5])
def test_tags_inform_the_scores(run):
    fitted = CdkClassifier(run=run, folds=3).fit(NOISE[:120], Y, TAGS)
    informed = average_precision_score(NEW_Y, fitted.decision_function(NOISE[120:], NEW_TAGS))
    assert informed > average_precision_score(NEW_Y, fitted.decision_function(NOISE[120:])) + 0.1


@pytest.mark.parametrize("run", [None, 3])
def test_labels_are_not_keywords(run):
    fitted = CdkClassifier(run=run, folds=3).fit(X, Y, TAGS)
    names = [[f"label{column}" for column in range(4)] + list("0123")] * len(NEW_X)
    np.testing.assert_array_equal(fitted.decision_function(NEW_X, names), fitted.decision_function(NEW_X))


@pytest.mark.parametrize(("fit_tags", "tags"), [(None, None), (TAGS, None), (TAGS, NEW_TAGS)])
def test_the_default_recipe_predicts_the_labels(fit_tags, tags):
    predicted = CdkClassifier(VIEWS).fit(X, Y, fit_tags).predict(NEW_X, tags)
    assert f1_score(NEW_Y, predicted, average="micro") > 0.85


def test_sparse_inputs_a_series_and_blocks_change_nothing(monkeypatch):
    expected = CdkClassifier(VIEWS, folds=2).fit(X, Y, TAGS).decision_function(NEW_X, NEW_TAGS)
    monkeypatch.setattr(packed, "_SCORED_ROWS", 32)
    shuffled = pd.Series(TAGS, index=np.arange(120)[::-1])
    fitted = CdkClassifier(VIEWS, folds=2).fit(sparse.csr_array(X), sparse.csr_array(Y), shuffled)
    np.testing.assert_allclose(
        fitted.decision_function(sparse.csr_array(NEW_X), NEW_TAGS), expected, atol=1e-5
    )


def test_a_label_that_no_image_has_is_never_predicted():
    predicted = CdkClassifier(folds=2).fit(X, Y * [1, 0, 1, 1]).predict(NEW_X)
    assert predicted.any(axis=0).tolist() == [True, False, True, True]


def test_a_fit_is_all_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fitted = CdkClassifier(VIEWS, run=5, folds=2, compact=True).fit(X, Y, TAGS)
    with pytest.raises(InputError, match="folds"):
        CdkClassifier(folds=0).fit(X, Y)
    assert not list(tmp_path.iterdir())
    copied = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(*(each.decision_function(NEW_X, NEW_TAGS) for each in (fitted, copied)))


def test_a_large_fit_runs_on_the_cluster_unless_it_is_a_task_itself(monkeypatch):
    from distributed import get_task_stream

    def scores():
        return CdkClassifier(run=3, folds=2).fit(X, Y, TAGS).decision_function(NEW_X, NEW_TAGS)

    expected = scores()
    monkeypatch.setattr(packed, "_FEW_LABELS", 0)
    with cdk_dask.connect() as cluster:
        for call, has_tasks in ((scores, True), (lambda: cluster.client.submit(scores).result(60), False)):
            with get_task_stream(cluster.client) as stream:
                np.testing.assert_array_equal(call(), expected)
            assert any(task["key"].startswith("SVMs") for task in stream.data) == has_tasks


def test_a_search_routes_the_tags_through_a_pipeline_in_two_processes():
    pipeline = make_pipeline(
        FunctionTransformer(np.sqrt), CdkClassifier(folds=2, scoring="average_precision")
    )
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            pipeline, {"cdkclassifier__run": [1, None]}, cv=2, n_jobs=2, error_score="raise"
        )
        search.fit(NOISE[:120], Y, tags=TAGS)
        best = search.best_estimator_
        [remote] = Parallel(2)([delayed(best.decision_function)(NOISE[120:], tags=NEW_TAGS)])
        np.testing.assert_allclose(remote, best.decision_function(NOISE[120:], tags=NEW_TAGS), atol=1e-6)
    joblib.externals.loky.get_reusable_executor().shutdown()

    assert search.best_params_ == {"cdkclassifier__run": None}
    train, test = next(KFold(2).split(Y))
    plain = CdkClassifier(folds=2).fit(np.sqrt(NOISE[train]), Y[train], [TAGS[row] for row in train])
    margins = plain.decision_function(np.sqrt(NOISE[test]), [TAGS[row] for row in test])
    assert search.cv_results_["split0_test_score"][1] == pytest.approx(
        average_precision_score(Y[test], margins)
    )


@pytest.mark.parametrize("views", [[], [(0, 139)], [(5, 5)], [(-3, -1)], [(0.0, 5)], (0, 5), "ab"])
def test_bad_views_are_refused(views):
    with pytest.raises(InputError, match="views must list"):
        CdkClassifier(views).fit(X, Y)


@pytest.mark.parametrize("tags", [TAGS[1:], dict(enumerate(TAGS)), "tags.csv", Y])
def test_bad_tags_are_refused(tags):
    with pytest.raises(InputError, match="tags"):
        CdkClassifier().fit(X, Y, tags)
