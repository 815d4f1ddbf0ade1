"""How runs 3 to 6 use the tag graph: its keywords, the kernel's context terms, and the reference images."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import CHUNK_COLUMNS, KERNEL_COLUMNS, spans
from cdk_dask.kernels.context import linking_keywords
from cdk_dask.model.kernel_terms import ViewTerm
from cdk_dask.settings import Settings
from cdk_dask.store import Array, load, save, save_sparse
from cdk_dask.training.labelling import Labelling
from cdk_dask.training.steps import Step
from cdk_dask.training.svm_training import MapTerm, SvmTraining

log = logging.getLogger("cdk_dask")
_LINK_BYTES = 10**9  # what the keywords x bins tables of runs 5 and 6 may take by default
_REFERENCES = 5000
_BAND = 1024  # few enough rows that reading the landmarks does not read every reference


def linking(labelling: Labelling, settings: Settings) -> np.ndarray:
    """The keywords that make the tag graph."""
    most, words = settings.max_keywords, labelling.keywords
    if most is None and settings.run in (5, 6):
        bins = sum(view.width for view in labelling.source.views)
        most = max(1000, _LINK_BYTES // (4 * bins * settings.iterations))
    if most is not None and most < len(words.vocabulary):
        message = "The context uses the %s commonest of %s keywords; --max-keywords sets how many"
        log.info(message, f"{most:,}", f"{len(words.vocabulary):,}")
    return linking_keywords(words.incidence, most)


def with_map(job: SvmTraining, labelling: Labelling) -> SvmTraining:
    """The context-dependent kernel of runs 3 and 4."""
    job, settings = _with_references(job, labelling), job.settings
    landmarks = min(settings.landmarks, job.linked)
    # If the landmarks are not all the images, random columns restore the kernel's diagonal.
    width = landmarks + (max(8, landmarks // 8) if landmarks < job.linked else 0)
    terms = [MapTerm(power, width, settings.gamma**power) for power in range(1, settings.iterations + 1)]
    return replace(job, map_terms=terms, landmarks=landmarks)


def with_mapped_views(job: SvmTraining, labelling: Labelling) -> SvmTraining:
    """The kernel of runs 5 and 6."""
    terms = [
        ViewTerm(number, power, view.width, job.settings.gamma ** (power / 2) / len(job.views))
        for number, view in enumerate(job.views)
        for power in range(1, job.settings.iterations + 1)
    ]
    return replace(_with_references(job, labelling), view_terms=[*job.view_terms, *terms])


def references(labelling: Labelling) -> Step:
    """Copies a random sample of the linked images into the model."""
    return Step(partial(_gather_references, labelling), _costs)


def reference_arrays(job: SvmTraining) -> list[Array]:
    folder, rows = job.data / "references", job.references
    return [
        Array.planned(
            folder / f"view-{n}", (rows, v.width), v.dtype, (min(rows, _BAND), min(v.width, CHUNK_COLUMNS))
        )
        for n, v in enumerate(job.views)
    ]


def _with_references(job: SvmTraining, labelling: Labelling) -> SvmTraining:
    linked = int(labelling.keywords.tagged.sum())
    return replace(job, linked=linked, references=min(max(job.settings.landmarks, _REFERENCES), linked))


def _slabs(job: SvmTraining) -> list[tuple[int, slice]]:
    return [(n, columns) for n, view in enumerate(job.views) for columns in spans(view.width, KERNEL_COLUMNS)]


def _costs(job: SvmTraining) -> Iterator[Cost]:
    written = job.references * sum(view.width * view.dtype.itemsize for view in job.views)
    yield Cost("references", len(_slabs(job)), {"rows": 4 * job.references * KERNEL_COLUMNS}, written)


def _gather_references(labelling: Labelling, cluster: Cluster, job: SvmTraining) -> SvmTraining:
    words, random = labelling.keywords, np.random.default_rng([job.settings.seed, 3])
    rows = random.permutation(np.flatnonzero(words.tagged))[: job.references]
    save(job.scratch / "references", rows)
    save_sparse(job.data / "references" / "keywords", words.incidence[rows])
    for array in reference_arrays(job):
        array.declare()
    cluster.run("references", _gather, _slabs(job), job.work, job)
    return job


def _gather(job: SvmTraining, slab: tuple[int, slice]) -> None:
    view, columns = slab
    reference_arrays(job)[view][:, columns] = job.arrays[view].histograms(
        load(job.scratch / "references"), columns
    )
