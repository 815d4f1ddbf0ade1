"""The default recipe's own stages: keyword models, view weights, and calibration with cut-offs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.kernels.intersection import mirror
from cdk_dask.learning.calibration import fit_calibration
from cdk_dask.learning.cutoffs import fit_cutoffs
from cdk_dask.learning.keyword_model import fit_keywords
from cdk_dask.learning.view_weights import MAX_IMAGES, view_weights
from cdk_dask.stages.scoring.channels import visual_channels
from cdk_dask.stages.training.job import Job
from cdk_dask.stages.views import spans
from cdk_dask.store import Array, load, load_sparse

CALIBRATION_IMAGES = 300_000


def keyword_batches(job: Job) -> list[slice]:
    return list(spans(job.concepts, _batch(job)))


def fit_keyword_models(cluster: Cluster, job: Job) -> None:
    for array in _keyword_arrays(job):
        array.declare()
    cluster.run("keyword models", _fit_keywords, keyword_batches(job), job.work, job)


def weigh_views(cluster: Cluster, job: Job, weights: list[float] | None) -> Job:
    """Concepts that join a model keep its `weights`."""
    if weights is None:
        [weights] = cluster.run("view weights", _weigh_views, [job], job.work)
    return replace(job, channels=visual_channels(job.views, weights))


def calibrate(cluster: Cluster, job: Job, shared: dict[str, Any]) -> dict[str, Any]:
    """`shared` is what the model's first concepts had in common, or empty."""
    return cluster.run("calibration", _calibrate, [shared], job.work, job)[0]


def _batch(job: Job) -> int:
    return int(np.clip(1_000_000 // job.images, 4, 32))


def _keyword_arrays(job: Job) -> tuple[Array, Array]:
    def by_concept(name: str, rows: int, dtype: type) -> Array:
        chunks = (min(rows, 65_536), min(job.concepts, _batch(job)))
        return Array.planned(job.data / name, (rows, job.concepts), dtype, chunks)

    return by_concept("keyword_scores", job.keywords, np.float32), by_concept(
        "held_out/context", job.images, np.float16
    )


def _fit_keywords(job: Job, concepts: slice) -> None:
    incidence = load_sparse(job.scratch / "incidence").astype(np.float32)
    rarity, groups = load(job.data / "rarity"), load(job.scratch / "groups")
    naming = load_sparse(job.data / "naming")[:, concepts].toarray().T
    labels = load_sparse(job.scratch / "labels")[:, concepts].toarray().T
    fitted = [
        fit_keywords(incidence, rarity, own, row, groups) for own, row in zip(naming, labels, strict=True)
    ]
    for array, columns in zip(_keyword_arrays(job), zip(*fitted, strict=True), strict=True):
        array[:, concepts] = np.column_stack(columns)


def _weigh_views(job: Job) -> list[float]:
    members = job.members()
    pool = members.pools[0]
    pool = pool[np.unique(np.linspace(0, len(pool) - 1, min(len(pool), MAX_IMAGES)).astype(int))]
    grams = []
    for channel in visual_channels(job.views, [1.0] * len(job.views)):
        gram = np.zeros((len(pool), len(pool)), np.float32)
        for columns in spans(channel.width, channel.step):
            rows = job.support(channel).take(pool, columns)
            channel.against(rows, columns, lower=True)(gram, rows)
        grams.append(mirror(gram))
    return view_weights(grams, load_sparse(job.scratch / "labels")[members.rows[pool]].toarray()).tolist()


def _calibrate(job: Job, shared: dict[str, Any]) -> dict[str, Any]:
    rows = np.flatnonzero(load(job.scratch / "groups") >= 0)
    rows = np.sort(np.random.default_rng(job.settings.seed).permutation(rows)[:CALIBRATION_IMAGES])
    visual, keyword = (
        Array.open(job.data / "held_out" / head).take(rows, slice(None)).astype(np.float32)
        for head in ("visual", "context")
    )
    evidence = (
        visual,
        keyword,
        load_sparse(job.scratch / "labels")[rows].toarray(),
        load(job.scratch / "counts")[rows],
    )
    priors = {name: np.array(values) for name, values in shared.items()}
    calibration = fit_calibration(*evidence, priors.get("calibration"))
    cutoffs, common = fit_cutoffs(calibration, *evidence, priors.get("cutoffs"))
    return {
        "calibration": calibration.table.tolist(),
        "cutoffs": cutoffs.tolist(),
        "shared": {"calibration": calibration.shared.tolist(), "cutoffs": common.tolist()},
    }
