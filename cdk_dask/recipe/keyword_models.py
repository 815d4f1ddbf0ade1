"""The default recipe's keyword models, and the completed labels that they give each fold's SVMs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import spans
from cdk_dask.paper.svms.fold_layout import Members
from cdk_dask.paper.svms.state import SvmTraining
from cdk_dask.recipe.completion import completed
from cdk_dask.recipe.keyword_evidence import KeywordModels
from cdk_dask.recipe.keyword_model import fit_keywords, keyword_rarity
from cdk_dask.recipe.text_calibration import agreement
from cdk_dask.recipe.text_steps import stored_text_scores
from cdk_dask.store import Array, load, load_sparse, save, save_sparse
from cdk_dask.training.labelling import INNER_FOLDS, Labelling
from cdk_dask.training.steps import Step, Training, on_client

SURE_TEXT = 4.5  # an image with such a text score more likely shows the concept than not


def save_keywords(labelling: Labelling) -> Step:
    def write(job: Training) -> None:
        words, tags = labelling.keywords, labelling.source.tags.flattened()
        save(job.data / "rarity", keyword_rarity(words.incidence))
        save_sparse(job.data / "naming", labelling.matcher.match_tags(words.vocabulary, tags.vocabulary))

    return on_client("keywords", write)


def keyword_models(complete: bool, with_text: bool) -> Step:
    """Labels that are `complete` already are left as they are.

    `with_text`, the images that the text score is sure of count as positives too. So a tag in another
    language, or a narrower term, comes to speak for the concept.
    """
    return Step(partial(_run, complete, with_text), _costs)


def _costs(job: Training) -> Iterator[Cost]:
    folds = max(job.folds, INNER_FOLDS)
    parts = {
        "keywords": job.graph_bytes,
        "solver": 60 * folds * (job.keywords + min(job.images, 50_000)),
        "scores": 8 * (folds + 2 * job.concept_batch) * job.images,
    }
    graded = job.folds * job.layout.largest_fold if isinstance(job, SvmTraining) else 0
    written = (2 * job.images + 4 * job.keywords + 4 * graded) * job.concepts
    yield Cost("keyword models", -(-job.concepts // job.concept_batch), parts, written)


def _run(complete: bool, with_text: bool, cluster: Cluster, job: Training) -> Training:
    for array in _by_concept(job):
        array.declare()
    if isinstance(job, SvmTraining):
        targets(job).declare()
    batches = list(spans(job.concepts, job.concept_batch))
    cluster.run("keyword models", _fit, batches, job.work, job, complete, with_text)
    return replace(job, evidence=(*job.evidence, KeywordModels()))


def targets(job: SvmTraining) -> Array:
    """Concepts x folds x a fold's images, the pool first."""
    size = job.layout.largest_fold
    chunks = (job.concept_batch, 1, size)
    return Array.planned(job.scratch / "targets", (job.concepts, job.folds, size), np.float32, chunks)


def _by_concept(job: Training) -> list[Array]:
    arrays = ("keyword_scores", job.keywords, np.float32), ("held_out/context", job.images, np.float16)
    return [
        Array.planned(job.data / name, (rows, job.concepts), dtype, (min(rows, 65_536), job.concept_batch))
        for name, rows, dtype in arrays
    ]


def _fit(job: Training, complete: bool, with_text: bool, concepts: slice) -> None:
    incidence = load_sparse(job.scratch / "incidence").astype(np.float32)
    rarity, naming = load(job.data / "rarity"), load_sparse(job.data / "naming")[:, concepts].toarray()
    positives = labels = load_sparse(job.scratch / "labels")[:, concepts].toarray()
    if with_text:
        text = stored_text_scores(job)[:, concepts]
        positives = labels | ((text > SURE_TEXT) & (agreement(text, labels) > 0.5))
    settled = (load_sparse(job.scratch / "answered")[:, concepts].toarray() != 0) | complete
    members = job.members() if isinstance(job, SvmTraining) else None
    groups = load(job.scratch / ("groups" if members and job.folds > 1 else "inner_groups"))
    weights, held_out, graded = [], [], []
    for n in range(labels.shape[1]):
        mean, scores = fit_keywords(incidence, rarity, naming[:, n], positives[:, n], groups)
        weights.append(mean)
        held_out.append(scores[np.arange(job.images), groups])
        if members:
            graded.append(_graded(job, members, concepts.start + n, labels[:, n], settled[:, n], scores))
    if isinstance(job, SvmTraining):
        targets(job)[concepts] = np.array(graded)
    for array, columns in zip(_by_concept(job), (weights, held_out), strict=True):
        array[:, concepts] = np.column_stack(columns)


def _graded(
    job: Any, members: Members, concept: int, labels: np.ndarray, settled: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Each fold completes its labels with its own keyword model, which never saw the fold's group."""
    graded = np.zeros((job.folds, job.layout.largest_fold), np.float32)
    for fold, pool in enumerate(members.pools):
        rows = members.rows[np.concatenate([pool, members.extras[concept][fold]])]
        keyword = scores[rows, fold] if job.folds > 1 else scores[rows].mean(axis=1)
        graded[fold, : len(rows)] = np.where(settled[rows], labels[rows], completed(labels[rows], keyword))
    return graded
