"""Training one part of a model: some concepts, through every stage."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Plan
from cdk_dask.collection.collection import Collection
from cdk_dask.learning.folds import draw_folds, draw_groups
from cdk_dask.learning.keyword_model import keyword_rarity
from cdk_dask.matching import Concept
from cdk_dask.model.channels import map_channels, mapped_view_channels, visual_channels
from cdk_dask.model.model import Model
from cdk_dask.model.part import keyword_keys
from cdk_dask.settings import Settings
from cdk_dask.store import Folder, Work, save, save_sparse
from cdk_dask.training import budget, recipe
from cdk_dask.training.blocks import write_blocks
from cdk_dask.training.fit import fit_machines
from cdk_dask.training.gather import gather
from cdk_dask.training.held_out import score_held_out
from cdk_dask.training.job import Job, Sizes, is_compact
from cdk_dask.training.keywords import fit_keyword_models
from cdk_dask.training.labelling import Labelling
from cdk_dask.training.landmarks import gather_references, map_images
from cdk_dask.training.layout import Layout, Members, arrange
from cdk_dask.training.narrowing import narrow_map
from cdk_dask.training.score_tables import write_tables

log = logging.getLogger("cdk_dask")
_REFERENCES = 5000
_ADVICE = "use more than one fold, or lower --pool, --positives, --landmarks or --max-keywords"


class Pipeline:
    """`base` is the model that these concepts join, if any."""

    def __init__(
        self,
        source: Collection,
        concepts: Sequence[Concept],
        labelling: Labelling,
        settings: Settings,
        base: Model | None,
    ) -> None:
        self.source, self.concepts, self.labelling, self.settings = source, concepts, labelling, settings
        self.base = base
        groups = draw_groups(labelling.counts > 0, settings.folds, settings.seed)
        names = [concept.name for concept in concepts]
        self.folds = draw_folds(
            groups, labelling.labels, names, settings.seed, settings.pool, settings.positives
        )
        self._pools_digest = xxh3_128_hexdigest(source.keys[np.concatenate(self.folds.pools)].data)
        # Only these have a column in P, or context to lend.
        self.linked = np.flatnonzero(labelling.graph.tagged)

    def plan(self, task_memory: int, store: Folder) -> tuple[Plan, Sizes]:
        """The largest blocks that fit."""
        sizes = budget.full_sizes(len(self.source))
        while True:
            steps = budget.project(self._job(sizes, Work(store, store))[0])
            eased = sizes
            for step in steps:
                eased = budget.smaller(eased, step.stage) if step.memory > task_memory else eased
            if eased == sizes:
                return Plan(steps, task_memory, store, _ADVICE), sizes
            sizes = eased

    def run(self, cluster: Cluster, work: Work, sizes: Sizes) -> dict[str, Any]:
        """The part's entry in the manifest."""
        job, members = self._job(sizes, work)
        if not work.recall("inputs"):
            self._save_inputs(job, members)
            work.record("inputs", None)
        if job.context:
            gather_references(cluster, job)
        if job.approximate:
            log.info(
                "The context is approximate: %s landmarks stand for %s images; --landmarks sets how many",
                f"{job.landmarks:,}",
                f"{job.linked:,}",
            )
        if job.context == "map":
            map_images(cluster, job)
        if job.approximate:
            job = narrow_map(cluster, job)
        job = gather(cluster, job)
        if self.settings.run is None:
            return self._run_recipe(cluster, job, self.base.contents["shared"] if self.base else {})
        write_blocks(cluster, job)
        fit_machines(cluster, job)
        write_tables(cluster, job)
        if not job.deferred:
            score_held_out(cluster, job)
        return self._entry(job)

    def _run_recipe(self, cluster: Cluster, job: Job, shared: dict[str, Any]) -> dict[str, Any]:
        job, weights = recipe.weigh_views(cluster, job, shared.get("view_weights"))
        fit_keyword_models(cluster, job, complete=not self.labelling.given)
        write_blocks(cluster, job)
        fit_machines(cluster, job)
        write_tables(cluster, job)
        if job.folds > 1 and not job.deferred:  # with one fold, the solver has written them
            score_held_out(cluster, job)
        entry = self._entry(job) | recipe.calibrate(cluster, job, shared, self.labelling.given)
        entry["shared"]["view_weights"] = weights
        return entry

    def _job(self, sizes: Sizes, work: Work) -> tuple[Job, Members]:
        settings, views, graph = self.settings, self.source.views, self.labelling.graph
        landmarks = min(settings.landmarks, len(self.linked))
        channels = visual_channels(views)
        if settings.context == "map" and landmarks:
            signs = 0 if landmarks == len(self.linked) else max(8, landmarks // 8)
            channels += map_channels(landmarks + signs, settings.gamma, settings.iterations)
        elif settings.context == "views" and landmarks:
            channels += mapped_view_channels(views, settings.gamma, settings.iterations)
        layout, members = arrange(self.folds, sizes.batch_extras)
        job = Job(
            settings=settings,
            sizes=sizes,
            views=views,
            arrays=self.source.arrays(),
            channels=channels,
            layout=layout,
            concepts=len(self.concepts),
            folds=len(self.folds.pools),
            keywords=len(graph.vocabulary),
            keyword_uses=graph.incidence.nnz,
            linked=len(self.linked),
            references=min(max(landmarks, _REFERENCES), len(self.linked)),
            landmarks=landmarks,
            work=work,
            adding=self.base is not None,
            kept_pools=self._kept_pools(layout),
        )
        return job, members

    def _kept_pools(self, layout: Layout) -> Folder | None:
        """Blocks of the very same images will do. A recipe that is not compact has another kernel."""
        for part in self.base.parts.values() if self.base and not layout.whole else ():
            compact = is_compact(self.settings, layout)
            if part.entry.get("pools") == self._pools_digest and part.entry["compact"] == compact:
                return part.shelf.folder / "pools"
        return None

    def _save_inputs(self, job: Job, members: Members) -> None:
        labelling, graph = self.labelling, self.labelling.graph
        members.save(job.scratch / "members")
        save(job.scratch / "groups", self.folds.groups)
        save(job.scratch / "counts", labelling.counts)
        save_sparse(job.scratch / "labels", labelling.labels)
        save_sparse(job.scratch / "incidence", graph.incidence)
        save(job.data / "keywords", graph.vocabulary)
        save(job.data / "held_out" / "keys", self.source.keys)
        save(job.data / "held_out" / "scored", self.folds.groups >= 0)
        save(job.data / "held_out" / "keyword_keys", keyword_keys(graph.incidence))
        save_sparse(job.data / "held_out" / "corrected", labelling.corrected)
        if job.deferred:
            save(job.by_fold / "groups", self.folds.groups)
        if job.context:
            references = np.random.default_rng([self.settings.seed, 3]).permutation(self.linked)[
                : job.references
            ]
            save(job.scratch / "references", references)
            save_sparse(job.data / "references" / "keywords", graph.incidence[references])
        if self.settings.run is None:
            save(job.data / "rarity", keyword_rarity(graph.incidence))
            naming = labelling.matcher.match_tags(graph.vocabulary, self.source.tags.vocabulary)
            save_sparse(job.data / "naming", naming)

    def _entry(self, job: Job) -> dict[str, Any]:
        return {
            "folder": job.data.inside,
            "concepts": [asdict(concept) for concept in self.concepts],
            "forms": self.labelling.matcher.to_json(),
            "positives": self.labelling.positives.tolist(),
            "images": job.images,
            "channels": [asdict(channel) for channel in job.channels],
            "compact": job.compact,
            "deferred": job.deferred,
            "pools": self._pools_digest if job.keeps_pools else None,
            "context": "keywords" if self.settings.run is None else job.context,
            "landmarks": job.landmarks if job.approximate else None,
            "cutoffs": [[self.settings.run_cutoff] * 2] * job.concepts,
            "eased": self.settings.run is None,
        }
