"""One pass over the collection, slab by slab, that copies out the folds' rows of every channel."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.collection.views import spans
from cdk_dask.kernels.context import spread
from cdk_dask.kernels.histograms import TOTAL, rounded
from cdk_dask.model.channels import MAP, by_source
from cdk_dask.store import load
from cdk_dask.training.job import Job


def gather_slabs(job: Job) -> list[tuple[int, slice]]:
    sources = by_source(job.channels).items()
    return [(n, columns) for n, channels in sources for columns in spans(channels[0].width, job.slab(n))]


def gather(cluster: Cluster, job: Job) -> Job:
    """Returns the job with the units that the rescaled channels were given."""
    for channel in job.channels:
        job.support(channel).declare()
        if channel.power:
            job.links(channel).declare()
    results = cluster.run("gather", _gather, gather_slabs(job), job.work, job)
    channels = [
        replace(c, units=[units[c.name] for units in results if c.name in units]) if c.is_rescaled else c
        for c in job.channels
    ]
    return replace(job, channels=channels)


def _gather(job: Job, slab: tuple[int, slice]) -> dict[str, float]:
    source, columns = slab
    channels, rows = by_source(job.channels)[source], load(job.scratch / "members" / "rows")
    if channels[-1].power == 0:
        job.support(channels[0])[:, columns] = job.source(source).take(rows, columns)
        return {}
    values = job.source(source)[:, columns]
    if source != MAP:
        plain = channels.pop(0)
        job.support(plain)[:, columns] = values[rows]
        values = values * np.float32(plain.unit(columns))
    graph, units = job.graph(), {}
    for channel in channels:
        collected = job.links(channel)[:, columns] = graph.collect(values)
        values = spread(graph.incidence, collected, graph.self_links, values)
        gathered = values[rows]
        if channel.is_rescaled:
            units[channel.name] = max(float(gathered.sum(axis=1).max()), 1e-20) / TOTAL
            gathered = rounded(gathered, 1 / units[channel.name])
        job.support(channel)[:, columns] = gathered
    return units
