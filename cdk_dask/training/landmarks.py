"""The reference images, and the landmark map `F` of every image, in time linear in the collection."""

from __future__ import annotations

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.collection.collection import reader
from cdk_dask.collection.views import CHUNK_COLUMNS, CHUNK_ROWS, KERNEL_COLUMNS, add_visual_kernel, spans
from cdk_dask.kernels.intersection import mirror
from cdk_dask.kernels.nystrom import landmark_basis, landmark_map
from cdk_dask.model.channels import MAP
from cdk_dask.store import Array, load, save
from cdk_dask.training.job import Job

_BAND = 1024  # few enough rows that reading the landmarks does not read every reference


def reference_slabs(job: Job) -> list[tuple[int, slice]]:
    return [(n, columns) for n, view in enumerate(job.views) for columns in spans(view.width, KERNEL_COLUMNS)]


def gather_references(cluster: Cluster, job: Job) -> None:
    for array in _references(job):
        array.declare()
    cluster.run("references", _gather, reference_slabs(job), job.work, job)


def map_images(cluster: Cluster, job: Job) -> None:
    cluster.run("landmark basis", _write_basis, [job], job.work)
    cluster.run("landmark map", _map_rows, list(spans(job.images, CHUNK_ROWS)), job.work, job)


def _references(job: Job) -> list[Array]:
    return [
        Array.planned(
            job.data / "references" / f"view-{n}",
            (job.references, view.width),
            view.dtype,
            (min(job.references, _BAND), min(view.width, CHUNK_COLUMNS)),
        )
        for n, view in enumerate(job.views)
    ]


def _gather(job: Job, slab: tuple[int, slice]) -> None:
    view, columns = slab
    _references(job)[view][:, columns] = job.arrays[view].take(load(job.scratch / "references"), columns)


def _write_basis(job: Job) -> None:
    gram = np.zeros((job.landmarks, job.landmarks), np.float32)
    add_visual_kernel(gram, job.views, reader(_references(job), slice(job.landmarks)), None)
    save(job.scratch / "basis", landmark_basis(mirror(gram)))


def _map_rows(job: Job, rows: slice) -> None:
    kernel = np.zeros((rows.stop - rows.start, job.landmarks), np.float32)
    diagonal = np.zeros(len(kernel), np.float32)

    def read_and_sum(view: int, columns: slice) -> np.ndarray:
        values = job.arrays[view][rows, columns]
        diagonal[:] += values.sum(axis=1, dtype=np.float32) * (job.views[view].unit / len(job.views))
        return values

    add_visual_kernel(kernel, job.views, read_and_sum, reader(_references(job), slice(job.landmarks)))
    target = job.source(MAP)
    random = np.random.default_rng([job.settings.seed, 4, rows.start])
    signs = target.shape[1] - job.landmarks
    target[rows] = landmark_map(kernel, load(job.scratch / "basis"), diagonal, signs, random)
