"""Questions, answers, and what an answer changed."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from cdk_dask.api.preview import HELD_CELLS
from cdk_dask.app.desk import Desk
from cdk_dask.app.session import Change, Session
from cdk_dask.app.tabs import Conflict, Step, Tab, counted

Count = Annotated[int, msgspec.Meta(ge=1, le=100)]
Pairs = tuple[tuple[str, str], ...]  # an image's id and a concept's name
_WORDS = {True: "Yes", False: "No", None: "withdrawn"}


def questions(desk: Desk, tab: Tab, count: Count, concept: str | None = None, shown: Pairs = ()) -> Any:
    """Those `shown`, while one is open. Else the most useful of one concept that no other tab has."""
    with desk.current() as session:
        among = [session.column(concept)] if concept else desk.concepts.asked()
        cells, skipped, following = _cells(session, shown), set(_cells(session, desk.skipped)), None
        if all(cell in skipped or session.said(*cell) is not None for cell in cells):
            taken = skipped.union(*(_cells(session, other.questions) for other in desk.tabs.beside(tab)))
            unsettled = [column for column in among if not session.progress(column)["is_settled"]]
            best = session.preview.next(2, skip=taken, among=_affordable(session, unsettled or among))
            cells = session.preview.next(count, best[0][1], taken) if best and count > 1 else best[:1]
            following = session.ids[best[1][0]] if len(best) > 1 and count == 1 else None
        tab.questions = [(session.ids[row], session.concepts[column]) for row, column in cells]
        # No score is given, since it would sway the answer.
        items = [
            {
                "id": id,
                "concept": name,
                "tags": tags,
                "answer": session.said(*cell),
                "skipped": cell in skipped,
            }
            for cell, (id, name), tags in zip(
                cells, tab.questions, session.tags([r for r, _ in cells]), strict=True
            )
        ]
        return {
            "items": items,
            "likely_next": following,
            "description": cells and desk.concepts.learned[cells[0][1]].description or None,
            "progress": session.progress(cells[0][1]) if cells else None,
            "settled": sum(session.progress(column)["is_settled"] for column in among),
            "concepts": len(among),
        }


def answer(
    desk: Desk,
    id: str,
    concept: str,
    present: bool | None,
    asked: bool = False,
    replaces: bool | None | Literal["any"] = "any",
) -> Step | None:
    """`asked` says that it was our question, and `replaces` which answer the page showed."""
    session = desk.session
    row, column = session.row(id), session.column(concept)
    earlier, standing = session.preview.answers.get((row, column)), session.said(row, column)
    if standing == present:
        return None
    if replaces not in ("any", standing):
        raise Conflict(f"Another tab has just made that answer “{_WORDS[standing]}”. It was left so.")
    # A change of mind about our own question is still an answer to it.
    changes = session.answer(row, column, present, asked or bool(earlier and earlier.asked))
    moved = {name: Change(*(rows[rows != row] for rows in change)) for name, change in changes.items()}

    def undo() -> None:
        now = desk.session
        if concept not in now.columns or now.said(row, now.column(concept)) != present:
            raise Conflict(f"That answer about “{concept}” has been changed since, so it was not undone.")
        now.answer(row, now.column(concept), standing, bool(earlier and earlier.asked))

    title = (
        f"Withdrew the answer about “{concept}”" if present is None else f"{_WORDS[present]} for “{concept}”"
    )
    return Step(title, _effect(concept, changes, moved, row), undo, id, moved)


def skip(desk: Desk, id: str, concept: str) -> Step:
    """Do not ask this again until the next start."""
    desk.session.row(id), desk.session.column(concept)
    desk.skipped.add((id, concept))
    return Step(f"Skipped for “{concept}”", undo=lambda: desk.skipped.discard((id, concept)), image=id)


def _effect(concept: str, changes: dict[str, Change], moved: dict[str, Change], row: int) -> str:
    """The other concepts that this image gained or lost, and the other images that followed."""
    sentences = []
    for side, verb in enumerate(("gained", "lost")):
        if names := [
            f"“{name}”" for name, change in changes.items() if name != concept and row in change[side]
        ]:
            sentences.append(f"It also {verb} {', '.join(names)}.")
    added, removed = (len({r for change in moved.values() for r in change[side].tolist()}) for side in (0, 1))
    if added and removed:
        sentences.append(f"Also added {counted(added, 'photo')} and removed {removed:,}.")
    elif added or removed:
        sentences.append(
            f"Also {'added' if added else 'removed'} {counted(added or removed, 'similar photo')}."
        )
    return " ".join(sentences) or "No other photo changed."


def _affordable(session: Session, columns: list[int]) -> list[int]:
    """Of more concepts than fit in memory, the commonest."""
    sizes = np.diff(session.written.assigned.indptr)
    return sorted(columns, key=lambda column: -sizes[column])[: max(HELD_CELLS // len(session.ids), 1)]


def _cells(session: Session, pairs: Any) -> list[tuple[int, int]]:
    """A concept may have gone with an Apply."""
    return [(session.row(id), session.columns[name]) for id, name in pairs if name in session.columns]
