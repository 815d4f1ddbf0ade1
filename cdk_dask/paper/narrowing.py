"""Dropping the directions of the landmark map that the tag graph averages away.

In a large collection a row of `P F` is a mean over thousands of images, so few directions are left in it.
Every higher power mixes those rows, and has no others.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import CHUNK_ROWS, spans
from cdk_dask.paper.nystrom import leading_directions
from cdk_dask.paper.svms.gather import map_slabs, propagation_memory
from cdk_dask.paper.svms.state import SvmTraining
from cdk_dask.store import Array, load, save
from cdk_dask.training.steps import step

TOLERANCE = 1e-6  # of `P K0 P'`'s mean diagonal; even times gamma, it is below the histograms' own rounding


def _costs(job: SvmTraining) -> Iterator[Cost]:
    """How narrow the map will be is not known yet, so this step and the later ones count it whole."""
    width, rows = job.map_terms[0].width, min(job.images, CHUNK_ROWS)
    if job.landmarks < job.linked:
        parts, whole = propagation_memory(job, job.sizes.columns), 4 * job.images * width
        yield Cost("context sample", len(map_slabs(job)), parts, 4 * width * job.references, 0, "columns")
        yield Cost("context directions", 1, {"sample": 24 * width * job.references, "solver": 32 * width**2})
        yield Cost("narrow map", -(-job.images // rows), {"maps": 12 * width * (rows + width)}, whole, whole)


@step(_costs)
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
    directions = leading_directions(_sample(job)[:], TOLERANCE)
    save(job.scratch / "directions", directions)
    return directions.shape[1]


def _project(job: SvmTraining, target: Array, rows: slice) -> None:
    target[rows] = job.landmark_map()[rows] @ load(job.scratch / "directions")
