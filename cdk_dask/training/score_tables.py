"""Folding the support images into tables, whose size does not depend on how many there were."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numcodecs import BitRound

from cdk_dask.cluster import Cluster
from cdk_dask.collection.views import CHUNK_COLUMNS, CHUNK_ROWS, spans
from cdk_dask.kernels.lookups import KNOTS, add_lookups, build_tables, halved
from cdk_dask.model.channels import MAP, Channel, by_source
from cdk_dask.store import Array, Folder, load, save
from cdk_dask.training.fit import fold_duals
from cdk_dask.training.job import Job

_ROUNDING = BitRound(keepbits=15)  # far finer than the knots, and it empties one byte in four


def table_slabs(job: Job) -> list[tuple[Channel, slice]]:
    channels = [channel for channel in job.channels if job.compact or channel.source == MAP]
    return [(channel, columns) for channel in channels for columns in spans(channel.width, job.columns)]


def write_tables(cluster: Cluster, job: Job) -> None:
    for channel in job.channels:
        if channel.source == MAP:
            map_weights(job, channel).declare()
        elif job.compact:
            for array in _tops, _fold_tables, _fold_units, _mean_table:
                array(job, channel).declare()
    cluster.run("tables", _write_slab, table_slabs(job), job.work, job)
    (job.scratch / "support").remove()
    if job.context == "map":
        _keyword_table(job).declare()
        cluster.run("keyword table", _write_keywords, list(spans(job.keywords, CHUNK_ROWS)), job.work, job)


def sampled_scores(job: Job) -> np.ndarray:
    """A deferred job's held-out scores of the images that it gathered, to calibrate on."""
    terms = sum(load(_sample_terms(job, slab)) for slab in table_slabs(job))
    return terms + load(job.by_fold / "intercepts")[_gathered_groups(job)]


def map_weights(job: Job, channel: Channel) -> Array:
    """Folds x columns x concepts: the context head is linear in the landmark map."""
    shape = (job.folds, channel.width, job.concepts)
    chunks = (job.folds, min(channel.width, CHUNK_COLUMNS), job.concepts)
    return Array.planned(job.scratch / "weights" / channel.name, shape, np.float32, chunks)


def _tops(job: Job, channel: Channel) -> Array:
    return Array.planned(job.data / "tops" / channel.name, (channel.width,), np.float32, (CHUNK_COLUMNS,))


def _fold_tables(job: Job, channel: Channel) -> Array:
    machines = (job.heads - channel.head) * job.concepts
    bins = min(channel.width, job.columns if job.deferred else 64)
    shape, chunks = (job.folds, channel.width, KNOTS, machines), (1, bins, KNOTS, machines)
    planned = Array.planned(job.by_fold / "tables" / channel.name, shape, np.int16, chunks)
    return replace(planned, compressed=False)  # every bit is used


def _fold_units(job: Job, channel: Channel) -> Array:
    shape, chunks = (job.folds, channel.width), (job.folds, min(channel.width, job.columns))
    return Array.planned(job.by_fold / "units" / channel.name, shape, np.float32, chunks)


def _mean_table(job: Job, channel: Channel) -> Array:
    folds, folder = _fold_tables(job, channel), job.data / "tables" / channel.name
    return replace(Array.planned(folder, (1, *folds.shape[1:]), np.float32, folds.chunks), compressed=True)


def _keyword_table(job: Job) -> Array:
    shape = (job.keywords, job.concepts)
    return Array.planned(
        job.data / "keyword_scores", shape, np.float32, (min(shape[0], CHUNK_ROWS), shape[1])
    )


def _write_slab(job: Job, slab: tuple[Channel, slice]) -> None:
    channel, columns = slab
    machines = slice(channel.head * job.concepts, None)
    weight = np.float32(channel.weight * channel.unit(columns))
    duals = [(fold[:, machines] if channel.head else fold) * weight for fold in fold_duals(job)]
    support = job.support(channel)[:, columns]
    if channel.source == MAP:
        map_weights(job, channel)[:, columns] = np.stack([(fold.T @ support).T for fold in duals])
        return
    tops, tables = build_tables(support, duals)
    _tops(job, channel)[columns] = tops
    whole, units = halved(tables)
    _fold_tables(job, channel)[:, columns], _fold_units(job, channel)[:, columns] = whole, units
    mean = tables.sum(axis=0) * load(job.scratch / "shares")[machines]
    _mean_table(job, channel)[:, columns] = _ROUNDING.decode(_ROUNDING.encode(mean))
    if job.deferred and job.settings.run is None:
        groups, terms = _gathered_groups(job), np.zeros((len(support), job.concepts), np.float32)
        for fold in range(job.folds):
            left_out = np.flatnonzero(groups == fold)
            scores = terms[left_out]
            add_lookups(scores, support[left_out], tops, whole[fold], units[fold])
            terms[left_out] = scores
        save(_sample_terms(job, slab), terms)


def _gathered_groups(job: Job) -> np.ndarray:
    return load(job.by_fold / "groups")[load(job.scratch / "members" / "rows")]


def _sample_terms(job: Job, slab: tuple[Channel, slice]) -> Folder:
    return job.scratch / "sample" / f"{slab[0].name}-{slab[1].start}"


def _write_keywords(job: Job, keywords: slice) -> None:
    """What each keyword adds to a new image's score: `gamma A' D^-1 K(T-1) P' alpha`."""
    shares = load(job.scratch / "shares")[job.concepts :]
    terms = [
        job.links(c)[keywords] @ map_weights(job, c)[:].sum(axis=0) for c in by_source(job.channels)[MAP]
    ]
    _keyword_table(job)[keywords] = np.sum(terms, axis=0) * shares
