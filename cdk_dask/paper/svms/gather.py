"""One pass over the collection, in slabs of columns, that copies out the folds' rows and the references."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import CHUNK_COLUMNS, CHUNK_ROWS, spans
from cdk_dask.kernels.histograms import TOTAL, rounded
from cdk_dask.paper.context_kernel import LinkGraph, spread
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
        "slabs": 4
        * columns
        * (job.images + job.settings.iterations * job.keywords + 4 * min(job.images, CHUNK_ROWS)),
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
    values = job.arrays[plain.view].histograms(
        slice(None) if mapped else np.append(rows, references), columns
    )
    if not mapped:
        rows, references = np.split(np.arange(len(values)), [len(rows)])
    for band in spans(len(rows), 8 * CHUNK_ROWS):
        job.support(plain)[band, columns] = values.take(rows[band], axis=0)
    if job.references:
        job.reference_rows(plain.view)[:, columns] = values[references]
    if not mapped:
        return {}
    graph, scale, units = job.graph(), plain.unit(columns), {}
    sums = np.einsum("ij->i", values, dtype=np.float32, casting="unsafe")[:, None] * scale
    for term in mapped:
        sums = graph.propagate(sums)
        units[term.name] = max(float(sums[rows].max()), 1e-20) / TOTAL
    for term, band, found in _powers(job, graph, mapped, values, scale, columns):
        job.support(term)[band, columns] = rounded(found, 1 / units[term.name])
    return units


def _gather_map(job: SvmTraining, columns: slice) -> None:
    values = job.landmark_map()[:, columns]
    for term, band, found in _powers(job, job.graph(), job.map_terms, values, 1, columns):
        job.support(term)[band, columns] = found


def _powers(
    job: SvmTraining, graph: LinkGraph, terms: Sequence[Any], values: np.ndarray, scale: float, columns: slice
) -> Iterator[tuple[Any, slice, np.ndarray]]:
    """Bands of the folds' rows of `P M`, `P^2 M` and so on, for `M = scale values`.

    What each hub collects is stored. Any row of a power follows from that, so no power is held whole.
    """
    collected: list[np.ndarray] = []

    def powers_of(rows: slice | np.ndarray) -> Iterator[np.ndarray]:
        found, incidence = np.multiply(values[rows], scale, dtype=np.float32), graph.incidence[rows]
        yield found
        for each in collected:
            spread(incidence, each, graph.self_links[rows], found)
            yield found

    for term in terms:
        highest = (deque(powers_of(band), maxlen=1)[0] for band in spans(len(values), CHUNK_ROWS))
        collected.append(graph.collect(highest))
        job.links(term)[:, columns] = collected[-1]
    rows = load(job.scratch / "members" / "rows")
    for band in spans(len(rows), CHUNK_ROWS):
        for term, found in zip(terms, islice(powers_of(rows[band]), 1, None), strict=True):
            yield term, band, found
