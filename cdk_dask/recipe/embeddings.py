"""Evidence from embeddings: kernel ridge regression on the tags, through landmarks (Nystrom's method).

With `F = (k(images, landmarks) - mean) B`, where `B B'` inverts the landmarks' own kernel, the weights solve
`(F' F + ridge I) w = F' y`. Both sides are sums over images, so one pass serves every concept and fold. Where
every image is a landmark, this is exact kernel ridge regression on the centred kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import View, spans
from cdk_dask.paper.nystrom import landmark_basis
from cdk_dask.store import load, load_sparse, save
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.evidence import Evidence, Observed
from cdk_dask.training.labelling import INNER_FOLDS
from cdk_dask.training.steps import Training, step

SCALE = 1.25  # the kernel is `exp(SCALE (cosine - 1))`, once the collection's mean is taken away
LANDMARKS = 2048  # the most images that stand for all the others
BAND = 2048  # the images whose kernel is held at a time
RIDGE_IMAGES = 1000  # the most that choose the ridge
LEAST_RIDGE = 1.0  # the ridge for labels with no noise
NOISE_FACTOR = 8.0  # times the square of the likeliest noise variance, it adds to the ridge
_NOISES = 2.0 ** np.arange(-4, 1.25, 0.25)  # the variances that are tried


class EmbeddingRidge(Evidence, frozen=True):
    """Gives the score "embedding": kernel ridge regression on the signed views, averaged over folds."""

    def scores(self, arrays: ArrayCache, observed: Observed) -> dict[str, np.ndarray]:
        rows, trained_on = observed.training_rows, observed.training_rows >= 0
        scores = np.empty((len(trained_on), len(observed.concepts)), np.float32)
        scores[trained_on] = arrays.array("held_out/embedding").take(rows[trained_on], slice(None))
        if len(new := np.flatnonzero(~trained_on)):
            vectors = embeddings(observed.views, observed.images.vectors)
            mapping, coefficients = LandmarkMap.stored(arrays), arrays.get("ridge/coefficients")
            for band in spans(len(new), BAND):
                scores[new[band]] = mapping.kernel(vectors[new[band]]) @ coefficients
        return {"embedding": scores}

    def memory(self, arrays: ArrayCache, rows: int, concepts: int) -> int:
        landmarks, columns = arrays.array("ridge/landmarks").shape
        return kernel_memory(min(rows, BAND), landmarks, columns) + 8 * rows * (columns + concepts)


def embeddings(views: Sequence[View], vectors: Callable[[int], np.ndarray]) -> np.ndarray:
    """The signed `views` side by side, as unit rows. `vectors` gives a view's own, by its number."""
    parts = [vectors(number) for number, view in enumerate(views) if view.signed]
    return parts[0] if len(parts) == 1 else np.hstack(parts) / len(parts) ** 0.5


def kernel_memory(rows: int, landmarks: int, columns: int) -> int:
    """The bytes for the kernel between this many `rows` and `landmarks`, of so many `columns`."""
    return 4 * rows * landmarks + 16 * (rows + landmarks) * columns


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """These `rows`, each scaled to length 1. An empty one stays empty."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-6)


class LandmarkMap(NamedTuple):
    """`landmarks` are unit vectors, `centre` is their mean, and `means` are those of their own kernel."""

    landmarks: np.ndarray
    centre: np.ndarray
    means: np.ndarray

    @classmethod
    def on(cls, landmarks: np.ndarray) -> tuple[LandmarkMap, np.ndarray]:
        """The map on these `landmarks`, and their own kernel."""
        centre = landmarks.mean(axis=0)
        gram = cls(landmarks, centre, np.zeros(1, np.float32)).kernel(landmarks)
        return cls(landmarks, centre, gram.mean(axis=0)), gram

    @classmethod
    def stored(cls, arrays: ArrayCache) -> LandmarkMap:
        return cls(*(arrays.get(f"ridge/{name}") for name in cls._fields))

    def kernel(self, vectors: np.ndarray) -> np.ndarray:
        """Images x landmarks, from the images' unit `vectors`. A score is this times its coefficients."""
        kernel = unit_rows(vectors - self.centre) @ (SCALE * unit_rows(self.landmarks - self.centre)).T
        kernel -= SCALE
        np.exp(kernel, out=kernel)
        kernel -= self.means
        return kernel


def choose_ridge(gram: np.ndarray, labels: np.ndarray) -> float:
    """From the `gram` matrix and `labels` of a random sample, read as draws from a Gaussian process."""
    gram, labels = gram[:RIDGE_IMAGES, :RIDGE_IMAGES], labels[:RIDGE_IMAGES]
    targets = (labels - labels.mean(axis=0))[:, labels.std(axis=0) > 0]
    values, vectors = np.linalg.eigh(gram - gram.mean(axis=0) - gram.mean(axis=1)[:, None] + gram.mean())
    variances = values.clip(0) + _NOISES[:, None]
    misfit = len(gram) * np.log((1 / variances) @ (vectors.T @ targets) ** 2).sum(axis=1)
    noise = _NOISES[np.argmin(misfit + targets.shape[1] * np.log(variances).sum(axis=1))]
    return float(LEAST_RIDGE + NOISE_FACTOR * noise**2)


def solve_ridge(square: np.ndarray, moments: np.ndarray, basis: np.ndarray, ridge: float) -> np.ndarray:
    """Landmarks x concepts coefficients, from `square` (F' F), `moments` (F' y), `basis` (B), `ridge`."""
    system = square + np.diag(np.full(len(square), ridge))  # in float64, so that it stays positive
    factor, batches = linalg.cho_factor(system.T, overwrite_a=True), spans(moments.shape[1], BAND // 4)
    return np.hstack([basis @ np.float32(linalg.cho_solve(factor, moments[:, batch])) for batch in batches])


def _costs(job: Training) -> Iterator[Cost]:
    size, rows = min(job.images, LANDMARKS), min(job.images, job.sizes.rows)
    columns = sum(view.columns for view in job.views if view.signed)
    square, coefficients = 4 * size**2, 4 * size * job.concepts
    common = {"kernel": kernel_memory(min(job.images, BAND), size, columns), "labels": job.graph_bytes}
    yield Cost(
        "embedding landmarks",
        1,
        common | {"basis": 7 * square, "ridge": 32 * RIDGE_IMAGES * job.concepts},
        square + 4 * size * columns,
    )
    sums = INNER_FOLDS * (square + coefficients)
    yield Cost(
        "embedding sums",
        INNER_FOLDS,
        common | {"map": 4 * BAND * size, "sums": 4 * square + 3 * coefficients},
        sums,
    )
    yield Cost(
        "embedding ridge",
        1,
        {"solver": 9 * square, "coefficients": 6 * coefficients},
        (INNER_FOLDS + 1) * coefficients,
    )
    parts = common | {
        "coefficients": 2 * coefficients,
        "scores": (2 * rows + 4 * min(rows, BAND)) * job.concepts,
    }
    parts["vectors"] = 12 * min(rows, 4 * BAND) * columns
    tasks, written = -(-job.images // rows), 2 * job.images * job.concepts
    yield Cost("embedding scores", tasks, parts, written, shrinks_with="rows")


@step(_costs)
def embedding_ridge(cluster: Cluster, job: Training) -> Training:
    """Concepts that join a model keep its ridge."""
    [(ridge, folds)] = cluster.run("embedding landmarks", _choose_landmarks, [job], job.work)
    cluster.run("embedding sums", _sum, list(range(folds)), job.work, job)
    cluster.run("embedding ridge", _solve, [folds], job.work, job, ridge)
    job.held_out("embedding").declare()
    cluster.run("embedding scores", _score, list(spans(job.images, job.sizes.rows)), job.work, job)
    return replace(job, evidence=(*job.evidence, EmbeddingRidge()), shared=job.shared | {"ridge": [ridge]})


def _vectors(job: Training, rows: np.ndarray) -> np.ndarray:
    return embeddings(job.views, lambda view: job.arrays[view].vectors(rows))


def _choose_landmarks(job: Training) -> tuple[float, int]:
    """Returns the ridge and the number of folds."""
    groups = load(job.scratch / "inner_groups")
    rows = np.random.default_rng([job.settings.seed, 4]).permutation(np.flatnonzero(groups >= 0))
    rows = rows[:LANDMARKS]
    mapping, gram = LandmarkMap.on(_vectors(job, rows))
    for name, values in mapping._asdict().items():
        save(job.data / "ridge" / name, values)
    save(job.scratch / "ridge" / "basis", landmark_basis(gram))
    labels = load_sparse(job.scratch / "labels")[rows[:RIDGE_IMAGES]].toarray()
    [ridge] = job.shared.get("ridge") or [choose_ridge(gram, labels)]
    return ridge, int(groups.max()) + 1


def _sum(job: Training, group: int) -> None:
    """One group's share of the normal equations."""
    groups, labels = load(job.scratch / "inner_groups"), load_sparse(job.scratch / "labels")
    groups[load(job.scratch / "repeats")] = -1
    rows, shares = np.flatnonzero(groups == group), np.float32(labels[groups >= 0].mean(axis=0))
    mapping, basis = LandmarkMap.stored(ArrayCache(job.data)), load(job.scratch / "ridge" / "basis")
    square, moments = np.zeros_like(basis), np.zeros((len(basis), job.concepts), np.float32)
    total = np.zeros(len(basis), np.float32)
    for band in spans(len(rows), BAND):
        mapped = mapping.kernel(_vectors(job, rows[band])) @ basis
        square += mapped.T @ mapped
        moments += (labels[rows[band]].T.astype(np.float32) @ mapped).T
        total += mapped.sum(axis=0)
    moments -= np.outer(total, shares)
    save(job.scratch / "ridge" / f"sums-{group}", np.hstack([square, moments]))


def _solve(job: Training, ridge: float, folds: int) -> None:
    places = [job.scratch / "ridge" / f"sums-{group}" for group in range(folds)]
    total, basis = sum(map(load, places)), load(job.scratch / "ridge" / "basis")
    mean = np.zeros((len(basis), job.concepts), np.float32)
    for fold, place in enumerate(places):
        square, moments = np.hsplit(total - load(place), [len(basis)])
        coefficients = solve_ridge(square, moments, basis, ridge)
        save(job.scratch / "ridge" / f"fold-{fold}", coefficients)
        mean += coefficients / folds
    save(job.data / "ridge" / "coefficients", mean)


def _score(job: Training, span: slice) -> None:
    """A fold at a time, since all their coefficients together would be large."""
    groups, mapping = load(job.scratch / "inner_groups")[span], LandmarkMap.stored(ArrayCache(job.data))
    scores = np.zeros((len(groups), job.concepts), np.float16)
    for band in spans(len(groups), 4 * BAND):
        vectors = _vectors(job, span.start + np.arange(band.start, band.stop))
        for fold in np.unique(groups[band][groups[band] >= 0]):
            rows, coefficients = (
                np.flatnonzero(groups[band] == fold),
                load(job.scratch / "ridge" / f"fold-{fold}"),
            )
            for some in (rows[part] for part in spans(len(rows), BAND)):
                scores[band.start + some] = mapping.kernel(vectors[some]) @ coefficients
    job.held_out("embedding")[span] = scores
