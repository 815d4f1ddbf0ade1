"""Runs 3 and 4: a landmark map `F` with `F F' ~ K0` takes the context in time linear in the collection."""

from __future__ import annotations

import logging
from collections.abc import Iterator

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import CHUNK_ROWS, KERNEL_COLUMNS, Reader, add_visual_kernel, spans
from cdk_dask.kernels.intersection import mirror
from cdk_dask.paper import nystrom
from cdk_dask.paper.context_terms import reference_arrays
from cdk_dask.paper.svms.score_tables import map_weights
from cdk_dask.paper.svms.state import SvmTraining
from cdk_dask.store import Array, load, save
from cdk_dask.training.steps import step

log = logging.getLogger("cdk_dask")


def _map_costs(job: SvmTraining) -> Iterator[Cost]:
    width, rows, basis = job.map_terms[0].width, min(job.images, CHUNK_ROWS), 4 * job.landmarks**2
    slabs = 8 * (rows + job.landmarks) * KERNEL_COLUMNS
    yield Cost("landmark basis", 1, {"eigenvectors": 10 * basis}, basis)
    parts = {"kernel and map": 20 * rows * width, "basis": basis, "slabs": slabs}
    yield Cost("landmark map", -(-job.images // CHUNK_ROWS), parts, 4 * job.images * width)


@step(_map_costs)
def landmark_map(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    if job.landmarks < job.linked:
        message = "The context is approximate: %s landmarks stand for %s images; --landmarks sets how many"
        log.info(message, f"{job.landmarks:,}", f"{job.linked:,}")
    cluster.run("landmark basis", _write_basis, [job], job.work)
    cluster.run("landmark map", _map_rows, list(spans(job.images, CHUNK_ROWS)), job.work, job)
    return job


def _keyword_costs(job: SvmTraining) -> Iterator[Cost]:
    width, rows = job.map_terms[0].width, min(job.keywords, CHUNK_ROWS)
    parts = {"links": 4 * rows * width, "weights": 4 * job.concepts * (job.folds * width + 4 * rows)}
    yield Cost("keyword table", -(-job.keywords // CHUNK_ROWS), parts, 4 * job.keywords * job.concepts)


@step(_keyword_costs)
def keyword_weights(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    """What each keyword adds to a new image's score, `gamma A' D^-1 K(T-1) P' alpha`."""
    shape = (job.keywords, job.concepts)
    table = Array.planned(
        job.data / "keyword_scores", shape, np.float32, (min(shape[0], CHUNK_ROWS), shape[1])
    )
    bands = list(spans(job.keywords, CHUNK_ROWS))
    cluster.run("keyword table", _write_keywords, bands, job.work, job, table.declare())
    return job


def _landmarks(job: SvmTraining) -> Reader:
    return lambda view, bins: reference_arrays(job)[view][: job.landmarks, bins]


def _write_basis(job: SvmTraining) -> None:
    gram = np.zeros((job.landmarks, job.landmarks), np.float32)
    add_visual_kernel(gram, job.views, _landmarks(job), None)
    save(job.scratch / "basis", nystrom.landmark_basis(mirror(gram)))


def _map_rows(job: SvmTraining, rows: slice) -> None:
    kernel = np.zeros((rows.stop - rows.start, job.landmarks), np.float32)
    diagonal = np.zeros(len(kernel), np.float32)

    def read_and_sum(view: int, columns: slice) -> np.ndarray:
        values = job.arrays[view].histograms(rows, columns)
        diagonal[:] += values.sum(axis=1, dtype=np.float32) * (job.views[view].unit / len(job.views))
        return values

    add_visual_kernel(kernel, job.views, read_and_sum, _landmarks(job))
    target, random = job.landmark_map(), np.random.default_rng([job.settings.seed, 4, rows.start])
    signs = target.shape[1] - job.landmarks
    target[rows] = nystrom.landmark_map(kernel, load(job.scratch / "basis"), diagonal, signs, random)


def _write_keywords(job: SvmTraining, table: Array, keywords: slice) -> None:
    terms = [job.links(term)[keywords] @ map_weights(job, term)[:].sum(axis=0) for term in job.map_terms]
    table[keywords] = np.sum(terms, axis=0) * load(job.scratch / "shares")[job.concepts :]
