"""The default recipe's keyword models, and the completed labels that they give each fold's machines."""

from __future__ import annotations

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.collection.views import spans
from cdk_dask.learning.completion import completed
from cdk_dask.learning.folds import draw_groups
from cdk_dask.learning.keyword_model import fit_keywords
from cdk_dask.store import Array, load, load_sparse
from cdk_dask.training.job import Job

INNER_FOLDS = 10  # a single fold leaves no image out, so the keyword models draw their own


def keyword_batches(job: Job) -> list[slice]:
    return list(spans(job.concepts, _batch(job)))


def fit_keyword_models(cluster: Cluster, job: Job, complete: bool) -> None:
    for array in (*_by_concept(job), targets(job)):
        array.declare()
    cluster.run("keyword models", _fit, keyword_batches(job), job.work, job, complete)


def targets(job: Job) -> Array:
    """Concepts x folds x a fold's images, the pool first."""
    size = job.layout.largest_pool + job.layout.most_extras
    chunks = (min(job.concepts, _batch(job)), 1, size)
    return Array.planned(job.scratch / "targets", (job.concepts, job.folds, size), np.float32, chunks)


def _batch(job: Job) -> int:
    return int(np.clip(1_000_000 // job.images, 4, 32))


def _by_concept(job: Job) -> list[Array]:
    arrays = ("keyword_scores", job.keywords, np.float32), ("held_out/context", job.images, np.float16)
    width = min(job.concepts, _batch(job))
    return [
        Array.planned(job.data / name, (rows, job.concepts), dtype, (min(rows, 65_536), width))
        for name, rows, dtype in arrays
    ]


def _fit(job: Job, complete: bool, concepts: slice) -> None:
    incidence = load_sparse(job.scratch / "incidence").astype(np.float32)
    rarity, groups, members = load(job.data / "rarity"), load(job.scratch / "groups"), job.members()
    naming = load_sparse(job.data / "naming")[:, concepts].toarray().T
    labels = load_sparse(job.scratch / "labels")[:, concepts].toarray().T
    reviewed = load_sparse(job.data / "held_out" / "corrected")[:, concepts].toarray().T != 0
    inner = groups if job.folds > 1 else draw_groups(groups >= 0, INNER_FOLDS, job.settings.seed)
    weights, held_out = [], []
    graded = np.zeros((len(labels), *targets(job).shape[1:]), np.float32)
    for n, extras in enumerate(members.extras[concepts]):
        mean, scores = fit_keywords(incidence, rarity, naming[n], labels[n], inner)
        weights.append(mean)
        held_out.append(scores[np.arange(job.images), inner])
        for fold, pool in enumerate(members.pools):
            # A fold completes its labels with its own keyword model, which never saw the fold's group.
            rows = members.rows[np.concatenate([pool, extras[fold]])]
            keyword = scores[rows, fold] if job.folds > 1 else scores[rows].mean(axis=1)
            sure = reviewed[n, rows] | (not complete)
            graded[n, fold, : len(rows)] = np.where(
                sure, labels[n, rows], completed(labels[n, rows], keyword)
            )
    targets(job)[concepts] = graded
    for array, columns in zip(_by_concept(job), (weights, held_out), strict=True):
        array[:, concepts] = np.column_stack(columns)
