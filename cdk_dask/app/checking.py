"""Check: each tab's next picture, its ticks, and the result in the report."""

from __future__ import annotations

import logging
from typing import Any

from cdk_dask.app.desk import Desk
from cdk_dask.app.session import Session
from cdk_dask.app.tabs import Conflict, Step, Tab, counted
from cdk_dask.errors import CdkError
from cdk_dask.reporting.checked import update_report
from cdk_dask.run_folder.folder import REPORT

ROUND = 30  # pictures
log = logging.getLogger("cdk_dask")


def audit(desk: Desk, tab: Tab) -> Any:
    """The tab keeps its picture until that is judged, and never gets another tab's."""
    with desk.current() as session:
        taken = {other.checking for other in desk.tabs.beside(tab)}
        tab.checking = session.audit.next_row(tab.checking, taken)
        question = None if tab.checking is None else session.audit.question(tab.checking)
        return {
            "version": session.audit.version,
            "round": ROUND,
            "question": question,
            **session.audit.results(),
        }


def audit_answer(desk: Desk, tab: Tab, version: str, id: str, present: list[str] | None) -> Step:
    """Record which of the concepts shown are `present`. None says that the person could not tell."""
    audit, row = desk.session.audit, desk.session.row(id)
    if version != audit.version:
        raise Conflict(
            "The annotations have changed, so a new check has begun. Those ticks were not counted."
        )
    if audit.is_done(row):
        raise Conflict("That picture has been checked already, and its first ticks stand.")
    audit.answer(row, present and _with_parents(desk.session, row, present))
    _report(desk)

    def undo() -> None:
        if desk.session.audit.version != version:
            raise Conflict("The annotations have changed since, so that check is closed.")
        desk.session.audit.withdraw(row)
        tab.checking = row
        _report(desk)

    title = "Left out of the check" if present is None else f"Checked, with {counted(len(present), 'tick')}"
    return Step(title, ", ".join(present or ()), undo, id)


def _with_parents(session: Session, row: int, ticked: list[str]) -> list[str]:
    """Whoever ticks "heron" has said "bird" too."""
    above = {
        session.concepts[c] for name in ticked for c in session.model.tree.ancestors(session.column(name))
    }
    return [*ticked, *above.intersection(session.audit.question(row)["concepts"])]


def _report(desk: Desk) -> None:
    def update() -> None:
        try:
            with desk.current() as session:  # so that no Apply begins meanwhile
                if not desk.is_refitting and session.place.is_current and (desk.folder / REPORT).exists():
                    update_report(desk.folder / REPORT, session.audit.results())
        except (CdkError, OSError) as error:
            log.warning("The report does not show the check yet: %s", error)

    desk.background.submit(update)
