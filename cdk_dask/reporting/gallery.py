"""Each concept's lists of images: its best, and those whose tags are likely to be missing or wrong."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cdk_dask.api.review import shortlists
from cdk_dask.readers.sources import PathLike
from cdk_dask.reporting.featured import Featured
from cdk_dask.reporting.thumbnails import thumbnails
from cdk_dask.reporting.truth import Truth

MOST_CARDS = 1600
LONGEST_LIST, SHORTEST_LIST = 6, 2
MOST_CHARACTERS = 1000  # of an image's other tags, beside those that name the concept


@dataclass(frozen=True)
class CardTags:
    """An image's tags: all that name the concept, as many whole others as fit, and how many did not."""

    naming: list[str]
    others: list[str]
    left_out: int


@dataclass(frozen=True)
class Card:
    """One image in one list. `is_confirmed` says whether the truth bears the list out, if it knows."""

    id: str
    score: float
    is_assigned: bool
    tags: CardTags | None
    is_confirmed: bool | None


@dataclass(frozen=True)
class Gallery:
    """`lists[concept][kind]` are the cards. `thumbnails` are data URLs, by id."""

    lists: dict[str, dict[str, list[Card]]]
    thumbnails: dict[str, str]


def build_gallery(
    job: Featured, rows: Sequence[dict[str, Any]], truth: Truth | None, images: PathLike | None
) -> Gallery:
    """Lists for as many of `rows` as fit. The more concepts, the shorter their lists."""
    kinds = ["top"] if job.tag_matches is None else ["top", "missing", "wrong"]
    length = int(np.clip(MOST_CARDS // (len(kinds) * len(rows)), SHORTEST_LIST, LONGEST_LIST))
    columns = {row["name"]: row["column"] for row in rows[: MOST_CARDS // (len(kinds) * length)]}
    position = {image: row for row, image in enumerate(job.annotations.ids)}
    cells = [
        (kind, name, position[image], columns[name])
        for kind, frame in _candidates(job, list(columns), length).items()
        for name, image in frame[["concept", "id"]].itertuples(index=False)
        # Where the annotations agree with the tags, nothing is in doubt.
        if kind == "top" or job.annotations.assigned[position[image], columns[name]] == (kind == "missing")
    ]
    places = np.unique([row for _, _, row, _ in cells]).astype(int)
    tags, annotations = _tags(job, places), job.annotations

    lists: dict[str, dict[str, list[Card]]] = {name: {kind: [] for kind in kinds} for name in columns}
    for kind, name, row, column in cells:
        is_true = None if truth is None else truth.says(row, column)
        card = Card(
            id=annotations.ids[row],
            score=float(annotations.scores[row, column]),
            is_assigned=bool(annotations.assigned[row, column]),
            tags=_card_tags(tags[row], column) if tags else None,
            is_confirmed=None if is_true is None else is_true == (kind != "wrong"),
        )
        lists[name][kind].append(card)
    ids = [annotations.ids[row] for row in places]
    return Gallery(lists, thumbnails(ids, images, job.picture_folders))


def _candidates(job: Featured, names: list[str], length: int) -> dict[str, pd.DataFrame]:
    if job.model is None or job.collection is None:
        return {"top": pd.concat([job.annotations.top(name, length).assign(concept=name) for name in names])}
    matches = None if job.tag_matches is None else job.tag_matches.assigned
    found = shortlists(job.annotations, job.model, job.collection, length, matches)
    return {kind: frame[frame["concept"].isin(names)] for kind, frame in found.items()}


def _tags(job: Featured, places: np.ndarray) -> dict[int, dict[str, np.ndarray]]:
    """For each of these images, its tags and the columns of the concepts that each one names."""
    if job.collection is None:
        return {}
    tags = job.collection.tags.take(places).flattened()
    names = dict.fromkeys(tags.vocabulary, np.zeros(0, int))
    if job.model is not None:
        naming = job.model.matcher.match_tags(tags.vocabulary)
        names = dict(zip(tags.vocabulary, np.split(naming.indices, naming.indptr[1:-1]), strict=False))
    return {row: {tag: names[tag] for tag in own} for row, own in zip(places, tags.to_lists(), strict=True)}


def _card_tags(tags: dict[str, np.ndarray], column: int) -> CardTags:
    naming = [tag for tag, columns in tags.items() if column in columns]
    others = [tag for tag in tags if tag not in naming]
    count = int((np.cumsum([len(tag) for tag in others]) <= MOST_CHARACTERS).sum())
    return CardTags(naming, others[:count], len(others) - count)
