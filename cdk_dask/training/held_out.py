"""Each training image's scores, from the one fold that never saw it."""

from __future__ import annotations

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.collection.views import CHUNK_COLUMNS, spans
from cdk_dask.model.channels import MAP, by_source
from cdk_dask.model.machines import Links, Machines
from cdk_dask.store import Array, load
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.job import Job
from cdk_dask.training.score_tables import map_weights

HEADS = ("visual", "context")


def score_held_out(cluster: Cluster, job: Job) -> None:
    for head in HEADS[: job.heads]:
        _scores(job, head).declare()
    cluster.run("held-out scores", _score, list(spans(job.images, job.sizes.scored_rows)), job.work, job)


def _scores(job: Job, head: str) -> Array:
    chunks = (min(job.images, job.sizes.scored_rows, 1024), job.concepts)
    return Array.planned(job.data / "held_out" / head, (job.images, job.concepts), np.float16, chunks)


def _score(job: Job, span: slice) -> None:
    groups = load(job.scratch / "groups")[span]
    order = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]  # tagged images, fold by fold
    ends = np.searchsorted(groups[order], np.arange(job.folds + 1))
    members = [slice(a, b) for a, b in zip(ends[:-1], ends[1:], strict=True)]
    rows = span.start + order
    links = _links(job, rows)
    machines = Machines(
        job.channels, job.concepts, job.compact, ArrayCache(job.data), ArrayCache(job.scratch)
    )
    scores = machines.scores(lambda view, columns: job.arrays[view].take(rows, columns), links, members)
    if job.context == "map":
        _add_context(job, scores[:, job.concepts :], rows, links, members)
    for head, part in zip(HEADS, np.hsplit(scores, job.heads), strict=False):
        block = np.zeros((len(groups), job.concepts), np.float16)
        block[order] = part.clip(-6e4, 6e4)
        _scores(job, head)[span] = block


def _links(job: Job, rows: np.ndarray) -> Links:
    if not job.context:
        return Links.none(len(rows))
    graph = job.graph()
    return Links(graph.incidence[rows], graph.self_links[rows])


def _add_context(job: Job, scores: np.ndarray, rows: np.ndarray, links: Links, members: list[slice]) -> None:
    channels, tables = by_source(job.channels)[MAP], ArrayCache(job.scratch)
    for slab in spans(channels[0].width, CHUNK_COLUMNS // 2):
        for channel, values in links.powers(channels, job.source(MAP).take(rows, slab), tables, slab):
            for fold, weights in zip(members, map_weights(job, channel)[:, slab], strict=True):
                scores[fold] += values[fold] @ weights
