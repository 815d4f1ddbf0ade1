"""Lists of pictures, and one photo."""

from __future__ import annotations

from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple
from unicodedata import normalize

import msgspec
import numpy as np

from cdk_dask.api.search import text_scores_of
from cdk_dask.app.desk import Desk
from cdk_dask.app.session import LISTS, Session
from cdk_dask.errors import InputError

_NO_MODEL = (
    "To search by description, the pictures must be described by an image-text model, and these were not. "
    "Run again with --overwrite and without --views, or give --embedded-by for your own embeddings."
)
Count = Annotated[int, msgspec.Meta(ge=0, le=10_000)]


class Source(msgspec.Struct, forbid_unknown_fields=True):
    """Which list: one of a concept, the images that an answer or an Apply moves, a search, or a keyword's."""

    kind: Literal[
        "assigned", "added", "doubted", "others", "answered",
        "moved", "pending", "applied", "named", "described", "keyword"
    ]  # fmt: skip
    concept: str | None = None
    lowest_first: bool = False
    added: bool = True
    step: str = ""
    keyword: str = ""
    text: Annotated[str, msgspec.Meta(max_length=200)] = ""


class Members(NamedTuple):
    """The greatest merit comes first. A column below 0 stands for the image alone."""

    rows: np.ndarray
    columns: np.ndarray | int
    merits: np.ndarray


def pictures(
    desk: Desk, source: Source, shown: tuple[tuple[str, str | None], ...] = (), more: Count = 48
) -> Any:
    """How those `shown` stand now, and so many `more`. Answers reorder a list, so no offset would do."""
    if source.kind == "described":  # before the lock, since it may take seconds
        _text_scores(desk.session, source.text)
    with desk.current() as session:
        rows, columns, merits = _members(desk, source)
        columns = np.broadcast_to(columns, rows.shape)
        cells = [(session.row(id), session.columns.get(name or "", -1)) for id, name in shown]
        cells = [cell for cell, (_, name) in zip(cells, shown, strict=True) if name is None or cell[1] >= 0]
        near = np.flatnonzero(np.isin(rows, np.array([row for row, _ in cells], int))).tolist()
        places = {(int(rows[at]), int(columns[at])): at for at in near}
        is_waiting = np.ones(len(rows), bool)
        is_waiting[[places[cell] for cell in cells if cell in places]] = False
        best = _greatest(merits, np.flatnonzero(is_waiting), more)
        listed = [cell in places for cell in cells] + [True] * len(best)
        cells += zip(rows[best].tolist(), columns[best].tolist(), strict=True)
        items = [item | {"listed": is_in} for item, is_in in zip(session.items(cells), listed, strict=True)]
        if source.kind == "keyword":
            refused = desk.sidecars.refused(source.keyword)
            items = [item | {"refused": row in refused} for item, (row, _) in zip(items, cells, strict=True)]
        return {"items": items, "total": len(rows), "waiting": int(is_waiting.sum()) - len(best)}


def covers(desk: Desk, concepts: list[str]) -> list[str | None]:
    """Each concept's surest image."""
    found = []
    for name in concepts:
        with desk.current() as session:  # taken for each, so that an answer need not wait for all
            scores, assigned = session.preview.scores(session.column(name))
            found.append(
                session.ids[np.where(assigned, scores, -np.inf).argmax()] if assigned.any() else None
            )
    return found


def photo(desk: Desk, id: str) -> Any:
    """An image's tags, and every concept with the best first."""
    with desk.current() as session:
        row = session.row(id)
        [tags] = session.tags([row])
        naming = session.model.matcher.match_tags(tags).toarray()
        tagged = session.matches[[row]].toarray().ravel()
        scores, assigned = session.preview.scores_of(row)
        return {
            "tags": [{"text": tag, "names": own.any()} for tag, own in zip(tags, naming, strict=True)],
            "items": [
                session.item(row, column, scores[column], assigned[column], tagged[column])
                for column in np.argsort(-scores, kind="stable").tolist()
            ],
        }


def search_obstacle(session: Session) -> str | None:
    """Why this collection cannot be searched by description, as far as is known without loading a model."""
    return None if any(view.model and view.weights for view in session.collection.views) else _NO_MODEL


def _members(desk: Desk, source: Source) -> Members:
    session, kind = desk.session, source.kind
    if kind == "described":
        return Members(np.arange(len(session.ids)), -1, _text_scores(session, source.text))
    if kind == "named":
        return _in_order([(row, -1) for row in _named(session, source.text)])
    if kind == "keyword":
        return _in_order([(row, -1) for row in desk.sidecars.rows(source.keyword)])
    if kind == "moved":
        if (step := desk.tabs.step(source.step)) is None:
            return _in_order([])
        known = [
            (session.columns[name], each) for name, each in step.moved.items() if name in session.columns
        ]
        return _in_order([(row, column) for column, each in known for row in np.concatenate(each).tolist()])
    if kind == "applied":
        change = (desk.applied or {}).get(source.concept or "")
        rows = change[not source.added] if change else np.zeros(0, int)
        return Members(rows, session.columns.get(source.concept or "", -1), -rows)
    if kind == "answered":
        wanted = None if source.concept is None else session.column(source.concept)
        return _in_order([cell for cell in reversed(session.preview.answers) if wanted in (None, cell[1])])
    column = session.column(source.concept or "")
    rows = (
        np.flatnonzero(session.members(column, kind))
        if kind in LISTS
        else session.change(column)[not source.added]
    )
    scores = session.preview.scores(column)[0][rows]
    return Members(rows, column, -scores if source.lowest_first else scores)


def _in_order(cells: list[tuple[int, int]]) -> Members:
    rows, columns = np.array(cells, int).reshape(-1, 2).T
    return Members(rows, columns, -np.arange(len(cells)))


def _greatest(merits: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    """So many of these places, the greatest merit first, without sorting the rest."""
    if len(places) > count:
        places = np.sort(places[np.argpartition(-merits[places], count)[:count]]) if count else places[:0]
    return places[np.argsort(-merits[places], kind="stable")]


@lru_cache(1)
def _text_scores(session: Session, text: str) -> np.ndarray:
    if obstacle := search_obstacle(session):
        raise InputError(obstacle)
    return text_scores_of(session.collection, text)


@lru_cache(1)
def _named(session: Session, text: str) -> list[int]:
    """The images whose ids hold `text`, an exact match first."""
    wanted = _plain(text)
    rows = [row for row, image in enumerate(session.ids) if wanted in _plain(image)]
    return sorted(rows, key=lambda row: session.ids[row] != text)


def _plain(text: str) -> str:
    return normalize("NFC", text).casefold()
