"""The questions that would improve some annotations most, and what their answers change at once."""

from __future__ import annotations

import heapq
from collections.abc import Collection as Pairs
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.special import expit

from cdk_dask.answers.correction import Correction, features_of, log_odds, scales_of
from cdk_dask.collection.collection import Collection

if TYPE_CHECKING:
    from cdk_dask.model.model import Model

Pair = tuple[int, int]  # an image's row and a concept's column
CANDIDATES = 200  # images near a concept's cut-off, among which its questions are chosen
NEARNESS = 1.5  # how far from its cut-off a pair can be, in log odds, and still be moved across
MOVED = 0.03  # the errors that a unit of variance costs there, against one that an answer mends itself
_CURVATURE = 0.2  # p (1 - p) of a typical question
_MARGIN_ODDS = 2.0  # the log odds that a unit of an SVM's margin stands for
_SAMPLE = 20_000  # images that a concept's questions come from, when many concepts need new ones at once


class Questions:
    """`scores` and `assigned` are the `model`'s annotations of a `collection`, or of those of its `rows`.

    An answer here changes neither store. Nothing is computed before it is needed.
    """

    def __init__(
        self,
        model: Model,
        collection: Collection,
        scores: np.ndarray,
        assigned: np.ndarray,
        rows: np.ndarray | None = None,
    ) -> None:
        self._model, self._collection, self._scores, self._assigned = model, collection, scores, assigned
        self._rows = np.arange(len(collection)) if rows is None else rows
        self._is_margin = bool(model.manifest.settings.run)
        held = model.answers.matrix(collection.rows.keys_at(self._rows), model.concepts)
        self._held: list[dict[int, bool]] = [{} for _ in model.concepts]
        for row, column, sign in zip(*(part.tolist() for part in sparse.find(held)), strict=True):
            self._held[column][row] = sign > 0
        self._standing = [dict(answers) for answers in self._held]
        self._ranked: dict[int, tuple[int, list[tuple[float, int]]]] = {}

    @property
    def answers(self) -> Mapping[Pair, bool]:
        """Every answer that stands: the model's own, and those given since."""
        return {(row, c): said for c, answers in enumerate(self._standing) for row, said in answers.items()}

    @property
    def unapplied(self) -> int:
        """How many pairs have another answer than the model holds."""
        sides = zip(self._held, self._standing, strict=True)
        return sum(len({row for row, _ in held.items() ^ standing.items()}) for held, standing in sides)

    def answer(self, row: int, column: int, present: bool | None) -> None:
        """Say whether the image in `row` shows the concept in `column`. None withdraws an answer."""
        self._standing[column].pop(row, None)
        if present is not None:
            self._standing[column][row] = present
        self._ranked.pop(column, None)

    def scores(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The scores and the decisions for the concept in `column`, given all the answers."""
        if self._standing[column] == self._held[column]:
            return self._scores[:, column], self._assigned[:, column]
        odds, margins = self._corrected(column)
        scores, assigned = odds / _MARGIN_ODDS if self._is_margin else expit(odds), margins >= 0
        rows, said = _listed(self._standing[column])
        scores[rows], assigned[rows] = np.take(self._model.manifest.sets[0].combination.CERTAIN, said), said
        return scores.astype(np.float32), assigned

    def next(self, count: int, column: int | None = None, skip: Pairs[Pair] = ()) -> list[Pair]:
        """The `count` most useful open questions, of all concepts or the one in `column`, but for `skip`."""
        columns = range(len(self._standing)) if column is None else [column]
        depth = max(
            8, 4 * count // len(columns)
        )  # at first; a concept whose questions are all taken has more
        is_hurried = sum(c not in self._ranked for c in columns) > 2
        step = 1 + len(self._rows) // _SAMPLE if is_hurried else 1
        while True:
            lists = {c: self._best(c, depth, [row for row, at in skip if at == c], step) for c in columns}
            best = heapq.nlargest(
                count, ((worth, row, c) for c, found in lists.items() for worth, row in found)
            )
            taken = np.bincount([c for *_, c in best], minlength=1).max()
            if taken < depth or depth >= count:
                return [(row, c) for _, row, c in best]
            depth *= 2

    def _best(self, column: int, count: int, skipped: list[int], step: int) -> list[tuple[float, int]]:
        depth, found = self._ranked.get(column, (0, []))
        if depth < count or any(row in skipped for _, row in found):
            odds, margins = self._corrected(column, step)
            answered, stakes = _listed(self._standing[column])[0], self._stakes[::step].copy()
            stakes[_sampled([*answered, *skipped], step)] = 0
            rows, shares = candidates(margins, stakes, count)
            features = self._features(rows * step, column), self._features(answered, column)
            chosen = best_questions(*features, odds[rows], stakes[rows], shares * step, count)
            found = [(worth, int(rows[number]) * step) for worth, number in chosen]
            self._ranked[column] = count, found
        return found

    def _corrected(self, column: int, step: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The concept's log odds, and how far each lies above its cut-off, for every `step`th image."""
        odds, cutoff, held = self._odds[::step, column].copy(), self._cutoffs[column], self._held[column]
        # An image's own cut-off may lie elsewhere. Its decision says on which side of the score.
        margins = odds - cutoff
        margins = np.where(self._assigned[::step, column], np.maximum(margins, 0), np.minimum(margins, -1e-3))
        margins[_sampled(list(held), step)] = 0
        if self._standing[column] != held:
            rows, said = _listed(self._standing[column])
            # The scores have learned from the held answers already, so those only resist a change.
            targets = np.where(
                [held.get(r) == s for r, s in self._standing[column].items()], expit(cutoff), said
            )
            match = self._matches[:, [column]].toarray()
            examples = {column: (self._odds[rows], match[rows, 0], targets)}
            shift = Correction.fit(examples, self._scales).shifts(self._odds[::step], match[::step])
            odds, margins = odds + shift[:, 0], margins + shift[:, 0]
        return odds, margins

    def _features(self, rows: np.ndarray, column: int) -> np.ndarray:
        match = self._matches[:, [column]].toarray()[rows, 0]
        return features_of(self._odds[rows], column, match, self._scales)

    def _as_odds(self, scores: np.ndarray) -> np.ndarray:
        return scores * _MARGIN_ODDS if self._is_margin else log_odds(scores)

    @cached_property
    def _odds(self) -> np.ndarray:
        odds = np.ascontiguousarray(self._as_odds(self._scores))
        for column, held in enumerate(self._held):  # an answer hides the score, which was near the cut-off
            odds[list(held), column] = self._cutoffs[column]
        return odds

    @cached_property
    def _cutoffs(self) -> np.ndarray:
        return self._as_odds(self._model.to_frame()["cutoff_tagged"].to_numpy())

    @cached_property
    def _scales(self) -> np.ndarray:
        return scales_of(self._odds[:: 1 + len(self._odds) // 10_000])

    @cached_property
    def _stakes(self) -> np.ndarray:
        """An error costs an image with few concepts more of its F measure."""
        return 1 / (1 + expit(self._odds).sum(axis=1, dtype=float))

    @cached_property
    def _matches(self) -> sparse.csc_array:
        return sparse.csc_array(self._model.matcher.match(self._collection.rows.tags_at(self._rows)))


def candidates(margins: np.ndarray, stakes: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the images near a cut-off, and how much is at stake in those that each stands for.

    `margins` are the log odds less the cut-off's. An image whose `stakes` are 0 is never drawn.
    """
    near = stakes * np.exp(-0.5 * np.minimum((margins / NEARNESS) ** 2, 100))
    running = np.cumsum(near)
    marks = (np.arange(CANDIDATES) + 0.5) * running[-1] / CANDIDATES
    drawn = np.bincount(np.searchsorted(running, marks), minlength=len(near))
    nearest = np.argpartition(-near, min(least, len(near)) - 1)[:least]  # a few images may take every draw
    rows = np.union1d(np.flatnonzero(drawn), nearest)
    rows = rows[stakes[rows] > 0]
    return rows, drawn[rows] * running[-1] / CANDIDATES


def best_questions(
    features: np.ndarray,
    answered: np.ndarray,
    odds: np.ndarray,
    stakes: np.ndarray,
    shares: np.ndarray,
    count: int,
) -> list[tuple[float, int]]:
    """The worth and the number of the `count` best candidates, each chosen given those before it.

    An answer mends its own pair, as far as that was in doubt, and lowers the variance of all the others.
    `answered` holds the features of the answers so far; `stakes` and `shares` are as in `candidates`.
    """
    _, sizes, right = np.linalg.svd(answered, full_matrices=False)
    known = features @ right.T * sizes / np.sqrt(sizes**2 + 1 / _CURVATURE)
    covariance, chance = features @ features.T - known @ known.T, expit(odds)
    noise, own = 1 / np.maximum(chance * (1 - chance), 1e-6), stakes * np.minimum(chance, 1 - chance)
    chosen = []
    for _ in range(min(count, len(odds))):
        variance = covariance.diagonal() + noise
        worth = own + MOVED / NEARNESS * (shares @ covariance**2) / variance
        best = int(worth.argmax())
        chosen.append((float(worth[best]), best))
        covariance = covariance - np.outer(covariance[best], covariance[best] / variance[best])
        own[best] = -np.inf
    return chosen


def _sampled(rows: list[int], step: int) -> list[int]:
    """Where those of these rows lie that are among every `step`th."""
    return [row // step for row in rows if row % step == 0]


def _listed(answers: dict[int, bool]) -> tuple[np.ndarray, np.ndarray]:
    return np.fromiter(answers, int, len(answers)), np.fromiter(answers.values(), bool, len(answers))
