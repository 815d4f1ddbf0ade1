"""Each concept's lists of images: its best, and those whose tags are likely to be missing or wrong."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cdk_dask.api.review import best_cells, shortlists
from cdk_dask.archive.roots import Folders
from cdk_dask.collection.truth_blocks import TruthBlocks
from cdk_dask.reporting.featured import Featured
from cdk_dask.reporting.thumbnails import thumbnails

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
    """One image in one list. `is_true` says whether it shows the concept, if the truth knows."""

    id: str
    score: float
    is_assigned: bool
    tags: CardTags | None
    is_true: bool | None


@dataclass(frozen=True)
class Gallery:
    """`lists[concept][kind]` are the cards. `thumbnails` are data URLs, by id."""

    lists: dict[str, dict[str, list[Card]]]
    thumbnails: dict[str, str]


def build_gallery(
    job: Featured, rows: Sequence[dict[str, Any]], truth: TruthBlocks | None, images: Folders | None
) -> Gallery:
    """Lists for as many of `rows` as fit. The more concepts, the shorter their lists."""
    kinds = ["top"] if job.tag_matches is None else ["top", "missing", "wrong"]
    length = int(np.clip(MOST_CARDS // (len(kinds) * len(rows)), SHORTEST_LIST, LONGEST_LIST))
    columns = {row["name"]: row["column"] for row in rows[: MOST_CARDS // (len(kinds) * length)]}
    cells = pd.concat(frame.assign(kind=kind) for kind, frame in _candidates(job, length).items())
    # Where the annotations agree with the tags, nothing is in doubt.
    doubted = (cells["kind"] == "top") | (cells["assigned"] == (cells["kind"] == "missing"))
    cells = cells[doubted & cells["concept"].isin(columns)].assign(true=False, known=False)
    if truth is not None:
        cells["true"], cells["known"] = truth.says(*cells[["row", "column"]].to_numpy().T)
    shown = cells.drop_duplicates("row").sort_values("row")
    tags = _tags(job, shown["row"].to_numpy())

    lists: dict[str, dict[str, list[Card]]] = {name: {kind: [] for kind in kinds} for name in columns}
    for cell in cells.to_dict("records"):
        card = Card(
            id=cell["id"],
            score=cell["score"],
            is_assigned=cell["assigned"],
            tags=_card_tags(tags[cell["row"]], cell["column"]) if tags else None,
            is_true=cell["true"] if cell["known"] else None,
        )
        lists[cell["concept"]][cell["kind"]].append(card)
    return Gallery(lists, thumbnails(shown["id"].tolist(), images, job.picture_folders))


def _candidates(job: Featured, length: int) -> dict[str, pd.DataFrame]:
    if job.model is None or job.collection is None:
        return best_cells(((block, {"top": np.array(True)}) for block in job.annotations.blocks()), length)
    return shortlists(job.annotations, job.model, job.collection, length)


def _tags(job: Featured, places: np.ndarray) -> dict[int, dict[str, np.ndarray]]:
    """For each of these images, its tags and the columns of the concepts that each one names."""
    if job.collection is None:
        return {}
    tags = job.collection.rows.tags_at(places).flattened()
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
