"""Scoring concepts that were trained together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cdk_dask.answers.correction import Correction, Likeness, Seen, load_corrections, log_odds, shifted
from cdk_dask.collection.view_rows import Images
from cdk_dask.collection.views import View
from cdk_dask.matching import ConceptTree, Matcher, keywords
from cdk_dask.model import format_2
from cdk_dask.model.model_manifest import SetEntry
from cdk_dask.recipe.cutoffs import easing
from cdk_dask.recipe.embeddings import embeddings
from cdk_dask.recipe.shared_text import without_texts
from cdk_dask.store import Folder, load
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.combination import Margin
from cdk_dask.training.evidence import Observed, keyword_keys

_MARGIN_ODDS = 2.0  # the log odds that a unit of an SVM's margin stands for


@dataclass(frozen=True)
class Scored:
    """Images x concepts, but for `has_context`. The `parts` sum to a margin, or a probability's log odds."""

    scores: np.ndarray
    cutoffs: np.ndarray
    has_context: np.ndarray
    parts: dict[str, np.ndarray]
    regions: np.ndarray | None = None  # what the regions add to the text's score, in one set


class ConceptSet:
    def __init__(self, store: Folder, entry: SetEntry, views: Sequence[View], remember: bool) -> None:
        self._store, self.entry, self.views = store, entry, views
        self.arrays = ArrayCache(store / entry.folder, remember)
        self.names = [concept.name for concept in entry.concepts]
        self.tree, self.matcher = ConceptTree(entry.concepts), Matcher.from_json(entry.forms)

    def score(
        self,
        images: Images,
        neighbours: bool = False,
        held_out: bool = True,
        answers: np.ndarray | None = None,
    ) -> Scored:
        """With `held_out`, a training image is scored by the fold that never saw it.

        `answers` are images x concepts, and +1 or -1 where a person's word settles the score.
        """
        observed = self._observe(images, neighbours, held_out)
        found: dict[str, np.ndarray] = {}
        for evidence in self.entry.evidence:
            found |= evidence.scores(self.arrays, observed)
        scores, parts, tagged = self.entry.combination.combine(found, observed)
        if self.entry.corrected:
            parts["answers"] = format_2.correct(self.arrays, scores, self.match(images))
        scores = scores.astype(np.float32)
        self._settle(scores, None if self.entry.correction else answers)
        cutoffs = np.array(self.entry.cutoffs, np.float32).T[tagged.astype(int)]
        cutoffs = cutoffs * easing(scores) if self.entry.eased else cutoffs
        scored = Scored(scores, cutoffs, tagged, parts, found.get("regions"))
        if self.entry.correction:  # after the cut-offs, so that an answer about one concept moves no other
            parts["answers"] = self._correct(images, scored)
            self._settle(scores, answers)
        return scored

    @property
    def has_embedding(self) -> bool:
        return any(view.signed for view in self.views)

    def vectors(self, images: Images, scores: np.ndarray) -> np.ndarray:
        """What the images look like. Without an embedding, their `scores` for all concepts say that best."""
        return embeddings(self.views, images.vectors) if self.has_embedding else self.odds(scores)

    def odds(self, scores: np.ndarray) -> np.ndarray:
        return _MARGIN_ODDS * scores if isinstance(self.entry.combination, Margin) else log_odds(scores)

    def match(self, images: Images) -> np.ndarray:
        return self.matcher.match(self._counted(images).tags).toarray()

    def regions(self, scored: Scored) -> np.ndarray:
        return (
            np.zeros(scored.scores.shape, np.float16)
            if scored.regions is None
            else scored.regions.astype(np.float16)
        )

    def memory(self, rows: int) -> int:
        """The bytes that scoring this many images needs."""
        lookups = 60 * self.entry.images + 200 * self.arrays.array("keywords").shape[0]
        return lookups + max(each.memory(self.arrays, rows, len(self.names)) for each in self.entry.evidence)

    def _settle(self, scores: np.ndarray, answers: np.ndarray | None) -> None:
        absent, present = self.entry.combination.CERTAIN
        if answers is not None:
            scores[answers > 0], scores[answers < 0] = present, absent
        scores[:, ~np.array(self.entry.learned)] = absent

    def _correct(self, images: Images, scored: Scored) -> np.ndarray:
        """Change the scores in place, and return what was added to their log odds."""
        (likeness, corrections), scores = self._corrections, scored.scores
        looks, shifts = likeness.looks(self.vectors(images, scores)), np.zeros_like(scores)
        match, regions = self.match(images), self.regions(scored)
        for c, correction in corrections.items():
            seen = Seen(
                log_odds(scores[:, c]), log_odds(scored.cutoffs[:, c]), match[:, c], regions[:, c], looks
            )
            shifts[:, c] = correction.shift(seen)
            scores[:, c] = shifted(scores[:, c], seen.odds, shifts[:, c])
        return shifts

    @cached_property
    def _corrections(self) -> tuple[Likeness, dict[int, Correction]]:
        return load_corrections(self._store / str(self.entry.correction))

    def _counted(self, images: Images) -> Images:
        return replace(images, tags=without_texts(images.tags, [text for text, _ in self.entry.shared_texts]))

    def _observe(self, images: Images, neighbours: bool, held_out: bool) -> Observed:
        images = self._counted(images)
        words = keywords(images.tags)
        known = words.over(self._keyword_columns).astype(np.float32)
        rows = self._training_rows(images.fingerprints) if held_out else np.full(len(images.keys), -1)
        same = rows >= 0
        same[same] = self.arrays.get("held_out/keyword_keys")[rows[same]] == keyword_keys(known[same])
        counts = np.diff(words.incidence.indptr)
        concepts = self.entry.concepts, self.tree, self.matcher
        return Observed(images, self.views, *concepts, known, counts, rows, same, neighbours)

    def _training_rows(self, keys: np.ndarray) -> np.ndarray:
        order, ordered = self._sorted_keys
        rows = order[places := np.minimum(np.searchsorted(ordered, keys), len(order) - 1)]
        return np.where((ordered[places] == keys) & self.arrays.get("held_out/scored")[rows], rows, -1)

    @cached_property
    def _sorted_keys(self) -> tuple[np.ndarray, np.ndarray]:
        keys = load(self.arrays.folder / "held_out" / "keys")
        order = np.argsort(keys)
        return order, keys[order]

    @cached_property
    def _keyword_columns(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(load(self.arrays.folder / "keywords"))}
