"""One run as the app holds it: what was written, corrected by the answers given since."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from xxhash import xxh3_64_hexdigest

from cdk_dask.annotations import NOT_KEPT
from cdk_dask.answers.audit import Audit
from cdk_dask.answers.log import ANSWERS, AnswerLog
from cdk_dask.api.preview import Preview
from cdk_dask.errors import InputError
from cdk_dask.run_folder.folder import RunFolder

GOAL = 10  # answers a concept, which bring most of the gain
LISTS = ("assigned", "added", "doubted", "others")


class Change(NamedTuple):
    """The rows of the images that gained a concept, and of those that lost it."""

    added: np.ndarray
    removed: np.ndarray

    @classmethod
    def between(cls, before: np.ndarray, after: np.ndarray) -> Change:
        return cls(np.flatnonzero(after > before), np.flatnonzero(before > after))

    @property
    def size(self) -> int:
        return len(self.added) + len(self.removed)


class Session:
    """Not safe for several threads. Rows and ids hold for as long as `edition` is the same."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.place = folder, RunFolder(folder)
        self.stamp, self.run = self.place.stamp, self.place.open()
        self.model, self.collection, self.written = self.run.model, self.run.collection, self.run.scores
        self.ids, self.concepts = self.written.ids, list(self.written.concepts)
        self.rows = {image: row for row, image in enumerate(self.ids)}
        self.columns = {concept: column for column, concept in enumerate(self.concepts)}
        self.edition = xxh3_64_hexdigest("\n".join(self.ids).encode() + self.written.keys.tobytes())
        self._top = top = self.place.options.top if self.place.options else None
        self.preview = Preview(self.model, self.collection, self.written, AnswerLog(folder / ANSWERS), top)
        self.revision = 0
        self._changes: dict[int, Change] = {}
        self._settled: dict[int, bool] = {}
        self._answered: Counter[int] | None = None
        self.catch_up()

    def catch_up(self) -> None:
        """Take in the log's new answers, which another server may have written."""
        self._forget(self.preview.catch_up())

    def row(self, image: str) -> int:
        if image not in self.rows:
            raise InputError(f"There is no photo “{image}” in this run.")
        return self.rows[image]

    def column(self, concept: str) -> int:
        if concept not in self.columns:
            raise InputError(f"There is no concept “{concept}” in this run.")
        return self.columns[concept]

    @cached_property
    def matches(self) -> sparse.csc_array:
        """Images x concepts: a tag names the concept."""
        return sparse.csc_array(self.model.matcher.match(self.collection.tags))

    @cached_property
    def audit(self) -> Audit:
        return Audit(self.folder, self.written, self.written.keys, self.matches)

    def tags(self, rows: Sequence[int]) -> list[list[str]]:
        """These images' tags and captions."""
        return self.collection.tags.take(np.asarray(rows, int)).to_lists()

    def said(self, row: int, column: int) -> bool | None:
        answer = self.preview.answers.get((row, column))
        return answer and answer.present

    def answer(self, row: int, column: int, present: bool | None, asked: bool) -> dict[str, Change]:
        """Put the answer on disk, and return what it changed, by concept."""
        stands_alone = self.model.tree.is_flat and not self._top
        before = {c: self.change(c) for c in self.preview.changed if c == column or not stands_alone}
        self._forget(affected := self.preview.answer(row, column, present, asked))
        changes = {}
        for each in affected & {column} if stands_alone else affected:
            was = _flags(self.written.assigned, each)
            if each in before:
                was[before[each].added], was[before[each].removed] = True, False
            changes[self.concepts[each]] = Change.between(was, self.preview.scores(each)[1])
        return changes

    def change(self, column: int) -> Change:
        """How a concept's images differ from those written."""
        if column not in self._changes:
            written = _flags(self.written.assigned, column)
            now = self.preview.scores(column)[1] if column in self.preview.changed else written
            self._changes[column] = Change.between(written, now)
        return self._changes[column]

    def changes_since(self, earlier: Session) -> dict[str, Change]:
        """How the written annotations differ from those of an `earlier` session of the same edition."""

        def images(session: Session, concept: str) -> np.ndarray:
            column = session.columns.get(concept)
            return (
                np.zeros(len(self.ids), bool) if column is None else _flags(session.written.assigned, column)
            )

        names = self.columns | earlier.columns
        return {name: Change.between(images(earlier, name), images(self, name)) for name in names}

    def members(self, column: int, kind: str) -> np.ndarray:
        """Which images belong to one of a concept's `LISTS`."""
        assigned, tagged = self.preview.scores(column)[1], _flags(self.matches, column)
        if kind in ("added", "doubted"):
            return assigned > tagged if kind == "added" else tagged > assigned
        return assigned if kind == "assigned" else ~assigned

    def counts(self, column: int) -> dict[str, int]:
        """The length of each of a concept's `LISTS`."""
        assigned, tagged, both = self._written_counts[:, column].tolist()
        if column in self.preview.changed:
            (added, removed), named = self.change(column), _flags(self.matches, column)
            assigned += len(added) - len(removed)
            both += int(named[added].sum() - named[removed].sum())
        return dict(
            zip(LISTS, (assigned, assigned - both, tagged - both, len(self.ids) - assigned), strict=True)
        )

    def progress(self, column: int) -> dict[str, Any]:
        """How many answers a concept has, and whether more would add little."""
        if self._answered is None:
            self._answered = Counter(column for _, column in self.preview.answers)
        if self._answered[column] and column not in self._settled:
            self._settled[column] = self.preview.progress(column).settled
        return {
            "answers": self._answered[column],
            "goal": GOAL,
            "is_settled": self._settled.get(column, False),
        }

    def items(self, cells: Sequence[tuple[int, int]]) -> list[dict[str, Any]]:
        """How each pair of a row and a column stands. A column below 0 stands for the image alone."""
        found: list[dict[str, Any]] = [{"id": self.ids[row], "concept": None} for row, _ in cells]
        for column in {column for _, column in cells if column >= 0}:
            (scores, assigned), tagged = self.preview.scores(column), _flags(self.matches, column)
            for item, (row, own) in zip(found, cells, strict=True):
                if own == column:
                    item |= self.item(row, column, scores[row], assigned[row], tagged[row])
        return found

    def item(self, row: int, column: int, score: float, assigned: bool, tagged: bool) -> dict[str, Any]:
        facts = {"score": score if score > NOT_KEPT else None, "assigned": assigned, "tagged": tagged}
        return {
            "id": self.ids[row],
            "concept": self.concepts[column],
            "answer": self.said(row, column),
            **facts,
        }

    @cached_property
    def _written_counts(self) -> np.ndarray:
        assigned = self.written.assigned
        return np.array([cells.sum(axis=0) for cells in (assigned, self.matches, assigned * self.matches)])

    def _forget(self, columns: Iterable[int]) -> None:
        for column in columns:
            self._changes.pop(column, None)
            self._settled.pop(column, None)
            self._answered, self.revision = None, self.revision + 1


def _flags(cells: sparse.csc_array, column: int) -> np.ndarray:
    flags = np.zeros(cells.shape[0], bool)
    span = slice(*cells.indptr[column : column + 2])
    flags[cells.indices[span]] = cells.data[span]
    return flags
