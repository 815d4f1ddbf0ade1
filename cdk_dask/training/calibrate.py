"""The default recipe's last step: from held-out scores to probabilities and cut-offs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.learning.calibration import fit_calibration
from cdk_dask.learning.cutoffs import SIMULATED_CELLS, fit_cutoffs
from cdk_dask.model.combination import Probability
from cdk_dask.store import Array, load, load_sparse
from cdk_dask.training.steps import Step, Training

_MOST_IMAGES = 300_000


def calibrate(complete: bool) -> Step:
    """`complete` labels miss nothing."""
    return Step(partial(_run, complete), _costs)


def _costs(job: Training) -> Iterator[Cost]:
    scores = 14 * min(job.images, _MOST_IMAGES) * job.concepts
    simulated = 64 * min(SIMULATED_CELLS, 50 * job.images * job.concepts)
    yield Cost("calibration", 1, {"scores": scores, "simulated truths": simulated, "labels": job.graph_bytes})


def _run(complete: bool, cluster: Cluster, job: Training) -> Training:
    [(table, cutoffs, shared)] = cluster.run("calibration", _fit, [complete], job.work, job)
    return replace(
        job, combination=Probability(table), cutoffs=cutoffs, eased=True, shared=job.shared | shared
    )


def _fit(job: Training, complete: bool) -> list[Any]:
    tagged = np.flatnonzero(load(job.scratch / "groups") >= 0)
    rows = np.sort(np.random.default_rng(job.settings.seed).permutation(tagged)[:_MOST_IMAGES])
    visual, keyword = (
        Array.open(job.data / "held_out" / name).take(rows, slice(None)).astype(np.float32)
        for name in ("visual", "context")
    )
    labels, counts = load_sparse(job.scratch / "labels")[rows].toarray(), load(job.scratch / "counts")[rows]
    priors = {name: np.array(values) for name, values in job.shared.items()}
    calibration = fit_calibration(
        visual, keyword, labels, counts, priors.get("calibration"), complete=complete
    )
    cutoffs, levels = fit_cutoffs(calibration, visual, keyword, labels, counts, priors.get("cutoffs"))
    shared = {"calibration": calibration.shared.tolist(), "cutoffs": levels.tolist()}
    return [calibration.table.tolist(), cutoffs.tolist(), shared]
