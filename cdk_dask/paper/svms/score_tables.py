"""Summing the support images into tables, whose size does not depend on how many images there were."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import CHUNK_COLUMNS, KERNEL_COLUMNS, spans
from cdk_dask.kernels.lookups import KNOTS, Coefficients, halved
from cdk_dask.paper.svms.evidence import FoldSvms
from cdk_dask.paper.svms.kernel_terms import ViewTerm, shares_of
from cdk_dask.paper.svms.state import MapTerm, SvmTraining
from cdk_dask.store import Array, Folder, load, load_sparse
from cdk_dask.training.steps import step


def map_weights(job: SvmTraining, term: MapTerm) -> Array:
    """Folds x columns x context SVMs, which are linear in the landmark map."""
    shape = (job.folds, term.width, job.svms - job.concepts)
    chunks = (job.folds, min(term.width, CHUNK_COLUMNS), shape[2])
    return Array.planned(job.scratch / "weights" / term.name, shape, np.float32, chunks)


def _tabled(job: SvmTraining) -> list[ViewTerm]:
    return list(job.view_terms) if job.compact else []


def _slabs(job: SvmTraining) -> list[tuple[ViewTerm | MapTerm, slice]]:
    """The widest first. A task takes several chunks of a view, since it must first sort the coefficients."""
    slabs: list = [(term, columns) for term in _tabled(job) for columns in spans(term.width, KERNEL_COLUMNS)]
    slabs += [(term, columns) for term in job.map_terms for columns in spans(term.width, CHUNK_COLUMNS)]
    return sorted(slabs, key=lambda slab: slab[1].start - slab[1].stop)


def _costs(job: SvmTraining) -> Iterator[Cost]:
    parts = {
        "duals": 24 * job.svms * job.folds * job.layout.largest_fold,
        "tables": 18 * CHUNK_COLUMNS * KNOTS * job.svms * job.compact,
        "support": 6 * job.layout.gathered * CHUNK_COLUMNS,
    }
    cells = sum(term.width * (job.heads - term.head) for term in _tabled(job)) * KNOTS * job.concepts
    freed = job.support_bytes([*_tabled(job), *job.map_terms])
    yield Cost("tables", len(_slabs(job)), parts, 2 * (job.folds + 1) * cells, freed)


@step(_costs)
def score_tables(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    """After this the SVMs can score, so they join the model's evidence."""
    for term in _tabled(job):
        for array in (
            _tops(job, term),
            *_tables(job, term, job.scratch, job.folds),
            *_tables(job, term, job.data, 1),
        ):
            array.declare()
    for each in job.map_terms:
        map_weights(job, each).declare()
    cluster.run("tables", _write_slab, _slabs(job), job.work, job)
    (job.scratch / "support").remove()
    landmarks = job.landmarks if 0 < job.landmarks < job.linked else None
    gamma = job.contexts[0].gamma if job.contexts else 1
    share = 1 / (1 + gamma**0.5)  # the more the head leans on context, the less a guessed one is trusted
    svms = FoldSvms(
        list(job.view_terms), job.compact, job.exponential, bool(job.map_terms), landmarks, job.graphs, share
    )
    return replace(job, evidence=(svms, *job.evidence))


def _tops(job: SvmTraining, term: ViewTerm) -> Array:
    """Each bin's last knot."""
    return Array.planned(job.data / "tops" / term.name, (term.width,), np.float32, (CHUNK_COLUMNS,))


def _tables(job: SvmTraining, term: ViewTerm, folder: Folder, sets: int) -> tuple[Array, Array]:
    """16-bit tables and each bin's unit: in scratch a set for each fold, and in the model their mean."""
    shape, bins = (
        (sets, term.width, KNOTS, (job.heads - term.head) * job.concepts),
        min(term.width, CHUNK_COLUMNS),
    )
    tables = Array.planned(folder / "tables" / term.name, shape, np.int16, (1, bins, *shape[2:]))
    units = Array.planned(folder / "units" / term.name, shape[:2], np.float32, (sets, bins))
    return replace(tables, compressed=False), units  # every bit is used


def _write_slab(job: SvmTraining, slab: tuple[ViewTerm | MapTerm, slice]) -> None:
    term, columns = slab
    stacked, shares = load_sparse(job.scratch / "duals" / "0"), shares_of(term, job.mix, job.concepts)
    stacked = stacked[:, term.head * job.concepts :] if term.head else stacked
    stacked.data *= (np.float32(term.weight) * shares)[stacked.indices]
    duals = (stacked[rows] for rows in spans(stacked.shape[0], job.layout.gathered))
    if isinstance(term, MapTerm):
        support = job.support(term)[:, columns]
        map_weights(job, term)[:, columns] = np.stack([(fold.T @ support).T for fold in duals])
        return
    folds = list(map(Coefficients, duals))
    for start in range(columns.start, columns.stop, CHUNK_COLUMNS):
        _write_tables(job, term, slice(start, min(start + CHUNK_COLUMNS, columns.stop)), folds)


def _write_tables(job: SvmTraining, term: ViewTerm, columns: slice, folds: list[Coefficients]) -> None:
    support, unit = job.support(term)[:, columns], np.float32(term.unit(columns))
    tops = _tops(job, term)[columns] = support.max(axis=0).astype(np.float32)
    (tables, units), (mean, mean_units) = (
        _tables(job, term, job.scratch, job.folds),
        _tables(job, term, job.data, 1),
    )
    total, found = (
        np.zeros((len(tops), *tables.shape[2:]), np.float32),
        np.empty((job.folds, len(tops)), np.float32),
    )
    for number, fold in enumerate(folds):
        table = fold.table(support, tops)
        tables[number, columns], found[number] = halved(table)
        total += table
    total *= unit * load(job.scratch / "shares")[term.head * job.concepts :]
    units[:, columns] = found * unit
    mean[0, columns], mean_units[0, columns] = halved(total)
