"""Evidence from an image's other keywords: ridge regression on unit-length TF-IDF rows, for each concept.

The labels come from the tags, so the keywords that name the concept are hidden from its model. The scores
also complete the labels for histograms: an image whose keywords suggest a concept is partly a positive.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import spans
from cdk_dask.paper.svms.fold_layout import Members
from cdk_dask.paper.svms.state import SvmTraining
from cdk_dask.recipe.text import stored_text_scores
from cdk_dask.recipe.text_calibration import agreement
from cdk_dask.store import Array, load, load_sparse, save, save_sparse
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.evidence import Evidence, Observed
from cdk_dask.training.labelling import INNER_FOLDS, Labelling
from cdk_dask.training.steps import Step, Training, on_client

RIDGE = 10.0
MAX_STEPS = 20  # of conjugate gradients
TOLERANCE = 1e-2  # the share of the first residual at which they stop sooner
MAX_POSITIVES, MAX_NEGATIVES = 10_000, 40_000  # beyond these, the images of a class are sampled and weighted
SURE_TEXT = 4.5  # an image with such a text score more likely shows the concept than not
COMPLETION = 0.7  # the standard deviation of what completes the labels, as a share of their own


class KeywordModels(Evidence, frozen=True):
    """Gives the score "keywords"."""

    def scores(self, arrays: ArrayCache, observed: Observed) -> dict[str, np.ndarray]:
        weights, naming = arrays.get("keyword_scores"), arrays.sparse("naming")
        scores = keyword_scores(observed.keywords, arrays.get("rarity"), weights, naming).astype(np.float32)
        same = observed.same_keywords
        scores[same] = arrays.array("held_out/context").take(observed.training_rows[same], slice(None))
        return {"keywords": scores}

    def memory(self, arrays: ArrayCache, rows: int, concepts: int) -> int:
        return 4 * concepts * (arrays.array("keywords").shape[0] + 6 * rows)


def keyword_rarity(incidence: sparse.csr_array) -> np.ndarray:
    """Each keyword's inverse document frequency; 0 for a keyword used once, which links no images."""
    counts = np.bincount(incidence.indices, minlength=incidence.shape[1])
    tagged = np.count_nonzero(np.diff(incidence.indptr))
    return np.where(counts > 1, 1 + np.log((1 + tagged) / (1 + counts)), 0).astype(np.float32)


def keyword_scores(
    incidence: sparse.csr_array, rarity: np.ndarray, weights: np.ndarray, own: sparse.csr_array
) -> np.ndarray:
    """Images x concepts. `weights` and `own` (the keyword names the concept) are keywords x concepts."""
    used, columns = np.unique(incidence.indices, return_inverse=True)
    present = sparse.csr_array(
        (np.ones(len(columns)), columns, incidence.indptr), shape=(incidence.shape[0], len(used))
    )
    squares = rarity[used].astype(float) ** 2
    lengths = (present @ squares)[:, None] - (present.multiply(squares) @ own[used]).toarray()
    # A keyword that counts has a rarity of at least 1, so a smaller length means that none is left.
    return (present @ weights[used]) / np.sqrt(np.maximum(lengths, 1))


def fit_keywords(
    incidence: sparse.csr_array, rarity: np.ndarray, own: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One concept's weights for `keyword_scores`, and every image's score from every fold.

    `own` marks the keywords that name the concept. Fold f learns from the images outside group f; a single
    group makes one fold of all the images. The weights are the folds' mean.
    """
    rarity = np.where(own, 0, rarity).astype(np.float32)
    lengths = np.sqrt(incidence @ rarity**2)
    rows, importance = _sample(labels, lengths > 0)
    folds = int(groups.max(initial=0)) + 1
    if labels[rows].all() or not labels[rows].any():
        return np.zeros(len(rarity), np.float32), np.zeros((len(labels), folds), np.float32)

    chosen = incidence[rows]
    values = rarity[chosen.indices] / np.repeat(lengths[rows], np.diff(chosen.indptr))
    features = sparse.csr_array((values, chosen.indices, chosen.indptr), shape=chosen.shape)
    seen = (groups[rows, None] != np.arange(folds)) | (folds == 1)
    weights = rarity[:, None] * _ridge(features, labels[rows], seen * importance.astype(np.float32)[:, None])
    return weights.mean(axis=1), (incidence @ weights) / np.maximum(lengths, 1)[:, None]


def _sample(labels: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to learn from, and how many images each stands for."""
    generator = np.random.default_rng(0)
    rows, importance = [], []
    for members, limit in ((labels & usable, MAX_POSITIVES), (~labels & usable, MAX_NEGATIVES)):
        found = np.flatnonzero(members)
        kept = np.sort(generator.choice(found, limit, replace=False)) if len(found) > limit else found
        rows.append(kept)
        importance.append(np.full(len(kept), len(found) / max(len(kept), 1)))
    return np.concatenate(rows), np.concatenate(importance)


def _ridge(features: sparse.csr_array, labels: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Solve `(X' S X + RIDGE I) w = X' S (y - mean y)` for each column S of `importance`.

    Conjugate gradients on all the folds at once, so that a step reads the sparse matrix only twice.
    """
    targets = labels.astype(np.float32)
    means = targets @ importance / np.maximum(importance.sum(axis=0), 1)
    transposed = features.T
    residual = transposed @ (importance * (targets[:, None] - means))
    diagonal = transposed.power(2) @ importance + RIDGE
    weights = np.zeros_like(residual)
    direction = residual / diagonal
    error = _dots(residual, direction)
    goal = TOLERANCE**2 * error
    for _ in range(MAX_STEPS):
        if (error <= goal).all():
            break
        image = transposed @ (importance * (features @ direction)) + RIDGE * direction
        step = error / _dots(direction, image)
        weights += step * direction
        residual -= step * image
        scaled = residual / diagonal
        previous, error = error, _dots(residual, scaled)
        direction = scaled + error / previous * direction
    return weights


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Column by column; never 0, since a fold without positives has nothing to solve."""
    return np.maximum(np.einsum("kf,kf->f", left, right), 1e-20)


def completed(labels: np.ndarray, keyword: np.ndarray) -> np.ndarray:
    """One concept's graded labels, from the 0/1 labels and keyword scores of a fold's images."""
    deviation = keyword.std()
    if deviation < 1e-6:
        return labels.astype(np.float32)
    return labels + COMPLETION * labels.std() / deviation * (keyword - keyword.mean())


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
