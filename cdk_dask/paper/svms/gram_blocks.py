"""The Gram blocks that the folds use, written to Zarr and read back for the solver.

Each has one layer for `K0`, and one for what the context adds, or in a sweep one for each power of `P`.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import KERNEL_COLUMNS, spans
from cdk_dask.kernels.intersection import mirror
from cdk_dask.paper.svms.fold_layout import Batch, Members
from cdk_dask.paper.svms.kernel_terms import ViewTerm, layer_of
from cdk_dask.paper.svms.state import MapTerm, SvmTraining
from cdk_dask.store import Array, Folder, load, save
from cdk_dask.training.steps import step

STRIP = 768  # rows of a whole Gram matrix in one task


class FoldBlocks(NamedTuple):
    """Pool x pool; and for each concept, its further positives x pool and x themselves."""

    pool: np.ndarray
    crosses: list[np.ndarray]
    owns: list[np.ndarray]


def block_bytes(job: SvmTraining) -> int:
    layout = job.layout
    side = min(layout.gathered, STRIP) * -(-layout.gathered // STRIP)  # in whole chunks
    by_fold = job.folds * layout.largest_pool**2 + layout.largest_fold * sum(b.extras for b in layout.batches)
    return 4 * job.layers * (side**2 if layout.whole else by_fold)


def _costs(job: SvmTraining) -> Iterator[Cost]:
    layout = job.layout
    if layout.whole:
        tasks, rows, cells = -(-layout.gathered // STRIP), layout.gathered, layout.gathered * STRIP
        parts = {"blocks": 4 * (job.layers + 1) * cells, "slabs": 12 * rows * KERNEL_COLUMNS}
    else:
        rows = layout.pool_span.stop + max(batch.span.stop - batch.span.start for batch in layout.batches)
        extras, tasks = max(batch.extras for batch in layout.batches), len(_batch_tasks(job))
        cells = max(extras * layout.largest_fold, job.folds * layout.largest_pool**2)
        parts = {"blocks": 4 * job.layers * cells, "slabs": 8 * rows * KERNEL_COLUMNS}
    yield Cost("Gram blocks", tasks, parts, block_bytes(job), shrinks_with="extras")


@step(_costs)
def gram_blocks(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    if job.layout.whole:
        strips = list(spans(job.layout.gathered, STRIP))[::-1]  # the longest first
        cluster.run("Gram blocks", _write_strip, strips, job.work, job)
    else:
        cluster.run("Gram blocks", _write_batch, _batch_tasks(job), job.work, job)
    return job


def _batch_tasks(job: SvmTraining) -> list[tuple[Batch | None, slice]]:
    """Each batch for all folds, the longest first, after the pools' own blocks, which have no batch.

    The last is halved, so that a second worker has something to do.
    """
    *first, last = None, *sorted(job.layout.batches, key=lambda batch: -batch.extras)
    halves = spans(job.folds, -(-job.folds // 2))
    return [(batch, slice(0, job.folds)) for batch in first] + [(last, folds) for folds in halves]


def read_blocks(job: SvmTraining, members: Members, batch: Batch, fold: int) -> Iterator[FoldBlocks]:
    """Each head's kernel in turn."""
    visual, *added = (_cut_from_whole if job.layout.whole else _load_layers)(job, members, batch, fold)
    yield visual
    for _, *shares in job.mix[1:]:
        total = visual if job.heads == 2 else deepcopy(visual)
        for share, layer in zip(shares, added, strict=True):
            for block, more in zip(_flat(total), _flat(layer), strict=True):
                block += more if share == 1 else np.float32(share) * more
        yield total


def _flat(blocks: FoldBlocks) -> list[np.ndarray]:
    return [blocks.pool, *blocks.crosses, *blocks.owns]


def _slabs(job: SvmTraining) -> Iterator[tuple[ViewTerm | MapTerm, Array, slice]]:
    for term in job.terms:
        for columns in spans(term.width, term.step) if term.weight else ():
            yield term, job.support(term), columns


def _whole(job: SvmTraining) -> Array:
    size = job.layout.gathered
    shape, chunks = (job.layers, size, size), (1, min(size, STRIP), min(size, STRIP))
    return Array.planned(job.scratch / "blocks" / "whole", shape, np.float32, chunks)


def _write_strip(job: SvmTraining, strip: slice) -> None:
    layers = np.zeros((job.layers, strip.stop - strip.start, strip.stop), np.float32)
    for term, support, columns in _slabs(job):
        rows = support[: strip.stop, columns]
        term.against(rows, columns)(layers[layer_of(term, job.mix)], rows[strip])
    whole = _whole(job).declare()
    whole[:, strip, : strip.stop] = layers
    whole[:, : strip.start, strip] = layers[:, :, : strip.start].transpose(0, 2, 1)


def _cut_from_whole(job: SvmTraining, members: Members, batch: Batch, fold: int) -> Iterator[FoldBlocks]:
    pool, extras = members.pools[fold], [members.extras[concept][fold] for concept in batch.concepts]
    for layer in range(job.layers):
        gram = _whole(job)[layer]
        to_pool = gram.take(pool, axis=1)
        yield FoldBlocks(to_pool[pool], [to_pool[e] for e in extras], [gram[np.ix_(e, e)] for e in extras])
        del gram, to_pool  # before the next layer's are read


def _folder(job: SvmTraining, batch: Batch | None, fold: int) -> Folder:
    return job.scratch / "blocks" / (f"batch-{batch.number}" if batch else "pools") / f"fold-{fold}"


def _write_batch(job: SvmTraining, task: tuple[Batch | None, slice]) -> None:
    (batch, chosen), members = task, job.members()
    if batch is None:
        return _write_pools(job, members)
    folds, pools = range(job.folds)[chosen], members.pools[chosen]
    extras = [[members.extras[c][fold] - batch.span.start for c in batch.concepts] for fold in folds]
    crosses = [
        np.zeros((job.layers, sum(map(len, lists)), len(pool)), np.float32)
        for lists, pool in zip(extras, pools, strict=True)
    ]
    owns = [np.zeros((job.layers, sum(len(e) ** 2 for e in lists)), np.float32) for lists in extras]
    for term, support, columns in _slabs(job) if batch.extras else ():
        pooled, gathered = support[job.layout.pool_span, columns], support[batch.span, columns]
        for pool, lists, cross, own in zip(pools, extras, crosses, owns, strict=True):
            rows = gathered.take(np.concatenate(lists), axis=0)
            term.against(pooled.take(pool, axis=0), columns)(cross[layer_of(term, job.mix)], rows)
            for concept_rows, square in zip(*_pieces(lists, rows, own[layer_of(term, job.mix)]), strict=True):
                term.add_square(square, concept_rows, columns)
    for fold, cross, own in zip(folds, crosses, owns, strict=True):
        save(_folder(job, batch, fold) / "cross", cross)
        save(_folder(job, batch, fold) / "own", own)
    return None


def _write_pools(job: SvmTraining, members: Members) -> None:
    blocks = [np.zeros((job.layers, len(pool), len(pool)), np.float32) for pool in members.pools]
    for term, support, columns in _slabs(job):
        pooled = support[job.layout.pool_span, columns]
        for pool, block in zip(members.pools, blocks, strict=True):
            term.add_square(block[layer_of(term, job.mix)], pooled[pool], columns)
    for fold, block in enumerate(blocks):
        save(_folder(job, None, fold), block)


def _pieces(lists: list[np.ndarray], cross: np.ndarray, own: np.ndarray) -> tuple[list, list]:
    """Each concept's part of a batch's two arrays, as views."""
    sizes = np.array([len(positions) for positions in lists])
    squares = np.split(own, np.cumsum(sizes**2)[:-1])
    return np.split(cross, np.cumsum(sizes)[:-1]), [
        s.reshape(n, n) for s, n in zip(squares, sizes, strict=True)
    ]


def _load_layers(job: SvmTraining, members: Members, batch: Batch, fold: int) -> Iterator[FoldBlocks]:
    lists, folder = [members.extras[concept][fold] for concept in batch.concepts], _folder(job, batch, fold)
    for pool, cross, own in zip(
        load(_folder(job, None, fold)), load(folder / "cross"), load(folder / "own"), strict=True
    ):
        crosses, owns = _pieces(lists, cross, own)
        yield FoldBlocks(mirror(pool), crosses, [mirror(square) for square in owns])
