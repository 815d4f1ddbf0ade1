"""The six runs against scikit-learn's SVC on the dense kernels."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import cdk_dask
from cdk_dask.errors import ClusterError
from cdk_dask.paper import landmarks, nystrom
from cdk_dask.paper.svms import fold_layout
from cdk_dask.training import steps
from cdk_dask.training.folds import draw_folds, draw_groups
from tests.numerics import dense
from tests.numerics.conftest import awkward
from tests.synthetic import CONCEPTS


def tag_labels(data):
    labels = np.array([[concept in tags for concept in CONCEPTS] for tags in data.tags.values()])
    return labels, np.array([bool(tags) for tags in data.tags.values()])


def dense_scores(run, train, new, folds, **context):
    """Each new image's mean score. `folds[concept]` lists the rows of each of its folds."""
    labels, _ = tag_labels(train)
    heads = [
        np.array(
            [np.mean([dense.svm_scores(*pair, labels[:, c], rows) for rows in folds[c]], 0) for c in range(4)]
        ).T
        for pair in (dense.kernels(1, train, new), dense.kernels(run, train, new, **context))
    ]
    linked = dense.links(list(train.tags.values()), list(new.tags.values()))[1].any(axis=1)
    assert 3 < linked.sum() < len(linked) - 3
    return np.where(linked[:, None], heads[1], heads[0])


@pytest.mark.parametrize(
    ("run", "context"),
    [
        (1, {}),
        (2, {}),
        (3, {}),
        (3, {"gamma": 1}),
        (3, {"gamma": 30}),
        (4, {"gamma": 5, "iterations": 3}),
        (5, {}),
        (6, {"gamma": 4, "iterations": 1}),
    ],
)
def test_one_fold_equals_svc(collection, train_data, new_data, tmp_path, run, context):
    model = cdk_dask.train(collection, CONCEPTS, tmp_path / "m", run=run, folds=1, **context)
    found = cdk_dask.annotate(model, **new_data.inputs())
    everyone = [[np.flatnonzero(tag_labels(train_data)[1])]] * 4
    context = context | {"gamma": model.manifest.settings.gamma}
    np.testing.assert_allclose(
        found.scores, dense_scores(run, train_data, new_data, everyone, **context), atol=1e-2
    )
    assert np.array_equal(found.assigned, found.scores >= (-0.5 if run % 2 else -1))


@pytest.mark.parametrize("run", [1, 3, 5])
@pytest.mark.parametrize(("large", "at_first"), [(False, 4), (True, 4), (True, 2)])
def test_folds_are_averaged_and_held_out(
    collection, train_data, new_data, tmp_path, monkeypatch, run, large, at_first
):
    """`large` takes the route of a big collection: blocks by fold, several batches, and tables.

    The concepts after `at_first` are added later.
    """
    if large:
        sizes = steps.Sizes.full(len(collection))
        monkeypatch.setattr(fold_layout, "FEW_IMAGES", 0)
        monkeypatch.setattr(steps.Sizes, "full", lambda *_: replace(sizes, extras=70))
    settings = {"folds": 3, "pool": 60, "positives": 24, "seed": 7, "compact": large}
    cdk_dask.train(collection, CONCEPTS[:at_first], tmp_path / "m", run=run, **settings)
    model = cdk_dask.train(collection, CONCEPTS, tmp_path / "m", add=True)
    labels, tagged = tag_labels(train_data)
    groups = draw_groups(tagged, 3, 7)
    drawn = draw_folds(groups, sparse.csr_array(labels), CONCEPTS, 7, 60, 24)
    folds = [
        [np.concatenate(pair) for pair in zip(drawn.pools, extras, strict=True)] for extras in drawn.extras
    ]
    tolerance = 0.03 if large else 0.01
    found, gamma = cdk_dask.annotate(model, **new_data.inputs()).scores, model.manifest.settings.gamma
    np.testing.assert_allclose(
        found, dense_scores(run, train_data, new_data, folds, gamma=gamma), atol=tolerance
    )

    own, (K, _) = cdk_dask.annotate(model, collection).scores, dense.kernels(run, train_data, new_data, gamma)
    linked = dense.links(list(train_data.tags.values()), [])[0].any(axis=1)
    for concept, fold in np.ndindex(4, 3):
        rows, left_out = folds[concept][fold], (groups == fold) & linked
        assert tagged[rows].all() and not (groups[rows] == fold).any()
        expected = dense.svm_scores(K, K[left_out], labels[:, concept], rows)
        np.testing.assert_allclose(own[left_out, concept], expected, atol=tolerance)


@pytest.mark.parametrize(("run", "share"), [(3, 0.007), (5, 0.035)])
def test_auto_gamma_follows_the_variances_and_can_be_given_again(
    collection, train_data, new_data, tmp_path, monkeypatch, run, share
):
    monkeypatch.setattr("cdk_dask.paper.context_terms._LEAST", 0)
    auto = cdk_dask.train(collection, CONCEPTS, tmp_path / "auto", run=run, folds=1)
    tags = list(train_data.tags.values())
    linked = np.flatnonzero(dense.links(tags, [])[0].any(axis=1))
    K0, K1 = (dense.kernels(run, train_data, new_data, g, 1)[0][np.ix_(linked, linked)] for g in (0, 1))
    visual, context = (np.trace(K) - K.sum(axis=1) @ K.sum(axis=1) / K.sum() for K in (K0, K1 - K0))
    expected = share * np.mean([len(tags[row]) for row in linked]) * visual / context
    gamma = auto.manifest.settings.gamma
    assert gamma == pytest.approx(expected, rel=0.06)
    given = cdk_dask.train(collection, CONCEPTS, tmp_path / "given", run=run, folds=1, gamma=gamma)
    assert np.array_equal(*(cdk_dask.annotate(each, **new_data.inputs()).scores for each in (auto, given)))


def test_few_landmarks_are_announced_and_close(collection, new_data, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "cdk_dask"):
        exact = cdk_dask.train(collection, CONCEPTS, tmp_path / "exact", run=3, folds=2)
        assert "approximate" not in caplog.text
        rough = cdk_dask.train(collection, CONCEPTS, tmp_path / "rough", run=3, folds=2, landmarks=90)
    assert "approximate: 90 landmarks" in caplog.text
    scores = [cdk_dask.annotate(model, **new_data.inputs()).scores.ravel() for model in (exact, rough)]
    assert 0.99 < np.corrcoef(scores)[0, 1] < 1


def test_narrowing_the_map_keeps_the_scores(cluster, new_data, tmp_path, monkeypatch):
    collection = cdk_dask.ingest(tmp_path / "collection", **awkward(4000, 0).inputs())

    widths, directions = [], nystrom.leading_directions

    def counted(*given):
        widths.append((found := directions(*given)).shape[1])
        return found

    monkeypatch.setattr(nystrom, "leading_directions", counted)

    def trained(name):
        model = cdk_dask.train(collection, CONCEPTS, tmp_path / name, run=3, folds=2, pool=300, landmarks=150)
        scores = [
            cdk_dask.annotate(model, **new_data.inputs()).scores,
            cdk_dask.annotate(model, collection).scores,
        ]
        return widths[-1], np.vstack(scores)

    narrow, found = trained("narrow")
    monkeypatch.setattr(landmarks, "TOLERANCE", 0)
    wide, expected = trained("wide")
    assert narrow < 0.8 * wide
    np.testing.assert_allclose(found, expected, atol=3e-3)


def test_untagged_images_get_the_visual_run_or_their_neighbours(collection, train_data, new_data, tmp_path):
    visual, context = (
        cdk_dask.train(collection, CONCEPTS, tmp_path / name, folds=1, **settings)
        for name, settings in (("visual", {"run": 1}), ("context", {"run": 3, "gamma": 1}))
    )
    plain = cdk_dask.annotate(context, new_data.features)
    assert plain.visual_only == len(new_data.ids)
    np.testing.assert_allclose(plain.scores, cdk_dask.annotate(visual, new_data.features).scores, atol=1e-5)

    (K0, to_train), (labels, tagged) = dense.kernels(1, train_data, new_data), tag_labels(train_data)
    tags = list(train_data.tags.values())
    P, as_new = dense.links(tags, tags)
    lenders = np.flatnonzero(P.any(axis=1))
    borrowed = as_new[lenders[np.argsort(-to_train[:, lenders])[:, :20]]].mean(axis=1)
    query = to_train + borrowed @ dense.cdk(K0, P, 1, 1) @ P.T
    expected = dense.svm_scores(dense.cdk(K0, P, 1, 2), query, labels[:, 0], np.flatnonzero(tagged))
    expected = (expected + plain.scores[:, 0]) / 2
    found = cdk_dask.annotate(context, new_data.features, untagged="neighbours").scores[:, 0]
    assert np.mean(np.abs(found - expected) < 0.01) > 0.9  # rounding may swap the twentieth neighbour
    borrowed_head = 2 * found - plain.scores[:, 0]  # at gamma 1, it is half of the score
    assert np.abs(borrowed_head - plain.scores[:, 0]).mean() > 0.05


def test_a_seed_fixes_the_result_on_any_number_of_workers(collection, new_data, tmp_path):
    def scores(name, **options):
        model = cdk_dask.train(collection, CONCEPTS, tmp_path / name, run=4, folds=3, landmarks=50, **options)
        return cdk_dask.annotate(model, **new_data.inputs()).scores

    first = scores("threads")
    assert np.array_equal(first, scores("process", workers=1))
    assert not np.allclose(first, scores("other seed", seed=1), atol=0.01)


def test_a_plan_that_cannot_fit_is_refused_before_any_work(collection, tmp_path, monkeypatch, cluster):
    plan = cdk_dask.train(collection, CONCEPTS, tmp_path / "m", run=4, dry_run=True)
    assert {"landmark map", "Gram blocks", "SVMs"} <= set(plan.to_frame()["stage"])
    monkeypatch.setattr(type(cluster), "task_memory", lambda self: 1000)
    with pytest.raises(ClusterError, match="would fit one-thread workers of"):
        cdk_dask.train(collection, CONCEPTS, tmp_path / "m", run=4)
    assert not (tmp_path / "m").exists()
