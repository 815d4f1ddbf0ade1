"""Summing the support images into tables, whose size does not depend on how many images there were."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numcodecs import BitRound

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import CHUNK_COLUMNS, spans
from cdk_dask.kernels.lookups import KNOTS, build_tables, halved
from cdk_dask.paper.svms.evidence import FoldSvms
from cdk_dask.paper.svms.kernel_terms import ViewTerm, shares_of
from cdk_dask.paper.svms.state import MapTerm, SvmTraining
from cdk_dask.store import Array, load, load_sparse
from cdk_dask.training.steps import step

_ROUNDING = BitRound(keepbits=15)  # far finer than the knots, and it empties one byte in four


def map_weights(job: SvmTraining, term: MapTerm) -> Array:
    """Folds x columns x context SVMs, which are linear in the landmark map."""
    shape = (job.folds, term.width, job.svms - job.concepts)
    chunks = (job.folds, min(term.width, CHUNK_COLUMNS), shape[2])
    return Array.planned(job.scratch / "weights" / term.name, shape, np.float32, chunks)


def _tabled(job: SvmTraining) -> list[ViewTerm]:
    return list(job.view_terms) if job.compact else []


def _slabs(job: SvmTraining) -> list[tuple[ViewTerm | MapTerm, slice]]:
    terms: list[ViewTerm | MapTerm] = [*_tabled(job), *job.map_terms]
    return [(term, columns) for term in terms for columns in spans(term.width, CHUNK_COLUMNS)]


def _costs(job: SvmTraining) -> Iterator[Cost]:
    table = 4 * CHUNK_COLUMNS * KNOTS * job.svms * job.compact
    parts = {
        "duals": 24 * job.svms * job.folds * job.layout.largest_fold,
        "tables": (3 * job.folds // 2 + 3) * table,
        "support": job.layout.gathered * (4 * CHUNK_COLUMNS + 8 * KNOTS),
    }
    cells = sum(term.width * (job.heads - term.head) for term in _tabled(job)) * KNOTS * job.concepts
    freed = job.support_bytes([*_tabled(job), *job.map_terms])
    yield Cost("tables", len(_slabs(job)), parts, (2 * job.folds + 4) * cells, freed)


@step(_costs)
def score_tables(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    """After this the SVMs can score, so they join the model's evidence."""
    arrays = [array for term in _tabled(job) for array in _table_arrays(job, term)]
    for array in arrays + [map_weights(job, term) for term in job.map_terms]:
        array.declare()
    cluster.run("tables", _write_slab, _slabs(job), job.work, job)
    (job.scratch / "support").remove()
    landmarks = job.landmarks if 0 < job.landmarks < job.linked else None
    gamma = job.contexts[0].gamma if job.contexts else 1
    share = 1 / (1 + gamma**0.5)  # the more the head leans on context, the less a guessed one is trusted
    svms = FoldSvms(
        list(job.view_terms), job.compact, job.exponential, bool(job.map_terms), landmarks, job.graphs, share
    )
    return replace(job, evidence=(svms, *job.evidence))


def _table_arrays(job: SvmTraining, term: ViewTerm) -> list[Array]:
    """Each bin's last knot and the mean tables, for the model; each fold's 16-bit tables and their units."""
    table, by_bin = (
        (term.width, KNOTS, (job.heads - term.head) * job.concepts),
        min(term.width, CHUNK_COLUMNS),
    )
    chunks = (1, min(term.width, 64), *table[1:])
    mean = Array.planned(job.data / "tables" / term.name, (1, *table), np.float32, chunks)
    folds = Array.planned(job.scratch / "tables" / term.name, (job.folds, *table), np.int16, chunks)
    return [
        Array.planned(job.data / "tops" / term.name, (term.width,), np.float32, (CHUNK_COLUMNS,)),
        replace(mean, compressed=True),
        replace(folds, compressed=False),  # every bit is used
        Array.planned(
            job.scratch / "units" / term.name, (job.folds, term.width), np.float32, (job.folds, by_bin)
        ),
    ]


def _write_slab(job: SvmTraining, slab: tuple[ViewTerm | MapTerm, slice]) -> None:
    term, columns = slab
    svms, stacked = slice(term.head * job.concepts, None), load_sparse(job.scratch / "duals" / "0")
    weight = np.float32(term.weight * (1 if isinstance(term, MapTerm) else term.unit(columns)))
    stacked = stacked[:, svms] if term.head else stacked
    stacked.data *= (weight * shares_of(term, job.mix, job.concepts))[stacked.indices]
    duals = [stacked[rows] for rows in spans(stacked.shape[0], job.layout.gathered)]
    support = job.support(term)[:, columns]
    if isinstance(term, MapTerm):
        map_weights(job, term)[:, columns] = np.stack([(fold.T @ support).T for fold in duals])
        return
    tops, mean, folds, units = _table_arrays(job, term)
    tops[columns], tables = build_tables(support, duals)
    folds[:, columns], units[:, columns] = halved(tables)
    mean[:, columns] = _ROUNDING.decode(
        _ROUNDING.encode(tables.sum(axis=0) * load(job.scratch / "shares")[svms])
    )
