"""Write-back in the background: its plan, which a person looks over, then the writing or its undo."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cdk_dask.app.session import Session
from cdk_dask.app.tabs import Conflict, counted
from cdk_dask.archive.sidecar import as_keyword
from cdk_dask.archive.write_back import KeywordChanges, refuse_keywords, refused_keywords, write_back
from cdk_dask.drafting.held_back import held_back
from cdk_dask.errors import CdkError


@dataclass
class Plan:
    """By keyword: the rows of the photos that would get it, the least sure first, and the `refused`."""

    session: Session
    changes: KeywordChanges
    rows: dict[str, list[int]]
    refused: dict[str, set[int]]
    held_back: dict[str, str]  # the concepts that are never written, and why
    version: str = field(default_factory=lambda: secrets.token_hex(8))

    @classmethod
    def of(cls, session: Session) -> Plan:
        changes = write_back(session.folder, dry_run=True)
        row_of = {key: row for row, key in enumerate(session.written.keys.tolist())}
        wanted, refused = (
            {word: [row_of[key] for key in keys if key in row_of] for word, keys in by_word.items()}
            for by_word in (changes.by_keyword(), refused_keywords(session.folder))
        )
        rows = {
            word: list(dict.fromkeys(wanted.get(word, []) + refused.get(word, [])))
            for word in wanted | refused
        }
        concepts = session.model.by_concept("concepts")
        for column, concept in enumerate(concepts):
            if own := rows.get(as_keyword(concept.levels)):
                own.sort(key=session.written.column(column)[0].__getitem__)
        barred = defaultdict(set, {word: set(own) for word, own in refused.items()})
        return cls(session, changes, rows, barred, held_back(session.collection, concepts))

    def pairs(self) -> set[tuple[str, int]]:
        return {
            (word, row) for word, rows in self.rows.items() for row in rows if row not in self.refused[word]
        }


class Sidecars:
    """`plan` is None while there is work under way, and after a failure, which `obstacle` then gives."""

    def __init__(self, folder: Path, background: Executor) -> None:
        self._folder, self._background = folder, background
        self._job: Future[None] | None = None
        self.planned_for: Session | None = None
        self.plan: Plan | None = None
        self.doing, self.obstacle, self.writes = "", "", 0
        self.result: dict[str, Any] | None = None

    @property
    def is_working(self) -> bool:
        return self._job is not None and not self._job.done()

    def look(self, session: Session) -> None:
        self._start(session, "Reading your photos’ keywords…", None)

    def write(self, session: Session, version: str) -> None:
        """Only what the plan of this `version` showed."""
        seen = self._plan()
        if seen.version != version:
            raise Conflict("The keywords have changed since this page showed them. Look them over again.")

        def job() -> dict[str, Any]:
            if not Plan.of(session).pairs() <= seen.pairs():
                raise Conflict("The photos or their sidecars have changed. Look the keywords over again.")
            return _outcome("Written", write_back(self._folder))

        self._start(session, "Writing the sidecars…", job)

    def undo(self, session: Session, writes: int) -> None:
        """The last write-back, if there has been none since there were so many `writes`."""
        if writes != self.writes:
            raise Conflict("The sidecars have been written again since, so that was not undone.")
        self._start(
            session,
            "Undoing the last write…",
            lambda: _outcome("Undone", write_back(self._folder, undo=True)),
        )

    def rows(self, keyword: str) -> list[int]:
        return self.plan.rows.get(keyword, []) if self.plan else []

    def refused(self, keyword: str) -> set[int]:
        return self.plan.refused[keyword] if self.plan else set()

    def refuse(self, session: Session, keyword: str, rows: list[int], refused: bool) -> None:
        plan = self._plan()
        refuse_keywords(
            self._folder, [(key, keyword) for key in session.written.keys[rows].tolist()], refused
        )
        (plan.refused[keyword].update if refused else plan.refused[keyword].difference_update)(rows)

    def _plan(self) -> Plan:
        if self.plan is None:
            raise CdkError(self.obstacle or "The sidecars are busy. Try again when that is done.")
        return self.plan

    def _start(self, session: Session, doing: str, job: Callable[[], dict[str, Any]] | None) -> None:
        if self.is_working:
            raise CdkError("The sidecars are busy. Try again when that is done.")

        def work() -> None:
            try:
                self.result = job() if job else self.result
            except (CdkError, OSError) as error:
                self.result = {"said": "That did not work.", "detail": str(error), "failed": True}
            try:
                self.plan, self.obstacle = Plan.of(session), ""
            except (CdkError, OSError) as error:
                self.obstacle = str(error)

        self.plan, self.planned_for, self.doing = None, session, doing
        self.obstacle, self.writes = (
            "The app met an error. Its terminal shows the details.",
            self.writes + bool(job),
        )
        self._job = self._background.submit(work)
        self._job.add_done_callback(Future.result)  # which logs what nothing caught


def _outcome(verb: str, changes: KeywordChanges) -> dict[str, Any]:
    done = [
        f"{counted(sum(map(len, words.values())), 'keyword')} {how} {counted(len(words), 'photo')}"
        for how, words in (("added to", changes.added), ("taken from", changes.withdrawn))
        if words
    ]
    left = [f"{image}: {reason}" for image, reason in changes.left.items()]
    detail = f"Left as they were: {counted(len(left), 'photo')}, such as {left[0]}." if left else None
    return {"said": f"{verb}: {', and '.join(done)}." if done else "No keyword changed.", "detail": detail}
