"""Concepts: how each stands, choosing some, and changing the list."""

from __future__ import annotations

from typing import Any

import msgspec

from cdk_dask.app.desk import Desk
from cdk_dask.app.tabs import Conflict, Step
from cdk_dask.errors import InputError
from cdk_dask.matching import Concept


class Form(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A concept as the page edits it. `path` ends with its own name."""

    path: tuple[str, ...]
    synonyms: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    description: str = ""

    @classmethod
    def of(cls, concept: Concept) -> Form:
        return cls(concept.levels, concept.synonyms, concept.excluded, concept.description)


def concepts(desk: Desk) -> Any:
    """Those of the model, as the list now has them, and those that wait for Apply."""
    with desk.current() as session:
        found = [_facts(desk, column) for column in range(len(session.concepts))]
        new = [_words(each) | {"listed": each.name, "waits": "added"} for each in desk.concepts.added]
        return {"concepts": found + new, "obstacle": desk.concepts.obstacle}


def concept(desk: Desk, name: str) -> Any:
    with desk.current() as session:
        facts = _facts(desk, session.column(name))
        return facts | {"answered": facts["progress"]["answers"], "text_off": name in session.model.text_off}


def concept_names(desk: Desk) -> Any:
    with desk.current():
        return [_words(each) for each in sorted(desk.concepts.learned, key=lambda each: each.name.casefold())]


def listed_concept(desk: Desk, name: str) -> Form:
    with desk.current():
        if (found := desk.concepts.listed.get(name)) is None:
            raise InputError(desk.concepts.obstacle or f"The concept file does not list “{name}”.")
        return Form.of(found)


def choose(desk: Desk, name: str, chosen: bool) -> Step:
    if name not in desk.concepts.listed:
        raise InputError(f"The concept file does not list “{name}”.")
    desk.concepts.choose(name, chosen)
    count = len(desk.concepts.chosen)
    effect = f"Answer asks about the {count:,} starred." if count else "Answer asks about every concept."
    return Step(
        f"{'Starred' if chosen else 'Unstarred'} “{name}”",
        effect,
        lambda: desk.concepts.choose(name, not chosen),
    )


def edit_concept(desk: Desk, name: str | None, before: Form | None, after: Form | None) -> Step:
    """Add a concept, change the one called `name`, or remove it. `before` is how the page showed it."""
    _check_not_refitting(desk)
    old = None if name is None else desk.concepts.listed.get(name)
    if (old and Form.of(old)) != before or not (before or after):
        raise Conflict("That concept has just been changed elsewhere. Open it again.")
    new = _concept(after) if after else None
    restore = desk.concepts.edit(old, new)
    if old and new:
        is_renamed = old.word != new.word
        title = f"Renamed “{old.word}” to “{new.word}”" if is_renamed else f"Changed “{old.word}”"
    else:
        title = f"Added “{new.word}”" if new else f"Removed “{name}”"

    def undo() -> None:
        _check_not_refitting(desk)
        restore(desk.concepts)

    return Step(title, "That takes effect with Apply.", undo)


def _check_not_refitting(desk: Desk) -> None:
    if desk.is_refitting:
        raise InputError("Apply is at work. Change the concepts when it is done.")


def _concept(form: Form) -> Concept:
    if not (form.path and all(level.strip() for level in form.path)):
        raise InputError("A concept needs a name.")
    path = form.path if len(form.path) > 1 else ()
    return Concept(form.path[-1], form.synonyms, form.excluded, " ".join(form.description.split()), path=path)


def _facts(desk: Desk, column: int) -> dict[str, Any]:
    session, learned, listed = desk.session, desk.concepts.learned[column], desk.concepts.successors[column]
    return {
        **_words(listed or learned),
        **session.counts(column),
        "name": learned.name,
        "listed": listed and listed.name,
        "waits": desk.concepts.waits(column),
        "is_chosen": column in desk.concepts.chosen,
        "progress": session.progress(column),
    }


def _words(concept: Concept) -> dict[str, Any]:
    return {"name": concept.name, **msgspec.structs.asdict(Form.of(concept))}
