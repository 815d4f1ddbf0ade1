"""Fitting the correction by answers, on scores that have seen none. Training and the app both come here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import expit

from cdk_dask.answers.answers import Answer, Answers
from cdk_dask.answers.correction import Correction, Likeness, Seen, save_corrections, usual_sums
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.view_rows import Images
from cdk_dask.collection.views import View, spans
from cdk_dask.matching import Concept, Matcher
from cdk_dask.model.concept_set import ConceptSet, Scored
from cdk_dask.model.model_manifest import SetEntry
from cdk_dask.recipe.text import text_view
from cdk_dask.store import Folder, fingerprint

_RUN = 256  # neighbouring rows, which are read together
_LIKENESS_ROWS = 4096  # the images that the principal components come from
_USUAL_ROWS = 16_384  # the images that show what a concept's pictures usually look like
_BLOCK_ROWS, _BLOCK_CELLS = 4096, 2**21  # the most that are scored at a time


class Columns(NamedTuple):
    """What is read of some images for some concepts. All but the last two are images x concepts."""

    scores: np.ndarray
    cutoffs: np.ndarray
    match: np.ndarray
    regions: np.ndarray
    looks: np.ndarray
    expected: np.ndarray  # each image's expected number of concepts, over all of the set


class Uncorrected:
    """One set's scores for a collection, before any answer. `order` names the model's `views` in it."""

    def __init__(
        self,
        store: Folder,
        entry: SetEntry,
        views: Sequence[View],
        source: Collection,
        order: Sequence[str] = (),
    ) -> None:
        self.trained = ConceptSet(store, entry, views, remember=False)
        self._source, self._order = source, order

    @cached_property
    def likeness(self) -> Likeness:
        blocks = self._blocks(spread_rows(len(self._source), _LIKENESS_ROWS))
        vectors = np.vstack([self.trained.vectors(images, scored.scores) for _, images, scored in blocks])
        return Likeness.fit(vectors, standardise=not self.trained.has_embedding)

    @cached_property
    def usual(self) -> np.ndarray:
        blocks = self._blocks(spread_rows(len(self._source), _USUAL_ROWS))
        return np.asarray(sum(usual_sums(self._seen(images, scored)) for _, images, scored in blocks))

    def read(self, rows: np.ndarray, columns: Sequence[int]) -> Columns:
        kinds = np.float32, np.float32, bool, np.float16
        tables = [np.empty((len(rows), len(columns)), kind, order="F") for kind in kinds]
        looks = np.empty((len(rows), self.likeness.directions.shape[1]), np.float32)
        expected = np.empty(len(rows))
        for span, images, scored in self._blocks(rows):
            values = scored.scores, scored.cutoffs, self.trained.match(images), self.trained.regions(scored)
            for table, block in zip(tables, values, strict=True):
                table[span] = block[:, columns]
            looks[span] = self._looks(images, scored)
            expected[span] = expit(self.trained.odds(scored.scores)).sum(axis=1)
        scores, cutoffs, match, regions = tables
        return Columns(scores, cutoffs, match, regions, looks, expected)

    def seen(self, read: Columns, place: int, rows: np.ndarray | slice) -> Seen:
        """These `rows` of the concept at this `place` among those that were `read`."""
        scores, cutoffs, match, regions = (table[rows, place] for table in read[:4])
        return Seen(self.trained.odds(scores), self.trained.odds(cutoffs), match, regions, read.looks[rows])

    def fit(self, read: Columns, place: int, column: int, answers: Mapping[int, Answer]) -> Correction:
        """The correction of the concept in `column`, from `answers` about some rows of what was `read`."""
        rows = sorted(answers)
        present, asked = np.array([(answers[row].present, answers[row].asked) for row in rows], bool).T
        return Correction.fit(self.seen(read, place, np.array(rows)), present, asked, self.usual[column])

    def _seen(self, images: Images, scored: Scored) -> Seen:
        odds, cutoffs = map(self.trained.odds, (scored.scores, scored.cutoffs))
        return Seen(
            odds,
            cutoffs,
            self.trained.match(images),
            self.trained.regions(scored),
            self._looks(images, scored),
        )

    def _looks(self, images: Images, scored: Scored) -> np.ndarray:
        return self.likeness.looks(self.trained.vectors(images, scored.scores))

    def _blocks(self, rows: np.ndarray) -> Iterator[tuple[slice, Images, Scored]]:
        size = np.clip(_BLOCK_CELLS // len(self.trained.names) // _RUN * _RUN, _RUN, _BLOCK_ROWS)
        for span in spans(len(rows), int(size)):
            first, last = int(rows[span][0]), int(rows[span][-1])
            is_range = last - first == span.stop - span.start - 1
            images = self._source.images(slice(first, last + 1) if is_range else rows[span], self._order)
            yield span, images, self.trained.score(images)


def without_correction(entry: SetEntry) -> SetEntry:
    return replace(entry, corrected=False, correction=None)


def corrected(store: Folder, entry: SetEntry, source: Collection, answers: Answers) -> SetEntry:
    """The `entry` of a set that was trained on `source`, once the `answers` correct it."""
    entry = without_correction(entry)
    rows = answers.rows_in(source)
    places = dict(zip(source.rows.keys_at(rows).tolist(), range(len(rows)), strict=True))
    found: dict[int, dict[int, Answer]] = {}
    columns = {concept.name: column for column, concept in enumerate(entry.concepts)}
    for each in answers.all:
        if each.key in places and each.concept in columns:
            found.setdefault(columns[each.concept], {})[places[each.key]] = each
    if not found:
        return entry
    base, corrections = Uncorrected(store, entry, source.views, source), dict[int, Correction]()
    answered = sorted(found)
    for batch in spans(len(answered), max(16 * _BLOCK_CELLS // len(rows), 1)):
        read = base.read(rows, answered[batch])
        corrections |= {c: base.fit(read, place, c, found[c]) for place, c in enumerate(answered[batch])}
    path = f"data/{fingerprint(entry.folder, answers.digest())}/correction"
    save_corrections(store / path, base.likeness, corrections)
    return replace(entry, correction=path)


def as_labels(answers: Answers, source: Collection, concepts: Sequence[Concept]) -> Answers:
    """Those that the default recipe also trains on, since nothing else could teach their concept as well.

    That is where there is no text model, and more images have a Yes than have a tag that names the concept.
    """
    yeses = Counter(each.concept for each in answers.all if each.present)
    confirmed = [concept for concept in concepts if yeses[concept.name]]
    if not confirmed or text_view(source.views) is not None:
        return Answers()
    matcher, lead = Matcher.from_concepts(confirmed), np.array([yeses[each.name] for each in confirmed])
    for block in source.rows.blocks:
        if lead.max() > 0:
            lead -= matcher.match(source.rows.tags_at(block)).sum(axis=0)
    names = {concept.name for concept, count in zip(confirmed, lead, strict=True) if count > 0}
    return Answers(each for each in answers.all if each.concept in names)


def spread_rows(images: int, most: int) -> np.ndarray:
    """All the rows, or about the `most` in runs at even distances."""
    if images <= most:
        return np.arange(images)
    run = min(_RUN, most)
    starts = np.linspace(0, images // run - 1, most // run).astype(int) * run
    return (starts[:, None] + np.arange(run)).ravel()
