"""All that the page can ask of the server. Each action's arguments are checked against its annotations.

A reading changes nothing that lasts. A step does, and returns a `Step`: what it did, and its undo.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any

import msgspec

from cdk_dask.app import answering, applying, browsing, checking, managing, why, writing
from cdk_dask.app.desk import Desk
from cdk_dask.app.tabs import Conflict, Tab
from cdk_dask.errors import InputError


def overview(desk: Desk, tab: Tab) -> dict[str, Any]:
    """What the frame of every page shows. `revision` changes whenever any page would."""
    is_refitting = desk.is_refitting
    with desk.current() as session:
        is_working = is_refitting or desk.sidecars.is_working
        return {
            "name": desk.folder.name,
            "note": session.run.note,
            "edition": session.edition,
            "revision": f"{desk.revision} {session.revision} {desk.concepts.stamp} {is_working}",
            "is_working": is_working,
            "images": len(session.ids),
            "concepts": len(session.concepts),
            "chosen": len(desk.concepts.chosen),
            "answers": len(session.preview.answers),
            "unapplied": session.preview.unapplied,
            "has_pictures": bool(desk.pictures.folders),
            "can_edit": session.run.concept_file is not None,
            "no_search": browsing.search_obstacle(session),
            **tab.state(),
        }


def undo(desk: Desk, tab: Tab, target: str) -> None:
    tab.undo(target)


def leave(desk: Desk, tab: Tab) -> None:
    tab.questions, tab.checking = [], None


_READINGS: list[Callable[..., Any]] = [
    *(overview, leave, answering.questions, browsing.pictures, browsing.covers, browsing.photo, why.why),
    *(managing.concepts, managing.concept, managing.concept_names, managing.listed_concept),
    *(checking.audit, applying.applying, writing.writing),
]
_STEPS: list[Callable[..., Any]] = [
    *(undo, answering.answer, answering.skip, managing.choose, managing.edit_concept, checking.audit_answer),
    *(applying.apply, writing.refuse, writing.write_back, writing.undo_write_back),
]
ACTIONS = {action.__name__: action for action in _READINGS + _STEPS}


def call(desk: Desk, name: str, body: bytes) -> Any:
    """Run the action `name` with the JSON object `body` as its arguments."""
    action = ACTIONS[name]
    try:
        arguments = msgspec.structs.asdict(msgspec.json.decode(body, type=_ARGUMENTS[name]))
    except (msgspec.DecodeError, UnicodeError) as error:
        field = (
            re.search(r"(\w+)[^`\w]*`$", str(error)) if isinstance(error, msgspec.ValidationError) else None
        )
        reason = f": “{field[1]}” is missing, too long or of the wrong kind" if field else ""
        raise InputError(f"That was not understood{reason}.") from None
    tab_name, step_name, edition = (arguments.pop(common) for common in _COMMON)
    with desk.current() as session:
        tab = desk.tabs.hear(tab_name)
        if "tab" in signature(action).parameters:
            arguments["tab"] = tab
        if action in _STEPS:
            if edition not in ("", session.edition):
                raise Conflict(
                    "A new run has changed the photos since this page was shown, so that was not saved."
                )
            desk.revision += 1
            if step := action(desk, **arguments):
                tab.took(step_name, step)
            return overview(desk, tab)
    return action(desk, **arguments)  # Some take seconds, and hold the lock only for what needs it.


def _arguments_of(action: Callable[..., Any]) -> type[msgspec.Struct]:
    fields: list[Any] = [
        (p.name, p.annotation) if p.default is Parameter.empty else (p.name, p.annotation, p.default)
        for p in signature(action, eval_str=True).parameters.values()
        if p.name not in ("desk", "tab")
    ]
    fields += [(name, str, "") for name in _COMMON]
    return msgspec.defstruct(action.__name__, fields, forbid_unknown_fields=True)


_COMMON = ("tab", "step", "edition")  # which any request may carry
_ARGUMENTS = {name: _arguments_of(action) for name, action in ACTIONS.items()}
