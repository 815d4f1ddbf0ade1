"""The SVMs: one for each concept, fold and head. Then their coefficients, by fold and averaged."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import product

import numpy as np
from scipy import sparse

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import spans
from cdk_dask.paper.svms.fold_layout import Batch
from cdk_dask.paper.svms.gram_blocks import FoldBlocks, batch_blocks, batch_memory, block_bytes, fold_halves
from cdk_dask.paper.svms.smo import fit_svm
from cdk_dask.paper.svms.state import SvmTraining
from cdk_dask.store import Folder, load_sparse, save, save_all, save_sparse
from cdk_dask.training.steps import step

COST = 1.0  # of the six runs' SVMs
Fits = Iterable[tuple[np.ndarray, float]]  # each concept's duals and intercept, in the order of its batch


def _tasks(job: SvmTraining) -> list[tuple[Batch, range]]:
    """The longest first. Without a whole matrix, a batch's folds share their reading, so few are split."""
    *first, last = sorted(job.layout.batches, key=lambda batch: -batch.extras)
    if job.layout.whole:
        return [(batch, range(fold, fold + 1)) for batch in (*first, last) for fold in range(job.folds)]
    return [(batch, range(job.folds)) for batch in first] + [(last, folds) for folds in fold_halves(job)]


def svm_costs(job: SvmTraining) -> Iterator[Cost]:
    parts = batch_memory(job, 12 * job.layout.largest_fold**2) | {"labels": 12 * job.images}
    yield Cost("SVMs", len(_tasks(job)), parts, freed=block_bytes(job), shrinks_with="extras")


@step(svm_costs)
def hinge_svms(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    fit_svms(cluster, job, _hinge)
    return job


def fit_svms(cluster: Cluster, job: SvmTraining, solve: Callable[..., Fits]) -> None:
    intercepts = cluster.run("SVMs", _fit, _tasks(job), job.work, job, solve)
    (job.scratch / "blocks").remove()
    cluster.run("average folds", _average, [intercepts], job.work, job)


def _fitted(job: SvmTraining, batch: Batch, folds: range) -> Folder:
    return job.scratch / "fitted" / f"{batch.number}-{folds.start}"


def _fit(job: SvmTraining, solve: Callable[..., Fits], task: tuple[Batch, range]) -> list[float]:
    """Writes (folds x heads x concepts) x gathered images coefficients, and returns the intercepts."""
    (batch, folds), members = task, job.members()
    values, images, intercepts = [], [], []
    for fold, heads in zip(folds, batch_blocks(job, members, batch, folds), strict=True):
        drawn = [np.concatenate([members.pools[fold], members.extras[c][fold]]) for c in batch.concepts]
        rows = [members.rows[each] for each in drawn]
        for blocks in heads:
            for own, (duals, intercept) in zip(drawn, solve(job, batch, fold, blocks, rows), strict=True):
                values.append(duals[duals != 0])
                images.append(own[duals != 0])
                intercepts.append(float(intercept))
    parts = (np.concatenate(values), np.concatenate(images), np.cumsum([0, *map(len, values)]))
    save_sparse(_fitted(job, batch, folds), sparse.csr_array(parts, shape=(len(values), len(members.rows))))
    return intercepts


def _hinge(job: SvmTraining, batch: Batch, fold: int, blocks: FoldBlocks, rows: list[np.ndarray]) -> Fits:
    labels = load_sparse(job.scratch / "labels")
    for n, (cross, own) in enumerate(zip(blocks.crosses, blocks.owns, strict=True)):
        positive = labels[rows[n]][:, [batch.concepts[n]]].toarray().ravel()
        yield fit_svm(blocks.pool, cross, own, positive, COST)


def _average(job: SvmTraining, results: list[list[float]]) -> None:
    """Averaging SVMs averages their coefficients. A fold that saw one class only is left out."""
    tasks = _tasks(job)
    order = np.argsort(
        [
            fold * job.svms + head * job.concepts + concept
            for batch, folds in tasks
            for fold, head, concept in product(folds, range(job.heads), batch.concepts)
        ]
    )
    intercepts = np.concatenate(results, dtype=np.float32)[order].reshape(job.folds, -1)
    fitted = job.scratch.each(load_sparse, [_fitted(job, *task) for task in tasks])
    duals = sparse.vstack(fitted, format="csr")[order]
    learned = np.diff(duals.indptr).reshape(job.folds, -1) > 0
    by_fold = [duals[svms].T.tocsr() for svms in spans(len(order), job.svms)]
    save_sparse(job.scratch / "duals" / "0", sparse.vstack(by_fold, format="csr"))
    counted = learned | ~learned.any(axis=0)
    shares = (1 / counted.sum(axis=0)).astype(np.float32)
    save_all(job.scratch, {"shares": shares, "intercepts": intercepts})
    save(job.data / "intercepts", (intercepts * counted).sum(axis=0, keepdims=True) * shares)
    if not job.compact:
        save_sparse(job.data / "duals" / "0", sparse.csr_array(sum(by_fold) @ sparse.diags_array(shares)))
