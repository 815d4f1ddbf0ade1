"""Annotations as they will be once the answers so far are applied, and the questions to ask next."""

from __future__ import annotations

import heapq
from collections.abc import Collection as Pairs
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from threading import Lock
from typing import NamedTuple

import numpy as np

from cdk_dask.annotations import Blockwise
from cdk_dask.answers.answers import Answer, Answers, Renaming
from cdk_dask.answers.correction import Correction, shifted
from cdk_dask.answers.log import AnswerLog
from cdk_dask.answers.questions import Question, best_questions
from cdk_dask.api.query import view_order
from cdk_dask.collection.collection import Collection
from cdk_dask.matching import ConceptTree
from cdk_dask.model.correcting import Columns, Uncorrected, as_labels, without_correction
from cdk_dask.model.decision import Decision
from cdk_dask.model.model import Model

Pair = tuple[int, int]  # an image's row and a concept's column
ByRow = dict[int, Answer]  # one concept's answers
HELD_CELLS = 40_000_000  # Of more images x concepts, a concept is read when it is first needed.
_SAMPLE = 20_000  # images that a concept's questions come from, when many concepts need new ones at once
_DEPTH = 10  # the fewest questions that are chosen for a concept at a time
_LITTLE = 0.02  # A concept is settled once so many would mend less than this share of its pictures.


class Progress(NamedTuple):
    answers: int
    asked: int
    unapplied: int
    settled: bool  # whether more answers will add little


class Preview:
    """The `model`'s `written` annotations of a `collection`, or of its `rows`, with the answers in a `log`.

    `top` is as the annotations were made with. Neither store is changed, and nothing is scored before it is
    needed. Only `prepare` is safe beside another thread.
    """

    def __init__(
        self,
        model: Model,
        collection: Collection,
        written: Blockwise | None = None,
        log: AnswerLog | None = None,
        top: int | None = None,
        rows: np.ndarray | None = None,
    ) -> None:
        self._model, self._collection, self._written, self._log = model, collection, written, log
        self._decision, self._concepts = Decision(top), model.by_concept("concepts")
        self._rows = np.arange(len(collection)) if rows is None else rows
        self._keys = collection.rows.keys_at(self._rows)
        self._by_key = np.argsort(self._keys)
        self._names, self._lines_read = model.concepts, 0  # Names change when a concept is renamed.
        self._lock, self._read = Lock(), dict[int, tuple[Columns, int]]()
        self._corrections: dict[int, Correction] = {}
        self._scores: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._ranked: dict[int, tuple[int, list[Question]]] = {}
        self._standing = model.answers
        self.answers, self._implied = self._held, self._held_implied = self._placed(model.answers)
        self.changed: set[int] = set()  # the columns that may differ from the written ones
        self.catch_up()

    @property
    def unapplied(self) -> int:
        """How many pairs have another answer than the model holds."""
        return len(self._unapplied())

    @cached_property
    def is_exact(self) -> bool:
        """Whether applying the answers gives just these scores. It does not if that trains again."""
        if self._model.format < 3 or self._model.manifest.settings.run:
            return False
        sides = (
            side.implied(self._model.tree, self._model.concepts)
            for side in (self._model.answers, self._standing)
        )
        held, standing = (
            {each[1:4] for each in as_labels(side, self._collection, self._concepts).all} for side in sides
        )
        return held == standing

    def prepare(self) -> None:
        """Do the scoring that the first answer or question would wait for."""
        self._load([])
        for base in self._bases.values():
            _ = base.usual

    def answer(self, row: int, column: int, present: bool | None, asked: bool = False) -> set[int]:
        """Say whether the image shows the concept, or with None withdraw the answer. Returns as `catch_up`.

        It was `asked` if the pair came from `next`.
        """
        key, name = int(self._keys[row]), self._names[column]
        if self._log is None:
            return self._take_in([Answer("", key, name, present, asked=asked)])
        [image] = self._collection.rows.ids_at(self._rows[[row]])
        changed = self.catch_up()  # Another writer may have renamed the concept.
        self._log.append(image, self._names[column], present, key, asked)
        return changed | self.catch_up()

    def rename(self, old: str, new: str) -> None:
        """Let a concept's answers follow it to a `new` name in the list. It keeps its column here."""
        assert self._log is not None
        self._log.rename(old, new)
        self.catch_up()

    def catch_up(self) -> set[int]:
        """Read the log's new lines, whoever wrote them. Returns the columns whose scores may have changed."""
        lines = list(islice(self._log.lines().items(), self._lines_read, None)) if self._log else []
        self._lines_read += len(lines)
        news = [each for receipt, each in lines if receipt not in self._model.answers.receipts]
        return self._take_in(news) if news else set()

    def scores(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The scores and the decisions for the concept in `column`."""
        if self._written is not None and column not in self.changed:
            return self._written.column(column)
        if column not in self._scores:
            needed = self._needed(column)
            scores, assigned = self._decided(needed, slice(None))
            # The others are complete too only if they need the same.
            for place in (place for place, c in enumerate(needed) if self._needed(c) == needed):
                self._scores[needed[place]] = scores[:, place].copy(), assigned[:, place].copy()
        return self._scores[column]

    def scores_of(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """One image's scores and decisions for every concept."""
        assert self._written is not None
        [written] = self._written[row : row + 1].blocks()
        scores, assigned = written.scores[0].copy(), written.assigned[0].copy()
        if changed := sorted(self.changed):
            needed = sorted({c for column in changed for c in self._needed(column)})
            found, places = self._decided(needed, slice(row, row + 1)), np.searchsorted(needed, changed)
            scores[changed], assigned[changed] = found[0][0, places], found[1][0, places]
        return scores, assigned

    def next(
        self,
        count: int,
        column: int | None = None,
        skip: Pairs[Pair] = (),
        among: Sequence[int] | None = None,
    ) -> list[Pair]:
        """The `count` most useful open questions, but for `skip`: of one `column`, those `among`, or any."""
        columns = [column] if column is not None else list(among or ())
        self._load(columns)
        columns = columns or sorted(self._read)
        depth = max(_DEPTH, 4 * count // len(columns))  # A concept whose questions are all taken gets more.
        is_hurried = sum(c not in self._ranked for c in columns) > 2
        step = 1 + len(self._rows) // _SAMPLE if is_hurried else 1
        while True:
            lists = {c: self._best(c, depth, [row for row, at in skip if at == c], step) for c in columns}
            best = heapq.nlargest(count, ((q.worth, q.row, c) for c, found in lists.items() for q in found))
            taken = np.bincount([c for *_, c in best], minlength=1).max()
            if taken < depth or depth >= count:
                return [(row, c) for _, row, c in best]
            depth *= 2

    def progress(self, column: int) -> Progress:
        given = [each for (_, c), each in self.answers.items() if c == column]
        settled = False
        if asked := sum(each.asked for each in given):
            questions = self._best(column, _DEPTH, [], 1 + len(self._rows) // _SAMPLE)[:_DEPTH]
            mended = sum(each.worth for each in questions) / self._stakes.mean()
            settled = bool(mended < max(_LITTLE * np.count_nonzero(self.scores(column)[1]), 1))
        return Progress(len(given), asked, sum(c == column for _, c in self._unapplied()), settled)

    def _take_in(self, news: Sequence[Answer | Renaming]) -> set[int]:
        for renaming in (each for each in news if isinstance(each, Renaming)):
            self._names = [{renaming.new: "", renaming.old: renaming.new}.get(n, n) for n in self._names]
        self._standing, before = self._standing.followed_by(self._collection, news), self._implied
        self.answers, self._implied = self._placed(self._standing)
        differing = _differing(before, self._implied)
        vars(self).pop("is_exact", None)
        for column in differing:
            self._corrections.pop(column, None)
            self._ranked.pop(column, None)
        for column in (affected := self._affected(differing)):
            self._scores.pop(column, None)
        self.changed = self._affected(_differing(self._held_implied, self._implied))
        return affected

    def _placed(self, answers: Answers) -> tuple[dict[Pair, Answer], dict[int, ByRow]]:
        """Those about these images by their pairs, and by their concepts with all that they imply."""
        columns = {name: column for column, name in enumerate(self._names)}
        keys = np.array([each.key for each in answers.all], np.uint64)
        rows = self._by_key[np.searchsorted(self._keys, keys, sorter=self._by_key) % len(self._keys)]
        row_of = dict(zip(self._keys[rows].tolist(), rows.tolist(), strict=True))
        here = [each for each in answers.all if each.key in row_of and each.concept in columns]
        implied: dict[int, ByRow] = {}
        for each in Answers(here).implied(self._model.tree, self._names).all:
            implied.setdefault(columns[each.concept], {})[row_of[each.key]] = each
        return {(row_of[each.key], columns[each.concept]): each for each in here}, implied

    def _unapplied(self) -> set[Pair]:
        return {pair for pair, *_ in _said(self._held) ^ _said(self.answers)}

    def _affected(self, columns: set[int]) -> set[int]:
        if columns and self._decision.top:
            return set(range(len(self._names)))
        columns = self._with_groups(columns)
        return columns.union(*map(self._model.tree.ancestors, columns))

    def _needed(self, column: int) -> list[int]:
        """The concepts that this one's scores and decisions depend on."""
        if self._decision.top:
            return list(range(len(self._names)))
        return sorted(self._with_groups({column, *self._model.tree.descendants(column)}))

    def _with_groups(self, columns: set[int]) -> set[int]:
        groups = ({c for branch in group for c in branch} for group in self._model.tree.groups)
        return columns.union(*(members for members in groups if members & columns))

    def _decided(self, columns: list[int], rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """As `Model.score` and then `Decision.assign`, for concepts that depend on no others."""
        self._load(columns)
        (first, last, _), learned = rows.indices(len(self._rows)), self._learned[columns]
        scores, cutoffs = np.empty((2, len(columns), last - first), np.float32).transpose(0, 2, 1)
        certain = self._model.manifest.sets[0].combination.CERTAIN
        for place, column in enumerate(columns):
            read, at = self._read[column]
            scores[:, place], cutoffs[:, place] = read.scores[rows, at], read.cutoffs[rows, at]
            if learned[place] and (correction := self._correction(column)):
                seen = self._base(column).seen(read, at, rows)
                scores[:, place] = shifted(scores[:, place], seen.odds, correction.shift(seen))
            for row, each in self._implied.get(column, {}).items():
                if first <= row < last:
                    scores[row - first, place] = certain[bool(each.present)]
                    learned[place] |= bool(each.present)
        tree = ConceptTree([self._concepts[column] for column in columns])
        scores = self._model.in_tree(scores, tree)
        return scores, self._decision.among(scores, cutoffs, learned, tree)

    def _correction(self, column: int) -> Correction | None:
        """The paper's runs have none: they learn from answers only by training."""
        answers = self._implied.get(column)
        if answers and column not in self._corrections and not self._model.manifest.settings.run:
            place = self._base(column).trained.names.index(self._concepts[column].name)
            self._corrections[column] = self._base(column).fit(*self._read[column], place, answers)
        return self._corrections.get(column)

    def _best(self, column: int, count: int, skipped: list[int], step: int) -> list[Question]:
        depth, found = self._ranked.get(column, (0, []))
        if depth < count or any(each.row in skipped for each in found):
            self._load([column])
            base, read, answers = self._base(column), self._read[column], self._implied.get(column, {})
            seen, correction = base.seen(*read, slice(None, None, step)), self._correction(column)
            asked = base.seen(*read, np.array([row for row, each in answers.items() if each.asked], int))
            stakes = self._stakes[::step].copy()
            stakes[[row // step for row in (*answers, *skipped) if row % step == 0]] = 0
            odds = seen.odds + correction.shift(seen) if correction else seen.odds
            chosen = best_questions(seen, odds, asked, stakes, count, step)
            found = [each._replace(row=each.row * step) for each in chosen]
            self._ranked[column] = count, found
        return found

    def _load(self, columns: Iterable[int]) -> None:
        """Have these concepts in memory, and as many others as fit: first the answered ones."""
        if self._read and self._read.keys() >= set(columns := list(columns)):
            return
        with self._lock:
            if self._read and self._read.keys() >= set(columns):
                return
            commonest = np.argsort(np.negative(self._model.by_concept("positives")), kind="stable").tolist()
            wanted = list(dict.fromkeys([*columns, *self._implied, *self._read, *commonest]))
            wanted = wanted[: max(HELD_CELLS // len(self._rows), len(set(columns)), 1)]
            found: dict[int, tuple[Columns, int]] = {}
            for base in self._bases.values():
                if own := [column for column in wanted if self._base(column) is base]:
                    places = {name: place for place, name in enumerate(base.trained.names)}
                    read = base.read(self._rows, [places[self._concepts[column].name] for column in own])
                    found |= {column: (read, place) for place, column in enumerate(own)}
            self._read = found

    def _base(self, column: int) -> Uncorrected:
        return self._bases[self._model.manifest.concepts[column][1]]

    @cached_property
    def _bases(self) -> dict[str, Uncorrected]:
        model, source = self._model, self._collection
        # What the model learned from answers about other images stays in its scores.
        keep = model.answers.all and not self._held
        entries = (entry if keep else without_correction(entry) for entry in model.manifest.sets)
        order = view_order(model, source)
        return {
            entry.folder: Uncorrected(model.store, entry, model.views, source, order) for entry in entries
        }

    @cached_property
    def _learned(self) -> np.ndarray:
        return self._model.learned

    @cached_property
    def _stakes(self) -> np.ndarray:
        """An error costs an image with few concepts more of its F measure."""
        reads = {id(read): read for read, _ in self._read.values()}
        return 1 / (1 + np.sum([read.expected for read in reads.values()], axis=0))


def _said(answers: dict) -> set[tuple]:
    return {(place, each.present, each.asked) for place, each in answers.items()}


def _differing(before: dict[int, ByRow], after: dict[int, ByRow]) -> set[int]:
    return {c for c in before.keys() | after.keys() if _said(before.get(c, {})) != _said(after.get(c, {}))}
