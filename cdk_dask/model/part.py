"""One part of a model: concepts that were trained together, and all that scoring them takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from xxhash import xxh3_64_intdigest

from cdk_dask.collection.views import Images, View, rows_of
from cdk_dask.learning.calibration import Calibration, Parts
from cdk_dask.learning.cutoffs import easing
from cdk_dask.learning.keyword_model import keyword_scores
from cdk_dask.matching import Matcher, keywords
from cdk_dask.model.channels import Channel
from cdk_dask.model.machines import ALL, Links, Machines
from cdk_dask.model.neighbours import borrow_keywords
from cdk_dask.store import Folder, load, load_sparse
from cdk_dask.store.array_cache import ArrayCache

_SURE = 10.0  # an SVM score beyond any real one


@dataclass(frozen=True)
class Scored:
    """`terms` are images x concepts and sum to the score, or to its log odds for the default recipe."""

    scores: np.ndarray
    cutoffs: np.ndarray
    has_context: np.ndarray
    terms: dict[str, np.ndarray]


class Part:
    def __init__(self, store: Folder, entry: dict[str, Any], views: Sequence[View], remember: bool) -> None:
        self.entry, self.views = entry, views
        self.shelf = ArrayCache(store / entry["folder"], remember)
        self.names = [concept["name"] for concept in entry["concepts"]]
        self.matcher = Matcher.from_json(entry["forms"])
        channels = [Channel(**channel) for channel in entry["channels"]]
        self._machines = Machines(channels, len(self.names), entry["compact"], self.shelf, self.shelf)
        self._folds = ArrayCache(self.shelf.folder / "folds", remember) if entry.get("deferred") else None

    def score(self, images: Images, neighbours: bool = False, held_out: bool = True) -> Scored:
        """With `held_out`, a training image gets the scores of the fold that never saw it."""
        words = keywords(images.tags)
        incidence = words.over(self._keyword_columns).astype(np.float32)
        own = self._training_rows(images.keys) if held_out else np.full(len(images.keys), -1)
        has_context = np.diff(incidence.indptr) > 0
        if neighbours and self.entry["context"] in ("map", "views") and not has_context.all():
            incidence = borrow_keywords(self.shelf, self.views, images.read, incidence)
        visual, context = self._heads(images, incidence, own)
        corrected = self._corrections(own)
        if self.entry["context"] == "keywords":
            match = self.matcher.match(images.tags).toarray()
            has_context |= match.any(axis=1)
            counts = np.maximum(np.diff(words.incidence.indptr), 1) * has_context
            parts = self._calibration.parts(visual, context, match, counts)
            terms = dict(zip(("baseline", "visual", "context", "tag match"), parts, strict=True))
            scores, sure = Parts.scores(parts), (0.0, 1.0)
        else:
            # Borrowed context is a guess: alone, it ranks worse than the pixels that it came from.
            borrowed = np.where((np.diff(incidence.indptr) > 0)[:, None], (visual + context) / 2, visual)
            scores = np.where(has_context[:, None], context, borrowed)
            terms, sure = {"visual": visual, "context": scores - visual}, (-_SURE, _SURE)
        scores = scores.astype(np.float32)
        scores[corrected > 0] = sure[1]
        scores[(corrected < 0) | (np.array(self.entry["positives"]) == 0)] = sure[0]
        cutoffs = np.array(self.entry["cutoffs"], np.float32).T[has_context.astype(int)]
        if self.entry["eased"]:
            cutoffs *= easing(scores)
        return Scored(scores, cutoffs, has_context, terms)

    def corrections(self, keys: np.ndarray) -> np.ndarray:
        return self._corrections(self._training_rows(keys))

    def _heads(self, images: Images, incidence: sparse.csr_array, own: np.ndarray) -> list[np.ndarray]:
        """The visual scores, and the context head's or the keyword models'."""
        kind, concepts = self.entry["context"], len(self.names)
        heads = [np.zeros((len(own), concepts), np.float32) for _ in range(2)]
        seen = (own >= 0) & self._held_out("scored", own)
        same_tags = seen.copy()
        same_tags[seen] = self._held_out("keyword_keys", own[seen]) == keyword_keys(incidence[seen])
        has_links = np.diff(incidence.indptr) > 0
        rows = np.flatnonzero(~seen | (has_links & ~same_tags & (kind in ("map", "views"))))
        if len(rows):
            read = images.read if len(rows) == len(own) else rows_of(images.read, rows)
            scores = self._machines.scores(read, Links(incidence[rows]), [ALL])
            heads[0][rows], heads[1][rows] = scores[:, :concepts], scores[:, -concepts:]
        if kind == "map":
            heads[1] += incidence @ self.shelf.get("keyword_scores")
        elif kind == "keywords":
            weights = self.shelf.get("keyword_scores")
            heads[1][:] = keyword_scores(incidence, self.shelf.get("rarity"), weights, self._sparse("naming"))
        if seen.any():
            heads[0][seen] = self._held_out_visual(images, np.flatnonzero(seen), own[seen])
        if kind and same_tags.any():
            heads[1][same_tags] = self.shelf.array("held_out/context").take(own[same_tags], ALL)
        return heads

    def _held_out_visual(self, images: Images, rows: np.ndarray, own: np.ndarray) -> np.ndarray:
        """As training stored them; or, if it deferred them, from each image's own fold's tables."""
        if self._folds is None:
            return self.shelf.array("held_out/visual").take(own, ALL)
        groups = self._folds.get("groups")[own]
        members = [np.flatnonzero(groups == fold) for fold in range(len(self._folds.get("intercepts")))]
        machines = replace(self._machines, sets=self._folds)
        return machines.scores(rows_of(images.read, rows), Links.none(len(rows)), members)

    def _training_rows(self, keys: np.ndarray) -> np.ndarray:
        """Each image's row in the training collection, or -1."""
        order, ordered = self._sorted_keys
        places = np.minimum(np.searchsorted(ordered, keys), len(order) - 1)
        return np.where(ordered[places] == keys, order[places], -1)

    def _corrections(self, own: np.ndarray) -> np.ndarray:
        return self._sparse("held_out/corrected")[own].toarray() * (own >= 0)[:, None]

    def _held_out(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.shelf.get(f"held_out/{name}")[rows]

    def _sparse(self, name: str) -> sparse.csr_array:
        return self.shelf.derived(name, lambda: load_sparse(self.shelf.folder / name))

    @cached_property
    def _sorted_keys(self) -> tuple[np.ndarray, np.ndarray]:
        keys = load(self.shelf.folder / "held_out" / "keys")
        order = np.argsort(keys)
        return order, keys[order]

    @cached_property
    def _keyword_columns(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(load(self.shelf.folder / "keywords"))}

    @cached_property
    def _calibration(self) -> Calibration:
        return Calibration(np.array(self.entry["calibration"]), np.array(self.entry["shared"]["calibration"]))


def keyword_keys(incidence: sparse.csr_array) -> np.ndarray:
    """One number for each image's set of keywords."""
    columns, starts = incidence.indices.astype("<i4"), incidence.indptr.tolist()
    sets = (columns[a:b] for a, b in zip(starts[:-1], starts[1:], strict=True))
    return np.fromiter(map(xxh3_64_intdigest, sets), np.uint64, len(starts) - 1)
