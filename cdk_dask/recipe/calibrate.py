"""The default recipe's last step: from held-out scores to probabilities and cut-offs.

One task learns what the concepts have in common, from some of them. With that fixed, each concept is fitted
alone, a batch to a task. The last ones see all the concepts of a few images, for the cut-offs' common level.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import spans
from cdk_dask.matching import ConceptTree
from cdk_dask.recipe import cutoffs
from cdk_dask.recipe.calibration import Probability, Signals, probabilities
from cdk_dask.recipe.positive_unlabelled import STRATA, Shared
from cdk_dask.recipe.tag_calibration import Fitted, calibrate_on_tags
from cdk_dask.recipe.text import stored_text_scores
from cdk_dask.recipe.text_calibration import calibrate_with_text, tags_define, text_alone
from cdk_dask.store import Array, load, load_sparse
from cdk_dask.training.steps import BATCH_CELLS, Training

MOST_IMAGES = 300_000  # that the calibration sees
PRIOR_CONCEPTS = 200  # the most that show what the concepts have in common


@dataclass(frozen=True)
class Calibrate:
    """`scores` names those that the earlier steps stored. `complete` labels miss nothing."""

    scores: Sequence[str]
    complete: bool
    tree: ConceptTree

    def costs(self, job: Training) -> Iterator[Cost]:
        images, scores = min(job.images, MOST_IMAGES), len(self.scores)

        def parts(concepts: int) -> dict[str, int]:
            held = (4 * scores + 8) * images + 40 * (scores + 2) * min(images, sum(STRATA))
            return {"scores": held * concepts + 40 * scores * images, "labels": job.graph_bytes}

        batch, tried = job.concept_batch, _tried(job)
        sampled = {"probabilities": (16 * scores + 48) * min(images, cutoffs.MAX_IMAGES) * batch}
        yield Cost("priors", 1, parts(_prior_concepts(job)))
        yield Cost(
            "calibration", -(-job.concepts // batch), parts(batch) | sampled, 4 * np.prod(tried.shape).item()
        )
        yield Cost("cut-offs", 2, {"probabilities": 64 * tried.shape[1] * job.concepts})

    def run(self, cluster: Cluster, job: Training) -> Training:
        [shared] = cluster.run("priors", self._fit_priors, [job], job.work)
        job, batches = replace(job, shared=job.shared | shared), list(spans(job.concepts, job.concept_batch))
        _tried(job).declare()
        fitted = _joined(cluster.run("calibration", self._fit_batch, batches, job.work, job))
        own, least, trust = (np.array(fitted.pop(name)) for name in ("own", "least", "text trust"))
        levels = job.shared.get("cutoffs") or cluster.run(
            "cut-offs", self._level, list(enumerate(own)), job.work, job
        )
        chosen = np.maximum(list(map(cutoffs.towards, own, levels)), least)
        return replace(
            job,
            combination=Probability(**fitted, text_off=np.flatnonzero(trust < 0.5).tolist()),
            cutoffs=chosen.T.tolist(),
            eased=True,
            shared=job.shared | {"cutoffs": levels},
        )

    def _fit_priors(self, job: Training) -> Shared:
        """Concepts that join a model keep its priors."""
        rows, shared = self._rows(job), job.shared
        matches = load_sparse(job.scratch / "matches")[rows]
        order = np.random.default_rng(job.settings.seed).permutation(job.concepts)
        tagged_first = order[np.argsort(matches.sum(axis=0)[order] == 0, kind="stable")]
        signals = self._signals(job, rows, np.sort(tagged_first[: _prior_concepts(job)]))
        if {"text", "keywords"} <= set(self.scores) and "closed" not in shared:
            shared = shared | {"closed": [tags_define(signals, self.tree.narrowest(matches).sum(axis=1))]}
        return shared | self._fit(job, signals, rows, shared).shared

    def _fit_batch(self, job: Training, concepts: slice) -> dict[str, Any]:
        rows, tried = self._rows(job), _tried(job)
        signals = self._signals(job, rows, np.arange(concepts.start, concepts.stop))
        fitted = self._fit(job, signals, rows, job.shared)
        some, found = signals.take(np.random.default_rng(0).permutation(len(rows))[: cutoffs.MAX_IMAGES]), []
        for tagged, known in enumerate((some.without_tags(), some)):
            scores = probabilities(fitted.calibration.parts(known).values())
            found.append(cutoffs.own_cutoffs(scores, known.match, fitted.unseen, bool(tagged)))
            tried[tagged, :, concepts] = scores[np.arange(tried.shape[1]) % len(scores)]
        own, least = np.swapaxes(found, 0, 1)
        return _plain(
            fitted.calibration._asdict() | {"own": own, "least": least, "text trust": fitted.text_trust}
        )

    def _level(self, job: Training, item: tuple[int, np.ndarray]) -> float:
        tagged, own = item
        return cutoffs.common_level(own, self.tree.competing(_tried(job)[tagged, : len(self._rows(job))]))

    def _fit(self, job: Training, signals: Signals, rows: np.ndarray, shared: Shared) -> Fitted:
        if "keywords" not in self.scores:
            return text_alone(signals.match.shape[1])
        if "text" in self.scores:
            return calibrate_with_text(signals, shared, load(job.scratch / "sources")[rows])
        return calibrate_on_tags(signals, shared, self.complete)

    def _rows(self, job: Training) -> np.ndarray:
        """A sample of the tagged images, or of all the images if the text is the only score."""
        tagged = (load(job.scratch / "counts") > 0) | ("keywords" not in self.scores)
        usable = np.flatnonzero(tagged & load(job.scratch / "typical"))
        return np.sort(np.random.default_rng(job.settings.seed).permutation(usable)[:MOST_IMAGES])

    def _signals(self, job: Training, rows: np.ndarray, columns: np.ndarray) -> Signals:
        """Each concept's values lie together in memory, since they are fitted one by one."""
        scores = {}
        for name in self.scores:
            place = job.data / "held_out" / name.replace("keywords", "context")
            stored = stored_text_scores(job) if name == "text" else Array.open(place)
            scores[name] = np.empty((len(rows), len(columns)), np.float32, order="F")
            for batch in spans(job.concepts, job.concept_batch):
                first, last = np.searchsorted(columns, (batch.start, batch.stop))
                if last > first:
                    scores[name][:, first:last] = stored.take(rows, batch)[
                        :, columns[first:last] - batch.start
                    ]
        # Answers are asked for near the cut-off, so they say nothing of how people tag. They stand in for
        # tags only where a concept has none.
        matches, labels = (
            load_sparse(job.scratch / name)[:, columns][rows].toarray(order="F")
            for name in ("matches", "labels")
        )
        match = np.where(matches.any(axis=0), matches, labels)
        return Signals(scores, match, load(job.scratch / "counts")[rows])


def _prior_concepts(job: Training) -> int:
    return min(job.concepts, PRIOR_CONCEPTS, BATCH_CELLS // min(job.images, MOST_IMAGES))


def _tried(job: Training) -> Array:
    """Some images' probabilities, without their tags and then with them, on which cut-offs are tried."""
    rows = min(job.images, cutoffs.MAX_IMAGES, cutoffs.TRIED_CELLS // job.concepts + 1)
    return Array.planned(
        job.scratch / "tried", (2, rows, job.concepts), np.float32, (1, rows, job.concept_batch)
    )


def _plain(arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: _plain(each) if isinstance(each, dict) else each.tolist() for name, each in arrays.items()}


def _joined(batches: list[Any]) -> Any:
    """The batches' results, with their concepts side by side."""
    if isinstance(batches[0], dict):
        return {name: _joined([each[name] for each in batches]) for name in batches[0]}
    return np.concatenate(batches, axis=-1).tolist()
