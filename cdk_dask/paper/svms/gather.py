"""One pass over the collection, in slabs of columns, that copies out the folds' rows and the references."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import CHUNK_COLUMNS, spans
from cdk_dask.kernels.histograms import TOTAL, rounded
from cdk_dask.paper.context_kernel import spread
from cdk_dask.paper.svms.kernel_terms import ViewTerm, by_view
from cdk_dask.paper.svms.state import SvmTraining
from cdk_dask.store import load
from cdk_dask.training.steps import step


def map_slabs(job: SvmTraining) -> list[slice]:
    return list(spans(job.map_terms[0].width, job.sizes.columns))


def propagation_memory(job: SvmTraining, columns: int) -> dict[str, int]:
    """For taking this many columns through the tag graph."""
    return {
        "graph": job.graph_bytes,
        "slabs": 8 * columns * (job.images + job.keywords + job.layout.gathered),
    }


def _view_slabs(job: SvmTraining) -> list[tuple[list[ViewTerm], slice]]:
    return [
        (terms, slab) for terms in by_view(job.view_terms) for slab in spans(terms[0].width, CHUNK_COLUMNS)
    ]


def _written(job: SvmTraining, terms: Sequence[Any]) -> int:
    return job.support_bytes(terms) + sum(4 * job.keywords * term.width for term in terms if term.power)


def _view_costs(job: SvmTraining) -> Iterator[Cost]:
    parts = {"rows": 4 * (job.layout.gathered + job.references) * CHUNK_COLUMNS}
    if job.view_terms[-1].power:
        parts = propagation_memory(job, CHUNK_COLUMNS)
    references = job.references * sum(view.width * view.dtype.itemsize for view in job.views)
    yield Cost("gather", len(_view_slabs(job)), parts, _written(job, job.view_terms) + references)


@step(_view_costs)
def gather_views(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    _declare(job, job.view_terms)
    for view in range(len(job.views) if job.references else 0):
        job.reference_rows(view).declare()
    found = cluster.run("gather", _gather_view, _view_slabs(job), job.work, job)
    terms = [
        replace(term, units=[units[term.name] for units in found if term.name in units])
        if term.power
        else term
        for term in job.view_terms
    ]
    return replace(job, view_terms=terms)


def _map_costs(job: SvmTraining) -> Iterator[Cost]:
    parts = propagation_memory(job, job.sizes.columns)
    yield Cost("gather map", len(map_slabs(job)), parts, _written(job, job.map_terms), shrinks_with="columns")


@step(_map_costs)
def gather_map(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    _declare(job, job.map_terms)
    cluster.run("gather map", _gather_map, map_slabs(job), job.work, job)
    return job


def _declare(job: SvmTraining, terms: Sequence[Any]) -> None:
    for term in terms:
        job.support(term).declare()
        if term.power:
            job.links(term).declare()


def _gather_view(job: SvmTraining, slab: tuple[list[ViewTerm], slice]) -> dict[str, float]:
    """Returns the unit that each term with context was rounded to."""
    ((plain, *mapped), columns), rows = slab, load(job.scratch / "members" / "rows")
    references = load(job.scratch / "references") if job.references else rows[:0]
    wanted, array = np.concatenate([rows, references]), job.arrays[plain.view]
    values = array.histograms(bins=columns) if mapped else array.histograms(wanted, columns)
    taken = values.take(wanted, axis=0) if mapped else values
    job.support(plain)[:, columns] = taken[: len(rows)]
    if job.references:
        job.reference_rows(plain.view)[:, columns] = taken[len(rows) :]
    units, powers = (
        {},
        _powers(job, mapped, values * np.float32(plain.unit(columns)), columns) if mapped else (),
    )
    del values, taken  # the slab is large
    for term, spread_values in powers:
        units[term.name] = max(float(np.einsum("ij->i", spread_values)[rows].max()), 1e-20) / TOTAL
        job.support(term)[:, columns] = rounded(spread_values, 1 / units[term.name], rows)
    return units


def _gather_map(job: SvmTraining, columns: slice) -> None:
    rows = load(job.scratch / "members" / "rows")
    for term, values in _powers(job, job.map_terms, job.landmark_map()[:, columns], columns):
        job.support(term)[:, columns] = values.take(rows, axis=0)


def _powers(job: SvmTraining, terms: Sequence[Any], values: np.ndarray, columns: slice) -> Iterator[tuple]:
    """`P M`, `P^2 M` and so on, each in the place of `values`. What each hub collects is stored."""
    graph = job.graph()
    for term in terms:
        collected = job.links(term)[:, columns] = graph.collect(values)
        spread(graph.incidence, collected, graph.self_links, values)
        yield term, values
