"""The SVMs: one for each concept, fold and head. Then their coefficients, by fold and averaged."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import sparse

from cdk_dask.cluster import Cluster
from cdk_dask.collection.views import spans
from cdk_dask.learning.least_squares import PoolSolver
from cdk_dask.learning.svm import FoldKernel, fit_svm
from cdk_dask.model.channels import finished
from cdk_dask.store import Folder, load, load_sparse, save, save_sparse
from cdk_dask.training.blocks import FoldBlocks, read_blocks
from cdk_dask.training.job import Job
from cdk_dask.training.keywords import targets
from cdk_dask.training.layout import Batch

COST = 1.0  # of the six runs' SVMs
Fits = Iterator[tuple[int, np.ndarray, float]]  # a concept's place in its batch, its duals and its intercept


def fit_machines(cluster: Cluster, job: Job) -> None:
    items = list(product(job.layout.batches, range(job.folds)))
    intercepts = cluster.run("SVMs", _fit, items, job.work, job)
    (job.scratch / "blocks").remove()
    cluster.run("average folds", _average, [intercepts], job.work, job)


def fold_duals(job: Job) -> list[sparse.csr_array]:
    """For each fold, gathered images x machines."""
    stacked = load_sparse(job.scratch / "duals" / "0")
    return [stacked[rows] for rows in spans(stacked.shape[0], job.layout.gathered)]


def _fitted(job: Job, batch: Batch, fold: int) -> Folder:
    return job.scratch / "fitted" / f"{batch.number}-{fold}"


def _fit(job: Job, item: tuple[Batch, int]) -> list[list[float]]:
    """Writes (heads x concepts) x gathered images coefficients, and returns heads x concepts intercepts."""
    batch, fold = item
    members = job.members()
    drawn = [np.concatenate([members.pools[fold], members.extras[c][fold]]) for c in batch.concepts]
    shape = (job.heads, len(batch.concepts))
    intercepts = np.zeros(shape)
    found: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}
    for head, blocks in enumerate(read_blocks(job, members, batch, fold)):
        rows = [members.rows[images] for images in drawn]
        fit = _least_squares if job.settings.run is None else _hinge
        for n, duals, intercept in fit(job, batch, fold, blocks, rows):
            intercepts[head, n] = intercept
            found[head, n] = duals[duals != 0], drawn[n][duals != 0]
    values, images = zip(*(found[machine] for machine in np.ndindex(shape)), strict=True)
    parts = (np.concatenate(values), np.concatenate(images), np.cumsum([0, *map(len, values)]))
    save_sparse(_fitted(job, batch, fold), sparse.csr_array(parts, shape=(len(values), len(members.rows))))
    return intercepts.tolist()


def _hinge(job: Job, batch: Batch, fold: int, blocks: FoldBlocks, rows: list[np.ndarray]) -> Fits:
    labels = load_sparse(job.scratch / "labels")
    kernels = FoldKernel(blocks.pool, max(map(len, blocks.owns)))
    for n in np.argsort([len(own) for own in blocks.owns]):  # equal sizes share the pool's layout
        positive = labels[rows[n]][:, [batch.concepts[n]]].toarray().ravel()
        yield n, *fit_svm(kernels.with_extras(blocks.crosses[n], blocks.owns[n]), positive, COST)


def _least_squares(job: Job, batch: Batch, fold: int, blocks: FoldBlocks, rows: list[np.ndarray]) -> Fits:
    concepts = slice(batch.concepts.start, batch.concepts.stop)
    graded, solver = targets(job)[concepts, fold], PoolSolver(finished(job.channels, blocks.pool))
    fits = [
        solver.fit(finished(job.channels, cross), finished(job.channels, own), graded[n, : len(rows[n])])
        for n, (cross, own) in enumerate(zip(blocks.crosses, blocks.owns, strict=True))
    ]
    if job.folds == 1:
        left_out = solver.left_out(np.array([duals for duals, _ in fits]), graded)
        save(job.scratch / "left_out" / str(batch.number), left_out)
    return ((n, *fit) for n, fit in enumerate(fits))


def _keep_left_out(job: Job) -> None:
    """A single fold has seen every image, so leave-one-out scores stand in for held-out ones."""
    members, scores = job.members(), np.zeros((job.images, job.concepts), np.float16)
    parts = [load(job.scratch / "left_out" / str(batch.number)) for batch in job.layout.batches]
    scores[members.rows[members.pools[0]]] = np.vstack(parts).T
    save(job.data / "held_out" / "visual", scores)


def _average(job: Job, results: list[list[list[float]]]) -> None:
    """Averaging SVMs averages their coefficients. A fold that saw one class only is left out."""
    batches = job.layout.batches
    intercepts = np.array(
        [np.hstack(results[fold :: job.folds]).ravel() for fold in range(job.folds)], np.float32
    )
    machines = [
        head * job.concepts + c for batch in batches for head in range(job.heads) for c in batch.concepts
    ]
    learned, by_fold = np.zeros(intercepts.shape, bool), []
    for fold in range(job.folds):
        duals = sparse.vstack([load_sparse(_fitted(job, batch, fold)) for batch in batches], format="csr")
        duals = duals[np.argsort(machines)]
        learned[fold] = np.diff(duals.indptr) > 0
        by_fold.append(duals.T.tocsr())
    save_sparse(job.scratch / "duals" / "0", sparse.vstack(by_fold, format="csr"))
    counted = learned | ~learned.any(axis=0)
    shares = (1 / counted.sum(axis=0)).astype(np.float32)
    save(job.scratch / "shares", shares)
    save(job.by_fold / "intercepts", intercepts)
    save(job.data / "intercepts", (intercepts * counted).sum(axis=0, keepdims=True) * shares)
    if job.settings.run is None and job.folds == 1:
        _keep_left_out(job)
    if not job.compact:
        save_sparse(job.data / "duals" / "0", sparse.csr_array(sum(by_fold) @ sparse.diags_array(shares)))
