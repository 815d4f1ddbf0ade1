"""The default recipe's model of embeddings: kernel ridge regression over all tagged images, for each fold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import spans
from cdk_dask.paper.nystrom import landmark_basis
from cdk_dask.recipe import landmark_ridge
from cdk_dask.recipe.embedding_evidence import BAND, EmbeddingRidge, embeddings, kernel_memory, landmark_map
from cdk_dask.recipe.landmark_ridge import LandmarkMap, choose_ridge, solve_ridge
from cdk_dask.store import Array, load, load_sparse, save
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.labelling import INNER_FOLDS
from cdk_dask.training.steps import Training, step


def _costs(job: Training) -> Iterator[Cost]:
    size, rows = min(job.images, landmark_ridge.LANDMARKS), min(job.images, job.sizes.rows)
    columns = sum(view.columns for view in job.views if view.signed)
    square, coefficients = 4 * size**2, 4 * INNER_FOLDS * size * job.concepts
    common = {"kernel": kernel_memory(min(job.images, BAND), size, columns), "labels": job.graph_bytes}
    yield Cost("embedding landmarks", 1, common | {"basis": 7 * square}, square + 4 * size * columns)
    sums = INNER_FOLDS * square + coefficients
    yield Cost("embedding sums", INNER_FOLDS, common | {"map": 4 * BAND * size, "sums": 4 * square}, sums)
    yield Cost("embedding ridge", 1, {"solver": 9 * square, "coefficients": 3 * coefficients}, coefficients)
    parts = common | {"coefficients": coefficients, "scores": 4 * rows * job.concepts}
    tasks, written = -(-job.images // rows), 2 * job.images * job.concepts
    yield Cost("embedding scores", tasks, parts, written, shrinks_with="rows")


@step(_costs)
def embedding_ridge(cluster: Cluster, job: Training) -> Training:
    """Concepts that join a model keep its ridge."""
    [(ridge, folds)] = cluster.run("embedding landmarks", _choose_landmarks, [job], job.work)
    cluster.run("embedding sums", _sum, list(range(folds)), job.work, job)
    cluster.run("embedding ridge", _solve, [folds], job.work, job, ridge)
    _held_out(job).declare()
    cluster.run("embedding scores", _score, list(spans(job.images, job.sizes.rows)), job.work, job)
    return replace(job, evidence=(*job.evidence, EmbeddingRidge()), shared=job.shared | {"ridge": [ridge]})


def _vectors(job: Training, rows: np.ndarray) -> np.ndarray:
    return embeddings(job.views, lambda view: job.arrays[view].vectors(rows))


def _held_out(job: Training) -> Array:
    chunks = (min(job.images, 1024), job.concepts)
    return Array.planned(job.data / "held_out" / "embedding", (job.images, job.concepts), np.float16, chunks)


def _choose_landmarks(job: Training) -> tuple[float, int]:
    """Returns the ridge and the number of folds."""
    groups = load(job.scratch / "inner_groups")
    rows = np.random.default_rng([job.settings.seed, 4]).permutation(np.flatnonzero(groups >= 0))
    rows = rows[: landmark_ridge.LANDMARKS]
    mapping, gram = LandmarkMap.on(_vectors(job, rows))
    for name, values in mapping._asdict().items():
        save(job.data / "ridge" / name, values)
    save(job.scratch / "ridge" / "basis", landmark_basis(gram))
    labels = load_sparse(job.scratch / "labels")[rows].toarray()
    [ridge] = job.shared.get("ridge") or [choose_ridge(gram, labels)]
    return ridge, int(groups.max()) + 1


def _sum(job: Training, group: int) -> None:
    """One group's share of the normal equations."""
    groups, labels = load(job.scratch / "inner_groups"), load_sparse(job.scratch / "labels")
    groups[load(job.scratch / "repeats")] = -1
    rows, shares = np.flatnonzero(groups == group), np.float32(labels[groups >= 0].mean(axis=0))
    mapping, basis = landmark_map(ArrayCache(job.data)), load(job.scratch / "ridge" / "basis")
    square, moments = np.zeros_like(basis), np.zeros((len(basis), job.concepts), np.float32)
    for band in spans(len(rows), BAND):
        mapped = mapping.kernel(_vectors(job, rows[band])) @ basis
        square += mapped.T @ mapped
        moments += mapped.T @ (labels[rows[band]].toarray() - shares)
    save(job.scratch / "ridge" / f"sums-{group}", np.hstack([square, moments]))


def _solve(job: Training, ridge: float, folds: int) -> None:
    places = [job.scratch / "ridge" / f"sums-{group}" for group in range(folds)]
    total, basis = sum(map(load, places)), load(job.scratch / "ridge" / "basis")
    by_fold = []
    for place in places:
        square, moments = np.hsplit(total - load(place), [len(basis)])
        by_fold.append(solve_ridge(square, moments, basis, ridge))
    save(job.scratch / "ridge" / "by_fold", np.array(by_fold))
    save(job.data / "ridge" / "coefficients", np.mean(by_fold, axis=0))


def _score(job: Training, span: slice) -> None:
    groups, by_fold = load(job.scratch / "inner_groups")[span], load(job.scratch / "ridge" / "by_fold")
    mapping, scores = landmark_map(ArrayCache(job.data)), np.zeros((len(groups), job.concepts), np.float16)
    tagged = np.flatnonzero(groups >= 0)
    for rows in (tagged[band] for band in spans(len(tagged), BAND)):
        kernel = mapping.kernel(_vectors(job, span.start + rows))
        for group, coefficients in enumerate(by_fold):
            scores[rows[groups[rows] == group]] = kernel[groups[rows] == group] @ coefficients
    _held_out(job)[span] = scores
