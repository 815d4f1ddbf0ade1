"""Dropping the directions of the landmark map that the tag graph averages away.

In a large collection a row of `P F` is a mean over thousands of images, so few directions are left in it.
Every higher power mixes those rows, and has no others.
"""

from __future__ import annotations

from dataclasses import replace

from cdk_dask.cluster import Cluster
from cdk_dask.collection.views import CHUNK_ROWS, spans
from cdk_dask.kernels.context import spread
from cdk_dask.kernels.nystrom import leading_directions
from cdk_dask.model.channels import MAP, by_source
from cdk_dask.store import Array, load, save
from cdk_dask.training.job import Job

TOLERANCE = 1e-6  # of the kernel's mean diagonal, where K0 has 1: far below the histograms' own rounding


def map_slabs(job: Job) -> list[slice]:
    return list(spans(job.source(MAP).shape[1], job.slab(MAP)))


def narrow_map(cluster: Cluster, job: Job) -> Job:
    """Returns the job with its narrower map."""
    _sample(job).declare()
    cluster.run("context sample", _write_sample, map_slabs(job), job.work, job)
    (width,) = cluster.run("context directions", _write_directions, [job], job.work)
    if width == job.source(MAP).shape[1]:
        return job
    narrow = replace(job, channels=[replace(c, width=width) if c.source == MAP else c for c in job.channels])
    cluster.run(
        "narrow map", _project, list(spans(job.images, CHUNK_ROWS)), job.work, job, narrow.source(MAP)
    )
    job.source(MAP).folder.remove()
    return narrow


def _sample(job: Job) -> Array:
    """The reference images' rows of `P F`."""
    shape = (job.references, job.source(MAP).shape[1])
    return Array.planned(job.scratch / "context", shape, "float32", (shape[0], min(shape[1], job.slab(MAP))))


def _write_sample(job: Job, columns: slice) -> None:
    graph, values, rows = job.graph(), job.source(MAP)[:, columns], load(job.scratch / "references")
    collected = graph.collect(values)
    _sample(job)[:, columns] = spread(graph.incidence[rows], collected, graph.self_links[rows], values[rows])


def _write_directions(job: Job) -> int:
    weight = sum(channel.weight for channel in by_source(job.channels)[MAP])
    directions = leading_directions(_sample(job)[:] * weight**0.5, TOLERANCE)
    save(job.scratch / "directions", directions)
    return directions.shape[1]


def _project(job: Job, target: Array, rows: slice) -> None:
    target[rows] = job.source(MAP)[rows] @ load(job.scratch / "directions")
