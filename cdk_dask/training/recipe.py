"""The default recipe's own stages: view weights, and calibration with cut-offs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.cluster import Cluster
from cdk_dask.collection.views import spans
from cdk_dask.kernels.intersection import mirror
from cdk_dask.learning.calibration import fit_calibration
from cdk_dask.learning.cutoffs import fit_cutoffs
from cdk_dask.learning.view_weights import MAX_IMAGES, view_weights
from cdk_dask.model.channels import visual_channels
from cdk_dask.model.machines import ALL
from cdk_dask.store import Array, load, load_sparse
from cdk_dask.training.job import Job
from cdk_dask.training.score_tables import sampled_scores

CALIBRATION_IMAGES = 300_000
# What the weighted views' mean distance is scaled to. Tables need an additive kernel.
EXPONENTIAL_SCALE, ADDITIVE_SCALE = 1.25, 0.25


def weigh_views(cluster: Cluster, job: Job, weights: list[float] | None) -> tuple[Job, list[float]]:
    """The job with the recipe's kernel, and the views' weights. Concepts that join a model keep its own."""
    if weights is None:
        [weights] = cluster.run("view weights", _weigh_views, [job], job.work)
    exponential = not job.compact
    scale = EXPONENTIAL_SCALE if exponential else ADDITIVE_SCALE
    channels = visual_channels(job.views, [scale * weight for weight in weights])
    return replace(job, channels=[replace(c, exponential=exponential) for c in channels]), weights


def calibrate(cluster: Cluster, job: Job, shared: dict[str, Any], given: bool) -> dict[str, Any]:
    """`shared` is what the model's first concepts had in common, or empty."""
    return cluster.run("calibration", _calibrate, [shared], job.work, job, given)[0]


def _weigh_views(job: Job) -> list[float]:
    members = job.members()
    pool = members.pools[0]
    pool = pool[np.unique(np.linspace(0, len(pool) - 1, min(len(pool), MAX_IMAGES)).astype(int))]
    grams = []
    for channel in visual_channels(job.views, [1.0] * len(job.views)):
        gram = np.zeros((len(pool), len(pool)), np.float32)
        for columns in spans(channel.width, channel.step):
            channel.add_square(gram, job.support(channel).take(pool, columns), columns)
        grams.append(mirror(gram))
    return view_weights(grams, load_sparse(job.scratch / "labels")[members.rows[pool]].toarray()).tolist()


def _calibrate(job: Job, given: bool, shared: dict[str, Any]) -> dict[str, Any]:
    labels, counts = load_sparse(job.scratch / "labels"), load(job.scratch / "counts")
    priors = {name: np.array(values) for name, values in shared.items()}
    keyword = Array.open(job.data / "held_out" / "context")
    found: dict[str, Any] = {"calibration": [], "cutoffs": []}
    for concepts, rows, visual in _samples(job, labels):
        evidence = (
            visual,
            keyword.take(rows, concepts).astype(np.float32),
            labels[rows][:, concepts].toarray(),
            counts[rows],
        )
        calibration = fit_calibration(*evidence, priors.get("calibration"), complete=given)
        cutoffs, common = fit_cutoffs(calibration, *evidence, priors.get("cutoffs"))
        found["calibration"] += calibration.table.tolist()
        found["cutoffs"] += cutoffs.tolist()
        found["shared"] = {"calibration": calibration.shared.tolist(), "cutoffs": common.tolist()}
    return found


def _samples(job: Job, labels: sparse.csr_array) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Concepts, and the images to calibrate them on, and those images' held-out visual scores."""
    random = np.random.default_rng(job.settings.seed)
    rows = np.sort(random.permutation(np.flatnonzero(load(job.scratch / "groups") >= 0))[:CALIBRATION_IMAGES])
    if not job.deferred:
        yield ALL, rows, Array.open(job.data / "held_out" / "visual").take(rows, ALL).astype(np.float32)
        return
    members, visual = job.members(), sampled_scores(job)
    for concept, positive in enumerate(labels.toarray().T):
        # Pools and further positives are random draws: repeated, they stand for their whole class.
        drawn = np.unique(np.concatenate([*members.pools, *members.extras[concept]]))
        drawn = drawn[np.unique(members.rows[drawn], return_index=True)[1]]
        classes = [(drawn[positive[members.rows[drawn]] == c], (positive[rows] == c).sum()) for c in (0, 1)]
        scored = np.concatenate([np.resize(random.permutation(some), n) for some, n in classes if len(some)])
        yield slice(concept, concept + 1), members.rows[scored], visual[scored, concept, None]
