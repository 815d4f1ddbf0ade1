"""The default recipe's keyword models, and the completed labels that they give each fold's SVMs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import spans
from cdk_dask.learning.completion import completed
from cdk_dask.learning.folds import draw_groups
from cdk_dask.learning.keyword_model import fit_keywords, keyword_rarity
from cdk_dask.model.keyword_evidence import KeywordModels
from cdk_dask.store import Array, load, load_sparse, save, save_sparse
from cdk_dask.training.labelling import Labelling
from cdk_dask.training.steps import Step, on_client
from cdk_dask.training.svm_training import SvmTraining

INNER_FOLDS = 10  # a single fold leaves no image out, so the keyword models draw their own


def save_keywords(labelling: Labelling) -> Step:
    def write(job: SvmTraining) -> None:
        words, tags = labelling.keywords, labelling.source.tags
        save(job.data / "rarity", keyword_rarity(words.incidence))
        save_sparse(job.data / "naming", labelling.matcher.match_tags(words.vocabulary, tags.vocabulary))

    return on_client("keywords", write)


def keyword_models(complete: bool) -> Step:
    """Labels that are `complete` already are left as they are."""
    return Step(partial(_run, complete), _costs)


def _costs(job: SvmTraining) -> Iterator[Cost]:
    parts = {
        "keywords": job.graph_bytes,
        "solver": 60 * job.folds * (job.keywords + min(job.images, 50_000)),
        "scores": 8 * (job.folds + _batch(job)) * job.images,
    }
    written = (2 * job.images + 4 * job.keywords + 4 * job.folds * job.layout.largest_fold) * job.concepts
    yield Cost("keyword models", -(-job.concepts // _batch(job)), parts, written)


def _run(complete: bool, cluster: Cluster, job: SvmTraining) -> SvmTraining:
    for array in (*_by_concept(job), targets(job)):
        array.declare()
    cluster.run("keyword models", _fit, list(spans(job.concepts, _batch(job))), job.work, job, complete)
    return replace(job, evidence=(*job.evidence, KeywordModels()))


def targets(job: SvmTraining) -> Array:
    """Concepts x folds x a fold's images, the pool first."""
    size = job.layout.largest_fold
    chunks = (min(job.concepts, _batch(job)), 1, size)
    return Array.planned(job.scratch / "targets", (job.concepts, job.folds, size), np.float32, chunks)


def _batch(job: SvmTraining) -> int:
    return int(np.clip(1_000_000 // job.images, 4, 32))


def _by_concept(job: SvmTraining) -> list[Array]:
    arrays = ("keyword_scores", job.keywords, np.float32), ("held_out/context", job.images, np.float16)
    width = min(job.concepts, _batch(job))
    return [
        Array.planned(job.data / name, (rows, job.concepts), dtype, (min(rows, 65_536), width))
        for name, rows, dtype in arrays
    ]


def _fit(job: SvmTraining, complete: bool, concepts: slice) -> None:
    incidence = load_sparse(job.scratch / "incidence").astype(np.float32)
    rarity, groups, members = load(job.data / "rarity"), load(job.scratch / "groups"), job.members()
    naming = load_sparse(job.data / "naming")[:, concepts].toarray().T
    labels = load_sparse(job.scratch / "labels")[:, concepts].toarray().T
    reviewed = load_sparse(job.scratch / "answered")[:, concepts].toarray().T != 0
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
            sure = reviewed[n, rows] | complete
            graded[n, fold, : len(rows)] = np.where(
                sure, labels[n, rows], completed(labels[n, rows], keyword)
            )
    targets(job)[concepts] = graded
    for array, columns in zip(_by_concept(job), (weights, held_out), strict=True):
        array[:, concepts] = np.column_stack(columns)
