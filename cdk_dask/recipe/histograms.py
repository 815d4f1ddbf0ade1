"""Evidence from histograms: least-squares SVMs on completed labels, over views weighted by their use.

A plain picture, such as a black frame or a scanned page, lies far from all photos, where an SVM only guesses.
It is known by how few bins it fills.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import KERNEL_COLUMNS, Reader, View, spans
from cdk_dask.kernels.intersection import mirror
from cdk_dask.paper.svms.fitting import Fits, fit_svms, svm_costs
from cdk_dask.paper.svms.fold_layout import Batch
from cdk_dask.paper.svms.gram_blocks import FoldBlocks
from cdk_dask.paper.svms.kernel_terms import exponentiated
from cdk_dask.paper.svms.state import SvmTraining
from cdk_dask.recipe.keywords import targets
from cdk_dask.recipe.least_squares import PoolSolver
from cdk_dask.store import load, load_sparse, save
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.evidence import Evidence, Observed
from cdk_dask.training.steps import step

EXPONENTIAL_SCALE = 1.25  # what the weighted views' mean distance is scaled to
ADDITIVE_SCALE = 0.25  # the same for score tables, which need an additive kernel
MAX_IMAGES = 1000  # that weigh the views, and show how full a picture usually is
STEPS = 8  # of the updates that weigh the views
PRIOR_STRENGTH = 1.0  # imagined observations in favour of equal weights, which decide tiny pools
LEAST_VARIANCE = 1e-3  # a flatter view is not scaled up further, since that would scale its rounding too
PLAIN_DEVIATIONS = 4  # a picture starts to be plain this many standard deviations below the median fullness
PLAIN_LEAST_GAP = 1.2  # but no nearer to it than this
PLAIN_RAMP = 0.4  # it is wholly plain after falling this much further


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
    filled = fullness(job.views, lambda view, bins: arrays[view].take(pool, bins))
    low, median = np.quantile(filled, [0.16, 0.5]).tolist()  # one standard deviation apart
    return median - max(PLAIN_LEAST_GAP, PLAIN_DEVIATIONS * (median - low))


def _weigh(job: SvmTraining) -> list[float]:
    """A weight for every view: 0 for an embedding, which has a model of its own."""
    pool, grams, weights = _sample(job), [], np.zeros(len(job.views))
    for term in (replace(term, weight=1.0) for term in job.view_terms):
        gram = np.zeros((len(pool), len(pool)), np.float32)
        for columns in spans(term.width, KERNEL_COLUMNS):
            term.add_square(gram, job.support(term).take(pool, columns), columns)
        grams.append(mirror(gram))
    labels = load_sparse(job.scratch / "labels")[job.members().rows[pool]].toarray()
    weights[[term.view for term in job.view_terms]] = view_weights(grams, labels)
    return weights.tolist()


def _solve(job: SvmTraining, batch: Batch, fold: int, blocks: FoldBlocks, rows: list[np.ndarray]) -> Fits:
    def kernel(block: np.ndarray) -> np.ndarray:
        return exponentiated(job.view_terms, block) if job.exponential else block

    graded = targets(job)[batch.concepts.start : batch.concepts.stop, fold]
    solver = PoolSolver(kernel(blocks.pool))
    fits = [
        solver.fit(kernel(cross), kernel(own), graded[n, : len(rows[n])])
        for n, (cross, own) in enumerate(zip(blocks.crosses, blocks.owns, strict=True))
    ]
    if job.folds == 1:
        left_out = solver.left_out(np.array([duals for duals, _ in fits]), graded)
        save(job.scratch / "left_out" / str(batch.number), left_out)
    return fits


def _keep_left_out(job: SvmTraining) -> None:
    """A single fold has seen every image, so leave-one-out scores stand in for held-out ones."""
    members, scores = job.members(), np.zeros((job.images, job.concepts), np.float16)
    parts = [load(job.scratch / "left_out" / str(batch.number)) for batch in job.layout.batches]
    scores[members.rows[members.pools[0]]] = np.vstack(parts).T
    save(job.data / "held_out" / "visual", scores)


def view_weights(grams: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Weights `w` such that `sum_v w[v] * grams[v]` is the kernel to train on, with centred variance 1.

    `grams` holds each view's Gram matrix on the same images, `labels` is those images x concepts. They are
    read as draws from a Gaussian process with covariance `sum_v w_v K_v + noise I`, and `w` maximises their
    likelihood. Unlike kernel alignment, this gives nothing to a view that only repeats others.
    """
    centred = np.stack([_centre(gram.astype(float)) for gram in grams])
    variances = np.einsum("vii->v", centred) / len(labels)
    useful = variances > 1e-6
    if not useful.any():
        return np.full(len(grams), 1 / len(grams))
    weights = np.zeros(len(grams))
    shares = _shares(centred[useful] / variances[useful, None, None], labels.astype(float))
    weights[useful] = shares / np.maximum(variances[useful], LEAST_VARIANCE)
    return weights


def _centre(gram: np.ndarray) -> np.ndarray:
    means = gram.mean(axis=0)
    return gram - means - means[:, None] + means.mean()


def _shares(kernels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each unit-variance kernel's share of the explained variance, by MacKay's fixed-point updates."""
    views, images, _ = kernels.shape
    labels = labels[:, labels.std(axis=0) > 0]
    if views == 1 or labels.size == 0:
        return np.full(views, 1 / views)
    targets = labels - labels.mean(axis=0)
    targets /= np.sqrt(np.mean(targets**2))
    concepts = targets.shape[1]
    weights, noise = np.full(views, 0.5 / views), 0.5
    for _ in range(STEPS):
        inverse = linalg.inv(np.tensordot(weights, kernels, 1) + noise * np.eye(images), assume_a="pos")
        duals = inverse @ targets
        outer = duals @ duals.T
        explained = weights**2 * np.tensordot(kernels, outer, 2)
        freedom = weights * np.tensordot(kernels, inverse, 2) * concepts
        weights = (explained + PRIOR_STRENGTH * weights.mean()) / (freedom + PRIOR_STRENGTH)
        noise = max(noise * np.trace(outer) / (np.trace(inverse) * concepts), 0.01)
    return weights / weights.sum()


class PlainPictures(Evidence, frozen=True):
    """Gives "plain", images x 1, which rises from 0 to 1 as an image's fullness falls below `limit`."""

    limit: float

    def scores(self, arrays: ArrayCache, observed: Observed) -> dict[str, np.ndarray]:
        shortfall = self.limit - fullness(observed.views, observed.images.read)
        return {"plain": (shortfall / PLAIN_RAMP).clip(0, 1)[:, None]}

    def memory(self, arrays: ArrayCache, rows: int, concepts: int) -> int:
        return 5 * rows * KERNEL_COLUMNS


def fullness(views: Sequence[View], read: Reader) -> np.ndarray:
    """The log of each image's number of filled bins, averaged over the histogram `views` that we `read`."""
    filled = [
        sum(np.count_nonzero(read(number, bins), axis=1) for bins in spans(view.width, KERNEL_COLUMNS))
        for number, view in enumerate(views)
        if not view.signed
    ]
    return np.log1p(filled).mean(axis=0)
