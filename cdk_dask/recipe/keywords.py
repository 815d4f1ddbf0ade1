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
from cdk_dask.recipe.text_calibration import Witnesses
from cdk_dask.store import Array, load, load_sparse, save, save_sparse
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.evidence import Evidence, Observed
from cdk_dask.training.labelling import INNER_FOLDS, Labelling
from cdk_dask.training.steps import BATCH_CELLS, Step, Training, on_client

RIDGE = 10.0
MAX_STEPS = 20  # of conjugate gradients
TOLERANCE = 1e-2  # the share of the first residual at which they stop sooner
MAX_POSITIVES = 10_000  # beyond this, they are sampled and weighted
NEGATIVES_EACH, NEGATIVES = 40, (10_000, 40_000)  # as are negatives beyond so many a positive, in this range
SURE_TEXT = 4.5  # an image with such a text score more likely shows the concept than not
COMPLETION = 0.7  # the standard deviation of what completes the labels, as a share of their own


class KeywordModels(Evidence, frozen=True):
    """Gives the score "keywords"."""

    def scores(self, arrays: ArrayCache, observed: Observed) -> dict[str, np.ndarray]:
        stored, same = arrays.array("keyword_scores"), observed.same_keywords
        scores = np.zeros((len(same), stored.shape[1]), np.float32)
        scores[same] = arrays.array("held_out/context").take(observed.training_rows[same], slice(None))
        if len(new := np.flatnonzero(~same & observed.has_keywords)):
            keywords, rarity, naming = observed.keywords[new], arrays.get("rarity"), arrays.sparse("naming")
            for batch in spans(stored.shape[1], _concepts_at_once(stored)):
                weights = arrays.get("keyword_scores", slice(None), batch)
                scores[new, batch] = keyword_scores(keywords, rarity, weights, naming[:, batch])
        return {"keywords": scores}

    def memory(self, arrays: ArrayCache, rows: int, concepts: int) -> int:
        stored = arrays.array("keyword_scores")
        return 6 * rows * concepts + min(concepts, _concepts_at_once(stored)) * (
            8 * stored.shape[0] + 24 * rows
        )


def _concepts_at_once(weights: Array) -> int:
    """Whole chunks of the keywords x concepts `weights`, which may be too many to hold."""
    return weights.chunks[1] * max(BATCH_CELLS // 4 // max(weights.shape[0] * weights.chunks[1], 1), 1)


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


class KeywordLearner:
    """Fold f learns from the images outside group f. A single group makes one fold of all the images."""

    def __init__(self, incidence: sparse.csr_array, rarity: np.ndarray, groups: np.ndarray) -> None:
        self._incidence, self._rarity, self._groups = incidence, rarity, groups
        self._folds, self._by_keyword = int(groups.max(initial=0)) + 1, sparse.csc_array(incidence)
        self._squares = incidence @ rarity.astype(float) ** 2
        self._order = np.random.default_rng(0).permutation(len(groups))
        # Each keyword has a column for each fold, and an image uses those of its own.
        columns = self._folds * incidence.indices + np.repeat(groups % self._folds, np.diff(incidence.indptr))
        shape = (len(groups), self._folds * len(rarity))
        self._by_fold = sparse.csr_array((incidence.data, columns, incidence.indptr), shape=shape)

    def fit(self, own: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One concept's keywords x folds weights, and what each image's sum of them is divided by.

        `own` marks the keywords that name the concept.
        """
        squares = (
            self._squares - self._by_keyword[:, np.flatnonzero(own)] @ self._rarity[own].astype(float) ** 2
        )
        # A keyword that counts has a rarity of at least 1, so a smaller length means that none is left.
        lengths, rarity = np.sqrt(np.maximum(squares, 1), dtype=np.float32), np.where(own, 0, self._rarity)
        rows, importance = self._sample(labels, squares > 0.5)
        weights = np.zeros((len(rarity), self._folds), np.float32)
        if labels[rows].any() and not labels[rows].all():
            chosen = self._incidence[rows]
            used = np.bincount(chosen.indices, minlength=len(rarity)) > 0
            values = rarity[chosen.indices] / np.repeat(lengths[rows], np.diff(chosen.indptr))
            parts = values, (np.cumsum(used, dtype=np.int32) - 1)[chosen.indices], chosen.indptr
            seen = (self._groups[rows, None] != np.arange(self._folds)) | (self._folds == 1)
            features = sparse.csr_array(parts, shape=(len(rows), used.sum()))
            weights[used] = rarity[used, None] * _ridge(features, labels[rows], seen * importance[:, None])
        return weights, lengths

    def held_out(self, weights: np.ndarray) -> np.ndarray:
        """Each image's sum of the `weights` of the fold that never saw it."""
        return self._by_fold @ weights.ravel()

    def _sample(self, labels: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows to learn from, and how many images each stands for."""
        positives, negatives = (self._order[(side & usable)[self._order]] for side in (labels, ~labels))
        limits = MAX_POSITIVES, int(np.clip(NEGATIVES_EACH * len(positives), *NEGATIVES))
        kept = [np.sort(found[:limit]) for found, limit in zip((positives, negatives), limits, strict=True)]
        sizes = np.array(list(map(len, kept)))
        return np.concatenate(kept), np.repeat(
            np.float32([len(positives), len(negatives)] / sizes.clip(1)), sizes
        )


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
        "keywords": 2 * job.graph_bytes,
        "solver": 60 * folds * (job.keywords + min(job.images, 50_000)),
        "scores": 8 * (folds + job.concept_batch) * job.images + 6 * job.concept_batch * job.keywords,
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
        Array.planned(
            job.data / name,
            (rows, job.concepts),
            dtype,
            (min(rows, 2**18 // job.concept_batch), job.concept_batch),
        )
        for name, rows, dtype in arrays
    ]


def _fit(job: Training, complete: bool, with_text: bool, concepts: slice) -> None:
    incidence, rarity = load_sparse(job.scratch / "incidence").astype(np.float32), load(job.data / "rarity")
    naming, labels, answered = (
        load_sparse(place)[:, concepts].astype(bool).toarray(order="F").T
        for place in (job.data / "naming", job.scratch / "labels", job.scratch / "answered")
    )
    members = job.members() if isinstance(job, SvmTraining) else None
    groups = load(job.scratch / ("groups" if members and job.folds > 1 else "inner_groups"))
    learner, positives = KeywordLearner(incidence, rarity, groups), labels.copy()
    if with_text:
        sources = load(job.scratch / "sources")
        for text, column in zip(stored_text_scores(job)[:, concepts].T, positives, strict=True):
            column |= (text > SURE_TEXT) & (Witnesses.of(text, column, sources).agreement() > 0.5)
    weights, held_out, graded = np.empty(naming.shape, np.float32), np.empty(labels.shape, np.float16), []
    for n, (own, column) in enumerate(zip(naming, positives, strict=True)):
        by_fold, lengths = learner.fit(own, column)
        weights[n], held_out[n] = by_fold.mean(axis=1), learner.held_out(by_fold) / lengths
        if members:
            scores = incidence @ by_fold / lengths[:, None]
            graded.append(
                _graded(job, members, concepts.start + n, labels[n], answered[n] | complete, scores)
            )
    if isinstance(job, SvmTraining):
        targets(job)[concepts] = np.array(graded)
    for array, columns in zip(_by_concept(job), (weights, held_out), strict=True):
        array[:, concepts] = columns.T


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
