"""The default recipe's text scores. Only the client runs the text tower; tasks read its vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import CHUNK_ROWS, View, spans
from cdk_dask.descriptors import embedding
from cdk_dask.matching import Concept
from cdk_dask.recipe.embedding_evidence import TextScores
from cdk_dask.recipe.text_score import REFERENCE, text_directions, text_scores
from cdk_dask.store import Array, load, save
from cdk_dask.training.steps import Step, Training


def text_view(views: Sequence[View]) -> int | None:
    """The number of the first of these `views` that came from an image-text model, if any did."""
    known = (
        n for n, view in enumerate(views) if view.model and embedding.reads_text(view.model, view.weights)
    )
    return next(known, None)


def score_texts(view: int, concepts: Sequence[Concept]) -> Step:
    """Scores the words of these `concepts` against the embeddings in this `view`."""
    return Step(partial(_run, view, concepts), partial(_costs, view))


def stored_text_scores(job: Training) -> Array:
    chunks = (min(job.images, job.sizes.rows), job.concept_batch)
    return Array.planned(job.scratch / "text", (job.images, job.concepts), np.float16, chunks)


def _costs(view: int, job: Training) -> Iterator[Cost]:
    rows = min(job.images, job.sizes.rows)
    band = 12 * min(rows, CHUNK_ROWS) * (job.views[view].columns + job.concepts + len(REFERENCE))
    parts, written = {"band": band, "scores": 4 * rows * job.concepts}, 2 * job.images * job.concepts
    yield Cost("text scores", -(-job.images // rows), parts, written, shrinks_with="rows")


def _run(view: int, concepts: Sequence[Concept], cluster: Cluster, job: Training) -> Training:
    job.work.once(
        "text directions", lambda: save(job.data / "text_directions", _read(job.views[view], concepts))
    )
    stored_text_scores(job).declare()
    cluster.run("text scores", _score, list(spans(job.images, job.sizes.rows)), job.work, job, view)
    return replace(job, evidence=(*job.evidence, TextScores(view)))


def _read(view: View, concepts: Sequence[Concept]) -> np.ndarray:
    words = [((each.name, *each.synonyms), each.description) for each in concepts]
    return text_directions(words, partial(embedding.embed_texts, view.model or "", weights=view.weights))


def _score(job: Training, view: int, span: slice) -> None:
    directions, rows = load(job.data / "text_directions"), np.arange(span.start, span.stop)
    bands = (job.arrays[view].vectors(rows[band]) for band in spans(len(rows), CHUNK_ROWS))
    stored_text_scores(job)[span] = np.vstack([np.float16(text_scores(band, directions)) for band in bands])
