"""The default recipe's visual model: least-squares SVMs on graded labels, over weighted views."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import KERNEL_COLUMNS, spans
from cdk_dask.kernels.intersection import mirror
from cdk_dask.paper.svms.fitting import Fits, fit_svms, svm_costs
from cdk_dask.paper.svms.fold_layout import Batch
from cdk_dask.paper.svms.gram_blocks import FoldBlocks
from cdk_dask.paper.svms.kernel_terms import exponentiated
from cdk_dask.paper.svms.state import SvmTraining
from cdk_dask.recipe.keyword_models import targets
from cdk_dask.recipe.least_squares import PoolSolver
from cdk_dask.recipe.plain_pictures import PlainPictures, fullness, plain_limit
from cdk_dask.recipe.view_weights import MAX_IMAGES, view_weights
from cdk_dask.store import load, load_sparse, save
from cdk_dask.training.steps import step

# What the weighted views' mean distance is scaled to. Tables need an additive kernel.
EXPONENTIAL_SCALE, ADDITIVE_SCALE = 1.25, 0.25


def _weighing_costs(job: SvmTraining) -> Iterator[Cost]:
    gram = 8 * min(job.layout.largest_pool, MAX_IMAGES) ** 2
    yield Cost("view weights", 1, {"each view's kernel": 4 * len(job.views) * gram, "solver": 6 * gram})


@step(_weighing_costs)
def weigh_views(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    """Concepts that join a model keep its weights."""
    weights = job.shared.get("view_weights") or cluster.run("view weights", _weigh, [job], job.work)[0]
    scale = ADDITIVE_SCALE if job.compact else EXPONENTIAL_SCALE
    terms = [replace(term, weight=scale * weights[term.view]) for term in job.view_terms]
    return replace(
        job, view_terms=terms, exponential=not job.compact, shared=job.shared | {"view_weights": weights}
    )


@step(lambda job: [Cost("plain pictures", 1, {"bins": 5 * MAX_IMAGES * KERNEL_COLUMNS})])
def plain_pictures(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    [limit] = cluster.run("plain pictures", _least_fullness, [job], job.work)
    return replace(job, evidence=(*job.evidence, PlainPictures(limit)))


@step(svm_costs)
def graded_svms(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    fit_svms(cluster, job, _solve)
    if job.folds == 1:
        cluster.run("left-out scores", _keep_left_out, [job], job.work)
    return job


def _sample(job: SvmTraining) -> np.ndarray:
    pool = job.members().pools[0]
    return pool[np.unique(np.linspace(0, len(pool) - 1, min(len(pool), MAX_IMAGES)).astype(int))]


def _least_fullness(job: SvmTraining) -> float:
    pool, arrays = _sample(job), {term.view: job.support(term) for term in job.view_terms}
    return plain_limit(fullness(job.views, lambda view, bins: arrays[view].take(pool, bins)))


def _weigh(job: SvmTraining) -> list[float]:
    """A weight for every view: 0 for an embedding, which has a model of its own."""
    pool, grams, weights = _sample(job), [], np.zeros(len(job.views))
    for term in (replace(term, weight=1.0) for term in job.view_terms):
        gram = np.zeros((len(pool), len(pool)), np.float32)
        for columns in spans(term.width, term.step):
            term.add_square(gram, job.support(term).take(pool, columns), columns)
        grams.append(mirror(gram))
    labels = load_sparse(job.scratch / "labels")[job.members().rows[pool]].toarray()
    weights[[term.view for term in job.view_terms]] = view_weights(grams, labels)
    return weights.tolist()


def _solve(job: SvmTraining, batch: Batch, fold: int, blocks: FoldBlocks, rows: list[np.ndarray]) -> Fits:
    def kernel(block: np.ndarray) -> np.ndarray:
        return exponentiated(job.view_terms, block) if job.exponential else block

    graded, solver = (
        targets(job)[batch.concepts.start : batch.concepts.stop, fold],
        PoolSolver(kernel(blocks.pool)),
    )
    fits = [
        solver.fit(kernel(cross), kernel(own), graded[n, : len(rows[n])])
        for n, (cross, own) in enumerate(zip(blocks.crosses, blocks.owns, strict=True))
    ]
    if job.folds == 1:
        left_out = solver.left_out(np.array([duals for duals, _ in fits]), graded)
        save(job.scratch / "left_out" / str(batch.number), left_out)
    return ((n, *fit) for n, fit in enumerate(fits))


def _keep_left_out(job: SvmTraining) -> None:
    """A single fold has seen every image, so leave-one-out scores stand in for held-out ones."""
    members, scores = job.members(), np.zeros((job.images, job.concepts), np.float16)
    parts = [load(job.scratch / "left_out" / str(batch.number)) for batch in job.layout.batches]
    scores[members.rows[members.pools[0]]] = np.vstack(parts).T
    save(job.data / "held_out" / "visual", scores)
