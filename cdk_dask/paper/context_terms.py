"""The kernel's context terms in runs 3 to 6, and the reference images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import CHUNK_COLUMNS, KERNEL_COLUMNS, spans
from cdk_dask.paper.linking import Linking
from cdk_dask.paper.svms.kernel_terms import ViewTerm
from cdk_dask.paper.svms.state import Context, MapTerm, SvmTraining
from cdk_dask.store import Array, load, save, save_sparse
from cdk_dask.training.steps import Step

_REFERENCES = 5000
_BAND = 1024  # few enough rows that reading the landmarks does not read every reference


def with_context(job: SvmTraining, linking: Linking, contexts: Sequence[Context]) -> SvmTraining:
    """The terms and the mix of heads stand at gamma 1, until `weigh_context` has weighed them."""
    settings, linked = job.settings, len(linking.linked)
    powers = range(1, settings.iterations + 1)
    job = replace(
        job,
        keywords=linking.receiving.shape[1],
        keyword_uses=linking.receiving.nnz,
        graphs=tuple(graph.kind for graph in linking.graphs),
        contexts=contexts,
        mix=np.tri(1 + len(contexts), 2 if len(contexts) == 1 else 1 + len(powers)).tolist(),
        linked=linked,
        references=min(max(settings.landmarks, _REFERENCES), linked),
    )
    if settings.run in (5, 6):
        mapped = [ViewTerm(t.view, power, t.width, t.weight) for t in job.view_terms for power in powers]
        return replace(job, view_terms=[*job.view_terms, *mapped])
    landmarks = min(settings.landmarks, linked)
    # If the landmarks are not all the images, random columns restore the kernel's diagonal.
    width = landmarks + (max(8, landmarks // 8) if landmarks < linked else 0)
    return replace(job, map_terms=[MapTerm(power, width, 1.0) for power in powers], landmarks=landmarks)


def references(linking: Linking) -> Step:
    """Copies a random sample of the linked images into the model."""
    return Step(partial(_gather_references, linking), _costs)


def reference_arrays(job: SvmTraining) -> list[Array]:
    folder, rows = job.data / "references", job.references
    return [
        Array.planned(
            folder / f"view-{n}", (rows, v.width), v.dtype, (min(rows, _BAND), min(v.width, CHUNK_COLUMNS))
        )
        for n, v in enumerate(job.views)
    ]


def _slabs(job: SvmTraining) -> list[tuple[int, slice]]:
    return [(n, columns) for n, view in enumerate(job.views) for columns in spans(view.width, KERNEL_COLUMNS)]


def _costs(job: SvmTraining) -> Iterator[Cost]:
    written = job.references * sum(view.width * view.dtype.itemsize for view in job.views)
    yield Cost("references", len(_slabs(job)), {"rows": 4 * job.references * KERNEL_COLUMNS}, written)


def _gather_references(linking: Linking, cluster: Cluster, job: SvmTraining) -> SvmTraining:
    rows = np.random.default_rng([job.settings.seed, 3]).permutation(linking.linked)[: job.references]
    save(job.scratch / "references", rows)
    save_sparse(job.data / "references" / "keywords", linking.receiving[rows])
    for array in reference_arrays(job):
        array.declare()
    cluster.run("references", _gather, _slabs(job), job.work, job)
    return job


def _gather(job: SvmTraining, slab: tuple[int, slice]) -> None:
    view, columns = slab
    reference_arrays(job)[view][:, columns] = job.arrays[view].histograms(
        load(job.scratch / "references"), columns
    )
