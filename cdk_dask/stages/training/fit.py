"""The SVMs: one for each concept, fold and head. Then their coefficients, by fold and averaged."""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy import sparse

from cdk_dask.cluster import Cluster
from cdk_dask.learning.svm import FoldKernel, fit_svm
from cdk_dask.stages.training.blocks import read_blocks
from cdk_dask.stages.training.job import Job
from cdk_dask.stages.training.layout import Batch
from cdk_dask.store import Folder, load_sparse, save, save_sparse

COST = 1.0


def fit_machines(cluster: Cluster, job: Job) -> None:
    items = list(product(job.layout.batches, range(job.folds)))
    intercepts = cluster.run("SVMs", _fit, items, job.work, job)
    (job.scratch / "blocks").remove()
    cluster.run("average folds", _average, [intercepts], job.work, job)


def fold_duals(job: Job) -> list[sparse.csr_array]:
    """For each fold, gathered images x machines."""
    return [load_sparse(job.scratch / "duals" / str(fold)) for fold in range(job.folds)]


def _fitted(job: Job, batch: Batch, fold: int) -> Folder:
    return job.scratch / "fitted" / f"{batch.number}-{fold}"


def _fit(job: Job, item: tuple[Batch, int]) -> list[list[float]]:
    """Writes (heads x concepts) x gathered images coefficients, and returns heads x concepts intercepts."""
    batch, fold = item
    members = job.members()
    labels = load_sparse(job.scratch / "labels")[members.rows][:, batch.concepts.start : batch.concepts.stop]
    positive = labels.toarray().T
    shape = (job.heads, len(batch.concepts))
    intercepts = np.zeros(shape)
    found: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}
    for head, blocks in enumerate(read_blocks(job, members, batch, fold)):
        kernels = FoldKernel(blocks.pool, max(map(len, blocks.owns)))
        for n in np.argsort([len(own) for own in blocks.owns]):  # equal sizes share the pool's layout
            images = np.concatenate([members.pools[fold], members.extras[batch.concepts[n]][fold]])
            kernel = kernels.with_extras(blocks.crosses[n], blocks.owns[n])
            duals, intercepts[head, n] = fit_svm(kernel, positive[n, images], COST)
            found[head, n] = duals[duals != 0], images[duals != 0]
    values, images = zip(*(found[machine] for machine in np.ndindex(shape)), strict=True)
    parts = (np.concatenate(values), np.concatenate(images), np.cumsum([0, *map(len, values)]))
    save_sparse(_fitted(job, batch, fold), sparse.csr_array(parts, shape=(len(values), len(members.rows))))
    return intercepts.tolist()


def _average(job: Job, results: list[list[list[float]]]) -> None:
    """Averaging SVMs averages their coefficients. A fold that saw one class only is left out."""
    batches = job.layout.batches
    intercepts = np.array(
        [np.hstack(results[fold :: job.folds]).ravel() for fold in range(job.folds)], np.float32
    )
    machines = [
        head * job.concepts + c for batch in batches for head in range(job.heads) for c in batch.concepts
    ]
    total = sparse.csr_array((job.layout.gathered, len(machines)), dtype=np.float32)
    learned = np.zeros(intercepts.shape, bool)
    for fold in range(job.folds):
        duals = sparse.vstack([load_sparse(_fitted(job, batch, fold)) for batch in batches], format="csr")
        duals = duals[np.argsort(machines)]
        learned[fold] = np.diff(duals.indptr) > 0
        save_sparse(job.scratch / "duals" / str(fold), duals.T.tocsr())
        total += duals.T
    counted = learned | ~learned.any(axis=0)
    shares = (1 / counted.sum(axis=0)).astype(np.float32)
    save(job.scratch / "shares", shares)
    save(job.scratch / "intercepts", intercepts)
    save(job.data / "intercepts", (intercepts * counted).sum(axis=0, keepdims=True) * shares)
    if not job.compact:
        save_sparse(job.data / "duals" / "0", sparse.csr_array(total @ sparse.diags_array(shares)))
