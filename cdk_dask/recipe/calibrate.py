"""The default recipe's last step: from held-out scores to probabilities and cut-offs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.recipe.calibration import Probability, Signals
from cdk_dask.recipe.cutoffs import MAX_IMAGES, SIMULATED_CELLS, fit_cutoffs
from cdk_dask.recipe.tag_calibration import calibrate_on_tags
from cdk_dask.recipe.text import stored_text_scores
from cdk_dask.recipe.text_calibration import calibrate_with_text, text_alone
from cdk_dask.store import Array, load, load_sparse
from cdk_dask.training.steps import Step, Training

_MOST_IMAGES = 300_000  # that the calibration sees


def calibrate(scores: Sequence[str], complete: bool) -> Step:
    """`scores` names those that the earlier steps stored. `complete` labels miss nothing."""
    return Step(partial(_run, scores, complete), partial(_costs, len(scores)))


def _costs(scores: int, job: Training) -> Iterator[Cost]:
    parts = {
        "scores": (4 * scores + 6) * min(job.images, _MOST_IMAGES) * job.concepts,
        "probabilities": (12 * scores + 48) * min(job.images, MAX_IMAGES) * job.concepts,
        "simulated truths": 64 * min(SIMULATED_CELLS, 50 * job.images * job.concepts),
        "labels": job.graph_bytes,
    }
    yield Cost("calibration", 1, parts)


def _run(scores: Sequence[str], complete: bool, cluster: Cluster, job: Training) -> Training:
    [(fitted, cutoffs, shared)] = cluster.run("calibration", _fit, [scores], job.work, job, complete)
    combination = msgspec.convert(fitted, Probability)
    return replace(job, combination=combination, cutoffs=cutoffs, eased=True, shared=job.shared | shared)


def _fit(job: Training, complete: bool, scores: Sequence[str]) -> list[Any]:
    signals = _signals(job, scores)
    if "keywords" not in scores:
        fitted = text_alone(job.concepts)
    elif "text" in scores:
        fitted = calibrate_with_text(signals, job.shared)
    else:
        fitted = calibrate_on_tags(signals, job.shared, complete)
    cutoffs, levels = fit_cutoffs(fitted.calibration, signals, fitted.unseen, job.shared.get("cutoffs"))
    plain = msgspec.to_builtins(fitted.calibration._asdict(), enc_hook=np.ndarray.tolist)
    return [plain, cutoffs.tolist(), fitted.shared | {"cutoffs": levels}]


def _signals(job: Training, scores: Sequence[str]) -> Signals:
    """Those of a sample of the tagged images, or of all the images if the text is the only score."""
    counts = load(job.scratch / "counts")
    usable = np.flatnonzero(((counts > 0) | ("keywords" not in scores)) & load(job.scratch / "typical"))
    rows = np.sort(np.random.default_rng(job.settings.seed).permutation(usable)[:_MOST_IMAGES])

    def held_out(name: str) -> np.ndarray:
        place = job.data / "held_out" / name.replace("keywords", "context")
        array = stored_text_scores(job) if name == "text" else Array.open(place)
        return array.take(rows, slice(None)).astype(np.float32)

    # Answers are asked for near the cut-off, so they say nothing of how people tag. They stand in for tags
    # only where a concept has none.
    matches, labels = (load_sparse(job.scratch / name)[rows].toarray() for name in ("matches", "labels"))
    match = np.where(matches.any(axis=0), matches, labels)
    return Signals({name: held_out(name) for name in scores}, match, counts[rows])
