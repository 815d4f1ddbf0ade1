"""Annotating a collection on the cluster, through a scratch store that a second attempt resumes from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple

import numpy as np

from cdk_dask.annotations import Annotations
from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost, Plan
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.rows import BLOCK_ROWS
from cdk_dask.collection.views import CHUNK_ROWS, spans
from cdk_dask.model.decision import Decision
from cdk_dask.model.model import Model
from cdk_dask.store import Array, Folder, writing

_BLOCK_CELLS = 2**22


def annotate_on(
    cluster: Cluster, model: Model, source: Collection, views: list[str], decision: Decision, store: Folder
) -> Iterator[Annotations]:
    with writing(store, "scratch") as writer:
        cluster.require(*(place / "zarr.json" for place in (store, model.store, source.store)))
        rows = _task_rows(model, len(source), decision, cluster.task_memory(), store)
        work = writer.begin(model.version, source.manifest.identity, repr(astuple(decision)), rows)
        shape, chunks = (len(source), len(model.concepts)), (min(rows, len(source)), len(model.concepts))
        scores = Array.planned(work.scratch / "scores", shape, np.float32, chunks)
        assigned = Array.planned(work.scratch / "assigned", shape, bool, chunks)
        blocks = list(spans(len(source), rows))
        counts = cluster.run(
            "annotate", _annotate, blocks, work, model, source, views, decision, scores, assigned
        )
        for block, count in zip(blocks, counts, strict=True):
            yield Annotations(
                source.rows.ids_at(block), model.concepts, scores[block], assigned[block], count
            )


def _task_rows(model: Model, images: int, decision: Decision, task_memory: int, store: Folder) -> int:
    """Large, since each task reads the whole model."""
    rows = CHUNK_ROWS * int(np.clip(images // (8 * CHUNK_ROWS), 1, 4)) if images >= 2 * CHUNK_ROWS else 1024
    if images >= 8 * BLOCK_ROWS and BLOCK_ROWS * len(model.concepts) <= _BLOCK_CELLS:
        rows = BLOCK_ROWS  # so that a block's vocabulary is folded and matched once
    while (cost := _cost(model, images, rows, decision)).memory > task_memory and rows > 256:
        rows //= 2
    Plan([cost], task_memory, store, "train with --compact").check()
    return rows


def _cost(model: Model, images: int, rows: int, decision: Decision) -> Cost:
    parts = {
        "model": max(each.memory(rows) for each in model.sets),
        "scores": 80 * rows * len(model.concepts),
        "neighbours": (120 << 20) * (decision.untagged == "neighbours"),
    }
    return Cost("annotate", -(-images // rows), parts, 5 * images * len(model.concepts))


def _annotate(
    model: Model,
    source: Collection,
    views: list[str],
    decision: Decision,
    scores: Array,
    assigned: Array,
    rows: slice,
) -> int:
    block = decision.annotate(model, [""] * (rows.stop - rows.start), source.block(rows, views))
    scores[rows], assigned[rows] = block.scores, block.assigned
    return block.visual_only
