"""Annotating a collection on the cluster, through a scratch store that a second attempt resumes from."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from cdk_dask.annotations import Annotations, block_rows
from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost, Plan
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.rows import BLOCK_ROWS
from cdk_dask.collection.view_rows import Images
from cdk_dask.collection.views import CHUNK_ROWS, spans
from cdk_dask.errors import InputError
from cdk_dask.model.decision import Decision
from cdk_dask.model.model import Model
from cdk_dask.progress import tracked
from cdk_dask.scores import Scores, write_scores
from cdk_dask.store import Folder, writing
from cdk_dask.store.arrays import checked, checksum
from cdk_dask.writers.parts import Parts, as_part

_SCORED_CELLS = 2**23  # at a time; each such block reads the model's arrays again
_TASK_CELLS = 2**24  # dense scores that a task holds until it writes them
_WORKING_BYTES = 80  # for each cell of a block, while it is scored


def check_keep_scores(keep_scores: int | None, format: str | None) -> None:
    if keep_scores is not None and keep_scores < 1:
        raise InputError(f"--keep-scores must be 1 or more, not {keep_scores}")
    if keep_scores is not None and format == "imageclef":
        raise InputError("An ImageCLEF run file needs every score. Leave out --keep-scores, or write CSV.")


@dataclass(frozen=True)
class Annotator:
    """A model, how its scores become concepts, and how many of each image's scores are kept."""

    model: Model
    decision: Decision
    keep_scores: int | None = None

    def blocks(self, ids: Sequence[str], images: Images) -> Iterator[Annotations]:
        blocks = list(spans(len(ids), block_rows(len(self.model.concepts), _SCORED_CELLS)))
        for rows in blocks:
            some = images if len(blocks) == 1 else images.take(np.arange(rows.start, rows.stop))
            yield self._kept(self.decision.annotate(self.model, ids[rows], some))

    def empty(self) -> Annotations:
        return self._kept(Annotations.empty(self.model.concepts))

    def origin(self, **more: Any) -> dict[str, Any]:
        """What is recorded beside an output. A sparse CSV file has no other list of its concepts."""
        sparse = (
            {"keep_scores": self.keep_scores, "concepts": self.model.concepts} if self.keep_scores else {}
        )
        return {"model": self.model.version, **more, **sparse}

    def _kept(self, block: Annotations) -> Annotations:
        return block if self.keep_scores is None else block.keeping(self.keep_scores)


def annotate_on(
    cluster: Cluster,
    annotator: Annotator,
    source: Collection,
    views: list[str],
    store: Folder,
    parts: Parts | None = None,
    collect: bool = True,
) -> Iterator[Annotations]:
    """The workers also write any `parts`. Unless the annotations are to `collect`, the blocks are empty."""
    model = annotator.model
    if parts:
        parts.expect(
            (source.rows.ids_at(rows), source.rows.fingerprints[rows]) for rows in source.rows.blocks
        )
    with writing(store, "scratch") as writer:
        cluster.require(*(place / "zarr.json" for place in (store, model.store, source.store)))
        rows = _task_rows(annotator, len(source), cluster.task_memory(), store)
        outputs = collect, parts and parts.in_shards
        asked = repr((astuple(annotator.decision), annotator.keep_scores, outputs))
        work = writer.begin(model.version, source.manifest.identity, asked, rows)
        blocks = list(spans(len(source), rows))
        counts = cluster.run(
            "annotate", _annotate, blocks, work, annotator, source, views, work.scratch, outputs
        )
        if parts:
            parts.add([work.scratch / "parts" / _name(block) for block in blocks])
        if not collect:
            yield replace(annotator.empty(), visual_only=sum(counts))
            return
        for block, count in zip(tracked("gather scores", blocks), counts, strict=True):
            folder = work.scratch / "scores"
            data = checked(folder, _name(block), folder.read(_name(block)))
            for part in Scores(io.BytesIO(data.data)).parts():
                yield replace(part, visual_only=count)
                count = 0


def _task_rows(annotator: Annotator, images: int, task_memory: int, store: Folder) -> int:
    """Large, since each task reads the whole model."""
    concepts = len(annotator.model.concepts)
    rows = CHUNK_ROWS * int(np.clip(images // (6 * CHUNK_ROWS), 1, 4)) if images >= 2 * CHUNK_ROWS else 1024
    if images >= 8 * BLOCK_ROWS and block_rows(concepts) >= BLOCK_ROWS:
        rows = BLOCK_ROWS  # so that a block's vocabulary is folded and matched once
    rows = min(rows, max(block_rows(concepts, _TASK_CELLS), 2 * CHUNK_ROWS if annotator.keep_scores else 1))
    while (cost := _cost(annotator, images, rows)).memory > task_memory and rows > 256:
        rows //= 2
    Plan([cost], task_memory, store, "train with --compact, or give --keep-scores").check()
    return rows


def _cost(annotator: Annotator, images: int, rows: int) -> Cost:
    concepts, kept = len(annotator.model.concepts), annotator.keep_scores
    at_once, image_bytes = (
        min(rows, block_rows(concepts, _SCORED_CELLS)),
        12 * min(kept, concepts) if kept else 4 * concepts,
    )
    parts = {
        "model": max(each.memory(at_once) for each in annotator.model.sets),
        "scoring": _WORKING_BYTES * at_once * concepts,
        "scores": 3 * (rows - at_once) * image_bytes,
        "neighbours": (120 << 20) * (annotator.decision.untagged == "neighbours"),
    }
    return Cost("annotate", -(-images // rows), parts, images * image_bytes)


def _annotate(
    annotator: Annotator,
    source: Collection,
    views: list[str],
    scratch: Folder,
    outputs: tuple[bool, bool | None],
    rows: slice,
) -> int:
    """`outputs` says whether the scores are wanted, and whether a part has shard columns, if one is."""
    blocks = list(annotator.blocks(source.rows.ids_at(rows), source.block(rows, views)))
    collect, in_shards = outputs
    if collect:
        write_scores(file := io.BytesIO(), blocks)
        data = file.getbuffer()
        (scratch / "scores").write(_name(rows), data, checksum(np.frombuffer(data, np.uint8)))
    if in_shards is not None:
        (scratch / "parts").write(_name(rows), as_part(blocks, annotator.model.concepts, in_shards))
    return sum(block.visual_only for block in blocks)


def _name(rows: slice) -> str:
    """Named like a chunk, so that it is swept away like one."""
    return f"c/{rows.start}"
