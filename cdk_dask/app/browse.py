"""What the Browse pages show, ready for JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from cdk_dask.api.explain import explain
from cdk_dask.app.session import Session

PAGE = 48  # images


def best_rows(merits: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A page of these rows, the greatest merit first, without sorting the rest."""
    if len(rows) > PAGE:
        rows = np.sort(rows[np.argpartition(-merits[rows], PAGE)[:PAGE]])
    return rows[np.argsort(-merits[rows], kind="stable")]


def concepts(session: Session) -> list[dict[str, Any]]:
    """Each concept's counts."""
    answered = Counter(column for _, column in session.answers)
    return [
        {"name": name, "answers": answered[column], **session.counts(column)}
        for column, name in enumerate(session.concepts)
    ]


def concept_page(
    session: Session, concept: str, kind: str, lowest_first: bool, seen: Sequence[str]
) -> dict[str, Any]:
    """The next images of one list. Answers reorder a list, so a page follows `seen`, not an offset."""
    column = session.column(concept)
    lists, scores = session.lists(column), session.scores(column)[0]
    waiting = lists[kind].copy()
    waiting[[session.row(image) for image in seen]] = False
    rows = best_rows(-scores if lowest_first else scores, np.flatnonzero(waiting))
    images = [
        {
            "id": session.ids[row],
            "score": float(scores[row]),
            "change": next((name for name in ("added", "doubted") if lists[name][row]), None),
            "answer": session.answers.get((row, column)),
        }
        for row in rows.tolist()
    ]
    return {"images": images, "more": np.count_nonzero(waiting) > len(rows), "counts": session.counts(column)}


def named(session: Session, text: str) -> dict[str, Any]:
    """The images whose ids hold `text`, an exact match first."""
    wanted = _plain(text)
    found = [image for image in session.ids if wanted in _plain(image)]
    found.sort(key=lambda image: image != text)
    return {"ids": found[:PAGE], "count": len(found)}


def photo(session: Session, image: str) -> dict[str, Any]:
    """An image's tags, and every concept with the best first."""
    row = session.row(image)
    [tags] = session.tags([row])
    naming = session.model.matcher.match_tags(tags).toarray()
    tagged = session.matches[[row]].toarray().ravel()
    found = []
    for column, name in enumerate(session.concepts):
        scores, assigned = session.scores(column)
        found.append(
            {
                "name": name,
                "score": float(scores[row]),
                "assigned": bool(assigned[row]),
                "tagged": bool(tagged[column]),
                "answer": session.answers.get((row, column)),
            }
        )
    return {
        "tags": [{"text": tag, "names": bool(own.any())} for tag, own in zip(tags, naming, strict=True)],
        "concepts": sorted(found, key=lambda concept: -concept["score"]),
    }


def reasons(session: Session, image: str, concept: str) -> dict[str, Any]:
    """Why the model, as it was last fitted, gave this score."""
    return explain(session.model, session.collection, image, concept).to_dict()


def _plain(text: str) -> str:
    return normalize("NFC", text).casefold()
