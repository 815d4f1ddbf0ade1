"""A training is a list of steps. Each says what it will cost, does its work, and passes the state on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost, Plan
from cdk_dask.collection.view_rows import ViewArray
from cdk_dask.collection.views import View
from cdk_dask.settings import Settings
from cdk_dask.store import Array, Folder, Work

_ADVICE = "use more than one fold, or lower --pool, --positives, --landmarks or --max-keywords"
_FEWER_CONCEPTS = "train fewer concepts at a time, with --add"
_BY_CONCEPTS = ("priors", "calibration", "cut-offs", "keyword models")  # stages that no setting shrinks
BATCH_CELLS = 2**24  # images x concepts: about the most that one task holds
_SMALLEST = {"extras": 2000, "columns": 8, "rows": 1024}


@dataclass(frozen=True)
class Sizes:
    """How much one task takes on. They shrink only when the workers are short of memory."""

    extras: int  # further positives, over all folds
    columns: int  # of the landmark map
    rows: int  # images

    @classmethod
    def full(cls, images: int) -> Sizes:
        """They depend on the data alone, so that results do not depend on the cluster while these fit."""
        return cls(extras=32_000, columns=64, rows=min(-(-images // 4096) * 1024, 65_536))

    def for_concepts(self, concepts: int) -> Sizes:
        return replace(self, rows=min(self.rows, max(BATCH_CELLS // concepts // 1024, 1) * 1024))

    def halved(self, names: Iterable[str]) -> Sizes:
        return replace(
            self, **{n: max(getattr(self, n) // (2 * _SMALLEST[n]), 1) * _SMALLEST[n] for n in names}
        )


@dataclass(frozen=True, kw_only=True)
class Training:
    """All that a task is told: addresses and sizes, never data."""

    settings: Settings
    sizes: Sizes
    views: list[View]
    arrays: list[ViewArray]
    concepts: int
    folds: int
    keywords: int
    keyword_uses: int
    work: Work = Work(Folder(""), Folder(""))  # a plan needs none
    # What the steps have learned, for the manifest.
    shared: dict[str, list[float]] = field(default_factory=dict)
    evidence: tuple[Any, ...] = ()
    combination: Any = None
    cutoffs: Sequence[tuple[float, float]] = ()
    eased: bool = False

    @property
    def images(self) -> int:
        return len(self.arrays[0])

    @property
    def data(self) -> Folder:
        return self.work.data

    @property
    def scratch(self) -> Folder:
        return self.work.scratch

    @property
    def concept_batch(self) -> int:
        """The concepts that a task takes on, if it needs all the images for each."""
        few, many = (
            min(1_000_000 // self.images, 32),
            min(self.concepts // 32, BATCH_CELLS // self.images, 128),
        )
        return min(self.concepts, max(few, many, 4))

    def held_out(self, name: str) -> Array:
        """Images x concepts, in tiles that tasks write by rows, and read by rows or by batches."""
        tile = min(self.images, 1024), min(self.concepts, 128 // self.concept_batch * self.concept_batch)
        return Array.planned(self.data / "held_out" / name, (self.images, self.concepts), "float16", tile)

    @property
    def graph_bytes(self) -> int:
        """What a task needs to hold every image's keywords."""
        return 40 * self.keyword_uses + 30 * self.images


@dataclass(frozen=True)
class Step:
    run: Callable[[Cluster, Any], Training]
    costs: Callable[[Any], Iterable[Cost]] = lambda job: ()


Course = tuple[Training, list[Step]]  # the state to start from, and the steps


def step(costs: Callable[[Any], Iterable[Cost]]) -> Callable[[Callable[[Cluster, Any], Training]], Step]:
    """Makes a step of a function."""
    return lambda run: Step(run, costs)


def on_client(name: str, write: Callable[[Any], None]) -> Step:
    """A step that stores what only the client holds, for later steps' tasks to read."""

    def run(cluster: Cluster, job: Training) -> Training:
        job.work.once(name, lambda: write(job))
        return job

    return Step(run)


def plan_course(
    course: Callable[[Sizes], Course], images: int, memory: int, store: Folder
) -> tuple[Course, Plan]:
    """The course with the largest tasks that fit in `memory`, as far as they can shrink."""
    sizes = Sizes.full(images)
    while True:
        job, steps = course(sizes)
        costs = [cost for each in steps for cost in each.costs(job)]
        smaller = sizes.halved({c.shrinks_with for c in costs if c.shrinks_with and c.memory > memory})
        if smaller == sizes:
            has_svms = job.settings.run or not all(view.signed for view in job.views)
            stage = max(costs, key=lambda cost: cost.memory).stage
            advice = _ADVICE if has_svms and stage not in _BY_CONCEPTS else _FEWER_CONCEPTS
            return (job, steps), Plan(costs, memory, store, advice)
        sizes = smaller


def run_course(
    cluster: Cluster, job: Training, steps: Iterable[Step], work: Work, shared: dict[str, list[float]]
) -> Training:
    """`shared` is what the model's first training learned from all its concepts, if these join a model."""
    job = replace(job, work=work, shared=shared)
    for each in steps:
        job = each.run(cluster, job)
    return job
