"""Many of the paper's runs at once. Those on one graph share their Gram blocks, and each gets a head."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.collection.view_rows import reader
from cdk_dask.collection.views import spans
from cdk_dask.paper.graphs import Graph
from cdk_dask.paper.linking import graphs_digest, most_keywords
from cdk_dask.paper.runs import paper_run
from cdk_dask.paper.svms.scores import ALL, Links
from cdk_dask.paper.svms.state import Context, SvmTraining
from cdk_dask.settings import Settings
from cdk_dask.store import Array, Writer, load, save
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.combination import Margin
from cdk_dask.training.labelling import Labelling
from cdk_dask.training.steps import plan_course, run_course


def swept_scores(
    cluster: Cluster,
    writer: Writer,
    labelling: Labelling,
    variants: Sequence[Settings],
    graphs: Sequence[Graph],
) -> Iterator[tuple[Settings, float | None, np.ndarray]]:
    """Each of the `variants`, in any order, with its gamma and what `annotate` would score the images."""
    families: dict[Any, list[Settings]] = {}
    for each in filter(lambda each: each.has_context, variants):
        families.setdefault((each.run in (5, 6), most_keywords(labelling, each)), []).append(each)
    waiting = list(families.values()) or [[]]
    waiting[0] += [each for each in variants if not each.has_context]  # every training has a visual head
    while waiting:
        family = waiting.pop(0)
        contexts = list(dict.fromkeys(_context(each) for each in family if each.has_context))
        settings = max(family, key=lambda each: each.has_context * each.iterations)
        course = partial(paper_run, labelling, settings, graphs=graphs, contexts=contexts)
        (start, steps), plan = plan_course(course, len(labelling.source), cluster.task_memory(), writer.store)
        if len(contexts) > 1 and max(cost.memory for cost in plan.costs) > plan.task_memory:
            half = contexts[len(contexts) // 2 :]
            waiting[:0] = [[each for each in family if (_context(each) in half) == side] for side in (0, 1)]
            continue
        plan.check()
        inputs = labelling.digest(), graphs_digest(graphs), asdict(settings), contexts, asdict(start.sizes)
        job: Any = run_course(cluster, start, steps, writer.begin(*inputs), {})
        visual = _visual_scores(cluster, job, labelling)
        for each in family:
            scores, gamma = visual.copy(), None
            if each.has_context and job.contexts:
                head = contexts.index(_context(each))
                gamma = job.contexts[head].gamma
                _fill_context(scores, job, head)
            yield each, gamma, _settled(scores, labelling)
        writer.discard()


def _fill_context(scores: np.ndarray, job: SvmTraining, head: int) -> None:
    rows = np.flatnonzero(np.diff(load(job.scratch / "receiving" / "indptr")))
    columns = slice(head * job.concepts, (head + 1) * job.concepts)
    scores[rows] = Array.open(job.data / "held_out" / "context").take(rows, columns)


def _settled(scores: np.ndarray, labelling: Labelling) -> np.ndarray:
    """By people's answers, and for a concept with no positives."""
    answers, (absent, present) = labelling.answered.toarray(), Margin.CERTAIN
    scores[answers > 0], scores[answers < 0] = present, absent
    scores[:, labelling.positives == 0] = absent
    return scores


def _context(settings: Settings) -> Context:
    return Context(settings.gamma, settings.iterations)


def _visual_scores(cluster: Cluster, job: SvmTraining, labelling: Labelling) -> np.ndarray:
    """Held out for a tagged image, and the mean of the folds for an untagged one."""
    scores = load(job.data / "held_out" / "visual").astype(np.float32)
    untagged = np.flatnonzero(labelling.groups < 0)
    save(job.scratch / "untagged" / "rows", untagged)
    bands = list(spans(len(untagged), job.sizes.rows))
    cluster.run("untagged images", _score_untagged, bands, job.work, job)
    for band in bands:
        scores[untagged[band]] = load(job.scratch / "untagged" / str(band.start))
    return scores


def _score_untagged(job: SvmTraining, band: slice) -> None:
    rows, model = load(job.scratch / "untagged" / "rows")[band], ArrayCache(job.data)
    scorer = job.evidence[0].scorer(model, model, job.concepts, job.mix)
    scores = scorer.scores(reader(job.arrays, rows), Links.none(len(rows)), [ALL])
    save(job.scratch / "untagged" / str(band.start), scores[:, : job.concepts])
