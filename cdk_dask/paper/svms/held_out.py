"""Each training image's scores, from the one fold that never saw it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.view_rows import reader
from cdk_dask.collection.views import CHUNK_COLUMNS, spans
from cdk_dask.paper.svms.score_tables import map_weights
from cdk_dask.paper.svms.scores import Links, scoring_memory
from cdk_dask.paper.svms.state import SvmTraining
from cdk_dask.store import Array, load
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.steps import step

HEADS = ("visual", "context")


def _costs(job: SvmTraining) -> Iterator[Cost]:
    rows, support = min(job.images, job.sizes.rows), job.layout.gathered * (not job.compact)
    parts = {
        "graph": job.graph_bytes + 4 * job.keywords * CHUNK_COLUMNS * (job.heads > 1),
        "scores": 14 * rows * job.svms,
        "scorer": scoring_memory(rows, support, job.layers, job.svms),
    }
    yield Cost(
        "held-out scores", -(-job.images // rows), parts, 2 * job.images * job.svms, shrinks_with="rows"
    )


@step(_costs)
def held_out_scores(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    for head in HEADS[: job.heads]:
        _scores(job, head).declare()
    cluster.run("held-out scores", _score, list(spans(job.images, job.sizes.rows)), job.work, job)
    return job


def _scores(job: SvmTraining, head: str) -> Array:
    if head == "visual":
        return job.held_out(head)
    width = job.svms - job.concepts
    return Array.planned(
        job.data / "held_out" / head, (job.images, width), np.float16, (min(job.images, 1024), width)
    )


def _score(job: SvmTraining, span: slice) -> None:
    groups = load(job.scratch / "groups")[span]
    order = np.argsort(groups, kind="stable")[
        np.count_nonzero(groups < 0) :
    ]  # the scored images, fold by fold
    ends = np.searchsorted(groups[order], np.arange(job.folds + 1))
    members = [slice(a, b) for a, b in zip(ends[:-1], ends[1:], strict=True)]
    rows = span.start + order
    links = _links(job, rows)
    scorer = job.evidence[0].scorer(ArrayCache(job.data), ArrayCache(job.scratch), job.concepts, job.mix)
    scores = scorer.scores(reader(job.arrays, rows), links, members)
    if job.map_terms:
        _add_context(job, scores[:, job.concepts :], rows, links, members)
    for head, part in zip(HEADS[: job.heads], np.hsplit(scores, [job.concepts]), strict=False):
        block = np.zeros((len(groups), part.shape[1]), np.float16)
        block[order] = part.clip(-6e4, 6e4)
        _scores(job, head)[span] = block


def _links(job: SvmTraining, rows: np.ndarray) -> Links:
    if job.heads == 1:
        return Links.none(len(rows))
    graph = job.graph()
    return Links(graph.incidence[rows], graph.self_links[rows])


def _add_context(
    job: SvmTraining, scores: np.ndarray, rows: np.ndarray, links: Links, members: list[slice]
) -> None:
    terms, tables = job.map_terms, ArrayCache(job.scratch)
    for slab in spans(terms[0].width, CHUNK_COLUMNS // 2):
        for term, values in links.powers(terms, job.landmark_map().take(rows, slab), tables, slab):
            for fold, weights in zip(members, map_weights(job, term)[:, slab], strict=True):
                scores[fold] += values[fold] @ weights
