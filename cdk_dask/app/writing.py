"""Write: the keywords that would go into the sidecars, refusing some, writing and undoing."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from cdk_dask.app.desk import Desk
from cdk_dask.app.sidecars import Plan
from cdk_dask.app.tabs import Conflict, Step, counted
from cdk_dask.archive.write_back import can_undo

_SAMPLES = 6  # pictures of each keyword


def writing(desk: Desk, afresh: bool = False) -> Any:
    """`afresh` tries again where no plan could be made."""
    with desk.current() as session:
        sidecars, must_apply = desk.sidecars, _must_apply(desk)
        is_due = sidecars.planned_for is not session or (afresh and sidecars.plan is None)
        if not (sidecars.is_working or must_apply) and is_due:
            sidecars.look(session)
            desk.revision += 1
        is_working = sidecars.is_working
        plan = None if is_working or must_apply else sidecars.plan
        return {
            "working": sidecars.doing if is_working else None,
            "must_apply": must_apply,
            "obstacle": None if plan else sidecars.obstacle,
            "result": None if is_working else sidecars.result,
            "writes": sidecars.writes,
            "can_undo": not is_working and can_undo(desk.folder),
            "folder": ", ".join(session.collection.picture_folders),
            "plan": plan and _shown(plan),
        }


def refuse(desk: Desk, keyword: str, id: str | None, refused: bool) -> Step:
    """For one photo, or with no `id` for all that would get the keyword."""
    sidecars = desk.sidecars
    meant = sidecars.rows(keyword) if id is None else [desk.session.row(id)]
    rows = [row for row in meant if (row in sidecars.refused(keyword)) != refused]
    sidecars.refuse(desk.session, keyword, rows, refused)
    title = f"{'Refused' if refused else 'Allowed'} “{keyword}” for {counted(len(rows), 'photo')}"
    return Step(title, undo=lambda: sidecars.refuse(desk.session, keyword, rows, not refused), image=id)


def write_back(desk: Desk, version: str) -> Step:
    if _must_apply(desk):
        raise Conflict(
            "There are new answers or concepts. Apply them first, so that no keyword goes against one."
        )
    desk.sidecars.write(desk.session, version)
    writes = desk.sidecars.writes
    return Step("Write", None, lambda: desk.sidecars.undo(desk.session, writes))


def undo_write_back(desk: Desk, writes: int) -> Step:
    desk.sidecars.undo(desk.session, writes)
    return Step("Undo the last write", None)


def _must_apply(desk: Desk) -> bool:
    return bool(desk.is_refitting or desk.session.preview.unapplied or desk.concepts.waiting())


def _shown(plan: Plan) -> dict[str, Any]:
    ids, pairs, withdrawn = plan.session.ids, plan.pairs(), defaultdict(list)
    for image, words in plan.changes.withdrawn.items():
        for word in words:
            withdrawn[word].append(image)
    keywords = [
        {
            "keyword": word,
            "added": len(rows),
            "refused": len(plan.refused[word]),
            "items": [{"id": ids[row], "refused": row in plan.refused[word]} for row in rows[:_SAMPLES]],
        }
        for word, rows in sorted(plan.rows.items(), key=lambda each: (-len(each[1]), each[0]))
        if rows
    ]
    return {
        "version": plan.version,
        "keywords": keywords,
        "added": len(pairs),
        "photos": len({row for _, row in pairs}),
        "withdrawn": [
            {"keyword": word, "count": len(own), "ids": own[:4]} for word, own in withdrawn.items()
        ],
        "held_back": [f"{name} ({why})" for name, why in plan.held_back.items()],
        "held": sum(map(len, plan.changes.held.values())),
        "left": [f"{image}: {reason}" for image, reason in list(plan.changes.left.items())[:20]],
        "left_count": len(plan.changes.left),
    }
