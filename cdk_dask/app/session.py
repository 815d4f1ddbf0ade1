"""One run as the app holds it: what was written, corrected by the answers given since."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.annotations import concept_column
from cdk_dask.answers.log import ANSWERS, AnswerLog
from cdk_dask.answers.questions import Questions
from cdk_dask.errors import InputError
from cdk_dask.run_folder.folder import RunFolder


class Session:
    """Not safe for several threads. Images and concepts go by name, which outlives a refit."""

    def __init__(self, folder: Path) -> None:
        self.run = RunFolder(folder).open()
        self.model, self.collection = self.run.model, self.run.collection
        self.written = self.run.scores[:]
        self.ids, self.concepts = self.written.ids, list(self.written.concepts)
        self.rows = {image: row for row, image in enumerate(self.ids)}
        self._columns = {concept: column for column, concept in enumerate(self.concepts)}
        self.keys, self._log, self._lines_read = self.run.scores.keys, AnswerLog(folder / ANSWERS), 0
        self._rows_by_key = {key: row for row, key in enumerate(self.keys.tolist())}
        self._questions = Questions(self.model, self.collection, self.written.scores, self.written.assigned)
        self.answers = dict(self._questions.answers)
        self._scores: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._counts: dict[int, dict[str, int]] = {}
        self._skipped: set[tuple[int, int]] = set()
        self.catch_up()

    def catch_up(self) -> None:
        """Take in the log's new answers, which another server may have written."""
        news = list(islice(self._log.lines().items(), self._lines_read, None))
        self._lines_read += len(news)
        for receipt, said in news:
            row = self._rows_by_key.get(said.key) if said.key else self.rows.get(said.id)
            if (
                row is not None
                and said.concept in self._columns
                and receipt not in self.model.answers.receipts
            ):
                column = self._columns[said.concept]
                self._questions.answer(row, column, said.present)
                self._scores.pop(column, None)
                self._counts.pop(column, None)
        if news:
            self.answers = dict(self._questions.answers)

    def row(self, image: str) -> int:
        if image not in self.rows:
            raise InputError(f"The collection has no image {image!r}.")
        return self.rows[image]

    def column(self, concept: str) -> int:
        return concept_column(self.concepts, concept)

    @cached_property
    def matches(self) -> sparse.csc_array:
        """Images x concepts: a tag names the concept."""
        return self.model.matcher.match(self.collection.tags).tocsc()

    def progress(self) -> dict[str, int]:
        """How many answers stand, and how many changes to them the written annotations lack."""
        return {"answers": len(self.answers), "unapplied": self._questions.unapplied}

    def scores(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """A concept's scores and decisions."""
        if column not in self._scores:
            self._scores[column] = self._questions.scores(column)
        return self._scores[column]

    def lists(self, column: int) -> dict[str, np.ndarray]:
        """Which images belong to each of a concept's lists."""
        assigned = np.ascontiguousarray(self.scores(column)[1])
        tagged = self.matches[:, [column]].toarray().ravel()
        return {
            "assigned": assigned,
            "added": assigned & ~tagged,
            "doubted": tagged & ~assigned,
            "others": ~assigned,
        }

    def counts(self, column: int) -> dict[str, int]:
        """The length of each of `lists`."""
        if column not in self._counts:
            self._counts[column] = {name: int(np.count_nonzero(x)) for name, x in self.lists(column).items()}
        return self._counts[column]

    def tags(self, rows: Sequence[int]) -> list[list[str]]:
        """These images' tags and captions."""
        return self.collection.tags.take(np.asarray(rows, int)).to_lists()

    def ask(self, count: int, concept: str | None, one_concept: bool) -> list[dict[str, Any]]:
        """The most useful questions: about `concept`, or any. With `one_concept`, all about the same one."""
        column = None if concept is None else self.column(concept)
        if one_concept and column is None:
            column = next((column for _, column in self._questions.next(1, None, self._skipped)), None)
        cells = self._questions.next(count, column, self._skipped)
        return [
            {"id": self.ids[row], "concept": self.concepts[column], "tags": tags}
            for (row, column), tags in zip(cells, self.tags([row for row, _ in cells]), strict=True)
        ]

    def answer(self, image: str, concept: str, present: bool | None) -> bool | None:
        """Put the answer on disk, and return the one that it replaces."""
        earlier = self.answers.get((self.row(image), self.column(concept)))
        self._log.append(image, concept, present, int(self.keys[self.row(image)]))
        self.catch_up()
        return earlier

    def undo(self, image: str, concept: str, given: bool | None, earlier: bool | None) -> None:
        """Go back from the answer `given` to the `earlier` one, unless someone has answered otherwise."""
        if self.answers.get((self.row(image), self.column(concept))) != given:
            raise InputError("That answer has since been changed in another tab, so it was left as it is.")
        self.answer(image, concept, earlier)

    def skip(self, image: str, concept: str) -> None:
        """Do not ask this again until the next start or refit."""
        self._skipped.add((self.row(image), self.column(concept)))
