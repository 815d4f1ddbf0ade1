"""Apply: what it would change, the refit, and what it did change."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from cdk_dask.app.desk import Desk
from cdk_dask.app.refitting import Refitting
from cdk_dask.app.session import Change, Session
from cdk_dask.app.tabs import Step
from cdk_dask.errors import CdkError
from cdk_dask.run_folder.folder import REPORT, RunFolder

_SAMPLES = 4  # pictures of each change
_INEXACT = "This model learns from answers as it trains, so Apply may change more than is shown here."


def applying(desk: Desk) -> Any:
    # First, since the session follows a refit only once that has ended.
    progress = {"state": "idle"} if desk.refitting is None else desk.refitting.progress()
    with desk.current() as session:
        pending = {session.concepts[column]: session.change(column) for column in session.preview.changed}
        return progress | {
            "pending": _rows(session, pending),
            "applied": _rows(session, desk.applied or {}),
            "edits": [{"name": name, "waits": waits} for name, waits in desk.concepts.waiting()],
            "is_current": _are_files_current(session),
            "obstacle": desk.concepts.obstacle or (None if session.preview.is_exact else _INEXACT),
        }


def apply(desk: Desk) -> Step | None:
    if desk.is_refitting:
        return None
    if desk.refitting is not None:
        desk.refitting.stop()
    desk.refitting, desk.applied = Refitting(desk.folder, _outputs(desk.session.place)), None
    return Step("Apply", None)


def _outputs(place: RunFolder) -> dict[str, Path]:
    assert place.record is not None
    return {"annotations": Path(place.path(place.record.annotations)), "report": Path(place.path(REPORT))}


def _are_files_current(session: Session) -> bool:
    with suppress(CdkError):
        if (place := RunFolder(session.folder)).is_current:
            return all(path.exists() for path in _outputs(place).values())
    return False


def _rows(session: Session, changes: dict[str, Change]) -> list[dict[str, Any]]:
    """The concepts that change, the most first."""
    return [
        {"concept": name}
        | {
            side: {"count": len(rows), "ids": [session.ids[row] for row in rows[:_SAMPLES]]}
            for side, rows in change._asdict().items()
        }
        for name, change in sorted(changes.items(), key=lambda each: (-each[1].size, each[0]))
        if change.size
    ]
