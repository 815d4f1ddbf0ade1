"""`gram`: the exact `K0` and its context-dependent kernel, stored whole in the collection."""

from __future__ import annotations

import os
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from cdk_dask.cluster import Cluster, connect
from cdk_dask.cluster.plan import Cost, Plan
from cdk_dask.collection.collection import Collection, StoredKernel
from cdk_dask.collection.view_rows import ViewArray, reader
from cdk_dask.collection.views import KERNEL_COLUMNS, View, add_visual_kernel, spans
from cdk_dask.kernels.intersection import mirror
from cdk_dask.matching import keywords
from cdk_dask.paper.context_kernel import LinkGraph, check_context
from cdk_dask.store import Array, Folder, Work, load_sparse, save_sparse, writing

if TYPE_CHECKING:
    import dask.array as da

_CHUNK = 512


@dataclass(frozen=True, repr=False)
class Gram:
    """The stored kernels. `k0` and `cdk` open them as images x images Dask arrays."""

    stored_k0: Array
    stored_cdk: Array

    @property
    def k0(self) -> da.Array:
        return _as_dask(self.stored_k0)

    @property
    def cdk(self) -> da.Array:
        return _as_dask(self.stored_cdk)

    def __repr__(self) -> str:
        side = self.stored_k0.shape[0]
        return f"{side:,} x {side:,} Zarr arrays\nK0: {self.stored_k0.folder}\nCDK: {self.stored_cdk.folder}"


def gram(
    collection: Collection | str | os.PathLike[str],
    gamma: float = 1.0,
    iterations: int = 2,
    *,
    dry_run: bool = False,
    **cluster: Any,
) -> Gram | Plan:
    """Store a `collection`'s `K0`, and `K(iterations)` where `K(t+1) = K0 + gamma P K(t) P'`.

    What is stored already is reused. `dry_run` returns the plan. `cluster` holds the arguments of `connect`.
    """
    check_context(gamma, iterations)
    source = Collection(collection)
    if not (gamma and iterations and source.manifest.tagged):
        gamma, iterations = 0.0, 0
    if dry_run:
        with connect(**cluster) as workers:
            return _WholeKernels(source, gamma, iterations).plan(workers.task_memory())
    if stored_kernel(source, gamma, iterations) is None:
        with writing(source.store, Collection.kind) as writer, connect(**cluster) as workers:
            source = Collection(collection)
            job = _WholeKernels(source, gamma, iterations)
            workers.require(source.store / "zarr.json")
            job.plan(workers.task_memory()).check()
            made = job.run(workers, writer.begin("gram", gamma, iterations, job.tile, job.chunk))
            replace(source.manifest, kernels=source.manifest.kernels + made).commit(writer)
        source = Collection(collection)
    k0, cdk = stored_kernel(source, 0.0, 0), stored_kernel(source, gamma, iterations)
    assert k0 and cdk
    return Gram(k0, cdk)


def stored_kernel(source: Collection, gamma: float, iterations: int) -> Array | None:
    for kernel in source.manifest.kernels:
        if (kernel.gamma, kernel.iterations) == (gamma, iterations):
            return Array.open(source.store / kernel.array)
    return None


def _as_dask(array: Array) -> da.Array:
    import dask.array as da

    return da.from_array(array, 4 * array.chunks[0], fancy=False, meta=np.empty((0, 0), np.float32))


class _WholeKernels:
    def __init__(self, source: Collection, gamma: float, iterations: int) -> None:
        self.source, self.gamma, self.iterations = source, gamma, iterations
        self.k0 = stored_kernel(source, 0.0, 0)
        self.chunk = self.k0.chunks[0] if self.k0 else min(_CHUNK, len(source))
        self.tile = self.chunk * (8 if len(source) > 16 * _CHUNK else 4)
        if iterations:
            incidence = keywords(source.tags).incidence
            # A keyword of one image adds only to the diagonal, which is removed.
            self.links = incidence[:, np.flatnonzero(incidence.sum(axis=0) > 1)]

    def plan(self, task_memory: int) -> Plan:
        """Also shrinks the blocks until they fit, as far as they can."""
        while (costs := self._costs()) and max(cost.memory for cost in costs) > task_memory:
            if self.tile > self.chunk and costs[0].memory > task_memory:
                self.tile //= 2
            elif self.k0 is None and self.chunk in (_CHUNK, _CHUNK // 2, _CHUNK // 4):
                self.chunk //= 2
            else:
                break
        return Plan(costs, task_memory, self.source.store, "use `train`, which needs no whole matrix")

    def _costs(self) -> list[Cost]:
        images, side = len(self.source), min(self.tile, len(self.source))
        tiles, matrix = -(-images // self.tile), 0 if self.k0 else 4 * images**2
        parts = {"tile": 4 * side**2, "slabs": 16 * side * KERNEL_COLUMNS}
        costs = [Cost("K0", 0 if self.k0 else tiles * (tiles + 1) // 2, parts, matrix)]
        if self.iterations:
            parts = {
                "slabs": 4 * self.chunk * (3 * images + self.links.shape[1]),
                "graph": 40 * self.links.nnz,
            }
            costs.append(
                Cost("context", 2 * self.iterations * -(-images // self.chunk), parts, 8 * images**2)
            )
        return costs

    def run(self, workers: Cluster, work: Work) -> list[StoredKernel]:
        """The manifest's entries for the new kernels."""
        source, made = self.source, []
        k0 = self.k0
        if k0 is None:
            k0 = self._matrix(work.data / "k0").declare()
            tiles = list(combinations_with_replacement(spans(len(source), self.tile), 2))
            tiles.sort(key=lambda pair: pair[0] == pair[1])  # the diagonal's are half the work: last
            workers.run("K0", _write_tile, tiles, work, source.views, source.arrays(), k0)
            made.append(StoredKernel(0.0, 0, k0.folder.inside, source.manifest.features))
        if self.iterations:
            save_sparse(work.scratch / "links", self.links)
            slabs, kernel = list(spans(len(source), self.chunk)), k0
            for step in range(1, self.iterations + 1):
                half = self._matrix(work.scratch / f"half-{step}")
                workers.run(f"context {step} left", _multiply_left, slabs, work, work.scratch, kernel, half)
                if kernel is not k0:
                    kernel.folder.remove()
                kernel = self._matrix(
                    work.data / "cdk" if step == self.iterations else work.scratch / f"k{step}"
                )
                shared = (work.scratch, half, k0, kernel, self.gamma)
                workers.run(f"context {step} right", _multiply_right, slabs, work, *shared)
                half.folder.remove()
            made.append(
                StoredKernel(self.gamma, self.iterations, kernel.folder.inside, source.manifest.identity)
            )
            kernel.declare()
        return made

    def _matrix(self, folder: Folder) -> Array:
        return Array.planned(folder, (len(self.source),) * 2, np.float32, (self.chunk,) * 2)


def _write_tile(views: list[View], arrays: list[ViewArray], k0: Array, tile: tuple[slice, slice]) -> None:
    rows, columns = tile
    block = np.zeros((rows.stop - rows.start, columns.stop - columns.start), np.float32)
    add_visual_kernel(
        block, views, reader(arrays, rows), None if rows == columns else reader(arrays, columns)
    )
    if rows == columns:
        mirror(block)
    else:
        k0[columns, rows] = block.T
    k0[rows, columns] = block


def _multiply_left(scratch: Folder, kernel: Array, half: Array, slab: slice) -> None:
    """Rows of `K P'`, which are columns of `P K`, since `K` is symmetric."""
    half[slab] = LinkGraph(load_sparse(scratch / "links")).propagate(kernel[:, slab]).T


def _multiply_right(
    scratch: Folder, half: Array, k0: Array, kernel: Array, gamma: float, slab: slice
) -> None:
    columns = LinkGraph(load_sparse(scratch / "links")).propagate(half[:, slab])
    columns *= gamma
    columns += k0[:, slab]
    kernel[:, slab] = columns
