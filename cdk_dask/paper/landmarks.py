"""Runs 3 and 4: a landmark map `F` with `F F' ~ K0` takes the context in time linear in the collection.

The map is then narrowed. In a large collection a row of `P F` is a mean over thousands of images, so few
directions are left in it. Every higher power mixes those rows, and has no others.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import CHUNK_ROWS, KERNEL_COLUMNS, Reader, add_visual_kernel, spans
from cdk_dask.kernels.intersection import mirror
from cdk_dask.paper import nystrom
from cdk_dask.paper.svms.gather import map_slabs, propagation_memory
from cdk_dask.paper.svms.score_tables import map_weights
from cdk_dask.paper.svms.state import SvmTraining
from cdk_dask.store import Array, load, save
from cdk_dask.training.steps import step

log = logging.getLogger("cdk_dask")
TOLERANCE = 1e-6  # of `P K0 P'`'s mean diagonal; even times gamma, it is below the histograms' own rounding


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
    return lambda view, bins: job.reference_rows(view)[: job.landmarks, bins]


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


def _narrowing_costs(job: SvmTraining) -> Iterator[Cost]:
    """How narrow the map will be is not known yet, so this step and the later ones count it whole."""
    width, rows = job.map_terms[0].width, min(job.images, CHUNK_ROWS)
    if job.landmarks < job.linked:
        parts, whole = propagation_memory(job, job.sizes.columns), 4 * job.images * width
        yield Cost("context sample", len(map_slabs(job)), parts, 4 * width * job.references, 0, "columns")
        yield Cost("context directions", 1, {"sample": 24 * width * job.references, "solver": 32 * width**2})
        yield Cost("narrow map", -(-job.images // rows), {"maps": 12 * width * (rows + width)}, whole, whole)


@step(_narrowing_costs)
def narrow_map(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    if job.landmarks == job.linked:  # the map is exact, and stays so
        return job
    _sample(job).declare()
    cluster.run("context sample", _write_sample, map_slabs(job), job.work, job)
    (width,) = cluster.run("context directions", _write_directions, [job], job.work)
    if width == job.map_terms[0].width:
        return job
    narrow = replace(job, map_terms=[replace(term, width=width) for term in job.map_terms])
    cluster.run(
        "narrow map", _project, list(spans(job.images, CHUNK_ROWS)), job.work, job, narrow.landmark_map()
    )
    job.landmark_map().folder.remove()
    return narrow


def _sample(job: SvmTraining) -> Array:
    """The reference images' rows of `P F`."""
    shape = (job.references, job.landmark_map().shape[1])
    return Array.planned(
        job.scratch / "context", shape, "float32", (shape[0], min(shape[1], job.sizes.columns))
    )


def _write_sample(job: SvmTraining, columns: slice) -> None:
    rows = load(job.scratch / "references")
    _sample(job)[:, columns] = job.graph().propagate(job.landmark_map()[:, columns], rows)


def _write_directions(job: SvmTraining) -> int:
    directions = nystrom.leading_directions(_sample(job)[:], TOLERANCE)
    save(job.scratch / "directions", directions)
    return directions.shape[1]


def _project(job: SvmTraining, target: Array, rows: slice) -> None:
    target[rows] = job.landmark_map()[rows] @ load(job.scratch / "directions")
