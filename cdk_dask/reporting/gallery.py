"""Each concept's lists of images: its best, and those whose tags are likely to be missing or wrong."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cdk_dask.api.review import shortlists
from cdk_dask.readers.alignment import match_rows
from cdk_dask.readers.sources import PathLike
from cdk_dask.readers.tables import TagTable
from cdk_dask.readers.truth import concept_matrix
from cdk_dask.reporting.featured import Featured
from cdk_dask.reporting.thumbnails import thumbnails

MOST_CARDS = 1600
LONGEST_LIST, SHORTEST_LIST = 6, 2


@dataclass(frozen=True)
class Card:
    """One image in one list. `is_confirmed` says whether the truth bears the list out, if it knows."""

    id: str
    score: float
    is_assigned: bool
    tags: list[str] | None
    is_confirmed: bool | None


@dataclass(frozen=True)
class Gallery:
    """`lists[concept][kind]` are the cards. `thumbnails` are data URLs, by id."""

    lists: dict[str, dict[str, list[Card]]]
    thumbnails: dict[str, str]


def build_gallery(
    job: Featured, rows: Sequence[dict[str, Any]], truth: TagTable | None, images: PathLike | None
) -> Gallery:
    """Lists for as many of `rows` as fit. The more concepts, the shorter their lists."""
    kinds = ["top"] if job.tag_matches is None else ["top", "missing", "wrong"]
    length = int(np.clip(MOST_CARDS // (len(kinds) * len(rows)), SHORTEST_LIST, LONGEST_LIST))
    columns = {row["name"]: row["column"] for row in rows[: MOST_CARDS // (len(kinds) * length)]}
    found = _candidates(job, list(columns), length)
    ids = list(dict.fromkeys(image for frame in found.values() for image in frame["id"]))
    position = {image: row for row, image in enumerate(job.annotations.ids)}
    places = np.array([position[image] for image in ids], int)
    tags = (
        {}
        if job.collection is None
        else dict(zip(ids, job.collection.tags.take(places).to_lists(), strict=True))
    )
    true = {} if truth is None else _true_concepts(job, truth, places)

    lists: dict[str, dict[str, list[Card]]] = {name: {kind: [] for kind in kinds} for name in columns}
    for kind in kinds:
        for name, image, score in found[kind][["concept", "id", "score"]].itertuples(index=False):
            is_assigned = bool(job.annotations.assigned[position[image], columns[name]])
            if kind == "wrong" and is_assigned and any(card.id == image for card in lists[name]["top"]):
                continue  # A rare concept's lowest scores may be its highest too.
            is_confirmed = bool(true[image][columns[name]] == (kind != "wrong")) if image in true else None
            lists[name][kind].append(Card(image, score, is_assigned, tags.get(image), is_confirmed))
    return Gallery(lists, thumbnails(ids, images, job.picture_folders))


def _candidates(job: Featured, names: list[str], length: int) -> dict[str, pd.DataFrame]:
    if job.model is None or job.collection is None:
        return {"top": pd.concat([job.annotations.top(name, length).assign(concept=name) for name in names])}
    matches = None if job.tag_matches is None else job.tag_matches.assigned
    found = shortlists(job.annotations, job.model, job.collection, length, matches)
    return {kind: frame[frame["concept"].isin(names)] for kind, frame in found.items()}


def _true_concepts(job: Featured, truth: TagTable, places: np.ndarray) -> dict[str, np.ndarray]:
    """A row of the truth for each of these images that it lists."""
    ids = job.annotations.ids
    rows = match_rows(truth, ids)
    true, _ = concept_matrix(truth.tags, job.annotations.concepts, truth.label)
    return {ids[place]: true[rows[place]] for place in places if rows[place] >= 0}
