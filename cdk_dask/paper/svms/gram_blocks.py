"""The Gram blocks that the folds use.

Those that several tasks need are written to Zarr: each pool's, or the whole matrix of a small collection.
A concept's further positives meet the pools in the task that fits its SVMs, and are never stored.
Each block has one layer for `K0`, and one for what the context adds, or in a sweep one for each power of `P`.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import KERNEL_COLUMNS, spans
from cdk_dask.kernels.intersection import mirror
from cdk_dask.paper.svms.fold_layout import Batch, Members
from cdk_dask.paper.svms.kernel_terms import ViewTerm, layer_of
from cdk_dask.paper.svms.state import MapTerm, SvmTraining
from cdk_dask.store import Array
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
    return 4 * job.layers * (side**2 if layout.whole else job.folds * layout.largest_pool**2 // 2)


def fold_halves(job: SvmTraining) -> list[range]:
    """So that a second worker has something to do. Each further part would read the same rows again."""
    return [range(job.folds)[half] for half in spans(job.folds, -(-job.folds // 2))]


def _costs(job: SvmTraining) -> Iterator[Cost]:
    layout = job.layout
    if layout.whole:
        tasks, rows, cells = -(-layout.gathered // STRIP), layout.gathered, layout.gathered * STRIP
        parts = {"blocks": 4 * (job.layers + 1) * cells, "slabs": 12 * rows * KERNEL_COLUMNS}
    else:
        halves = fold_halves(job)
        tasks, cells = len(halves), (job.layers * len(halves[0]) + 1) * layout.largest_pool**2
        parts = {"blocks": 4 * cells, "slabs": 8 * layout.pool_span.stop * KERNEL_COLUMNS}
    yield Cost("Gram blocks", tasks, parts, block_bytes(job))


@step(_costs)
def gram_blocks(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    if job.layout.whole:
        strips = list(spans(job.layout.gathered, STRIP))[::-1]  # the longest first
        cluster.run("Gram blocks", _write_strip, strips, job.work, job)
    else:
        cluster.run("Gram blocks", _write_pools, fold_halves(job), job.work, job)
    return job


def batch_memory(job: SvmTraining, solver: int) -> dict[str, int]:
    """What `batch_blocks` needs, beside a `solver` that needs so many bytes."""
    layout = job.layout
    extras = max(batch.extras for batch in layout.batches)
    pool, further = 4 * layout.largest_pool**2, 4 * layout.largest_fold * -(-extras // job.folds)
    solver += job.layers * pool + 3 * (job.heads > 2) * (pool + further)
    if layout.whole:
        whole = 4 * layout.gathered * (layout.gathered + layout.largest_pool) + 12 * STRIP**2
        return {"whole matrix": whole, "blocks": job.layers * further, "solver": solver}
    rows = layout.pool_span.stop + max(batch.span.stop - batch.span.start for batch in layout.batches)
    slabs = 8 * rows * KERNEL_COLUMNS
    return {"blocks": job.layers * job.folds * further, "slabs, then the solver": max(slabs, solver)}


def batch_blocks(
    job: SvmTraining, members: Members, batch: Batch, folds: range
) -> Iterator[Iterator[FoldBlocks]]:
    """For each of these `folds`, each head's kernel in turn."""
    if job.layout.whole:
        return (_heads(job, *_cut_from_whole(job, members, batch, fold)) for fold in folds)
    return (_heads(job, *layers) for layers in _with_extras(job, members, batch, folds))


def _heads(job: SvmTraining, visual: FoldBlocks, *added: FoldBlocks) -> Iterator[FoldBlocks]:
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
        for columns in spans(term.width, KERNEL_COLUMNS) if term.weight else ():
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


def _pool_triangles(job: SvmTraining, fold: int, size: int) -> Array:
    """Only each layer's lower triangle is stored, since every batch fetches it."""
    shape = (job.layers, size * (size + 1) // 2)
    return Array.planned(job.scratch / "blocks" / f"pool-{fold}", shape, np.float32, (1, shape[1]))


def _write_pools(job: SvmTraining, folds: range) -> None:
    pools = job.members().pools[folds.start : folds.stop]
    blocks = [np.zeros((job.layers, len(pool), len(pool)), np.float32) for pool in pools]
    for term, support, columns in _slabs(job):
        pooled = support[job.layout.pool_span, columns]
        for pool, block in zip(pools, blocks, strict=True):
            term.add_square(block[layer_of(term, job.mix)], pooled[pool], columns)
    for fold, block in zip(folds, blocks, strict=True):
        _pool_triangles(job, fold, block.shape[1])[:] = block[:, np.tri(block.shape[1], dtype=bool)]


def _load_pool(job: SvmTraining, fold: int, size: int) -> Iterator[np.ndarray]:
    for triangle in _pool_triangles(job, fold, size)[:]:
        block = np.empty((size, size), np.float32)
        block[np.tri(size, dtype=bool)] = triangle
        yield mirror(block)


def _with_extras(
    job: SvmTraining, members: Members, batch: Batch, folds: range
) -> Iterator[list[FoldBlocks]]:
    """Each fold's layers. All the folds are summed in one pass over the slabs."""
    pools = members.pools[folds.start : folds.stop]
    extras = [[members.extras[c][fold] - batch.span.start for c in batch.concepts] for fold in folds]
    crosses = [
        np.zeros((job.layers, sum(map(len, lists)), len(pool)), np.float32)
        for lists, pool in zip(extras, pools, strict=True)
    ]
    owns = [np.zeros((job.layers, sum(len(e) ** 2 for e in lists)), np.float32) for lists in extras]

    def add_slab(term: ViewTerm | MapTerm, support: Array, columns: slice) -> None:
        pooled, gathered = support[job.layout.pool_span, columns], support[batch.span, columns]
        for pool, lists, cross, own in zip(pools, extras, crosses, owns, strict=True):
            rows, layer = gathered.take(np.concatenate(lists), axis=0), layer_of(term, job.mix)
            term.against(pooled.take(pool, axis=0), columns)(cross[layer], rows)
            for concept_rows, square in zip(*_pieces(lists, rows, own[layer]), strict=True):
                term.add_square(square, concept_rows, columns)

    for slab in _slabs(job) if batch.extras else ():
        add_slab(*slab)
    for fold, lists, cross, own in zip(folds, extras, crosses, owns, strict=True):
        layers = zip(
            _load_pool(job, fold, cross.shape[2]), map(partial(_pieces, lists), cross, own), strict=True
        )
        yield [FoldBlocks(pool, across, list(map(mirror, squares))) for pool, (across, squares) in layers]


def _pieces(lists: list[np.ndarray], cross: np.ndarray, own: np.ndarray) -> tuple[list, list]:
    """Each concept's part of a batch's two arrays, as views."""
    sizes = np.array([len(positions) for positions in lists])
    squares = np.split(own, np.cumsum(sizes**2)[:-1])
    return np.split(cross, np.cumsum(sizes)[:-1]), [
        s.reshape(n, n) for s, n in zip(squares, sizes, strict=True)
    ]
