"""Find concepts in tags."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cdk_dask.matching.concept import Concept
from cdk_dask.matching.forms import alternatives, forms
from cdk_dask.matching.text import UNSPACED, clauses, fold
from cdk_dask.matching.vocabulary import is_free_text
from cdk_dask.tags import TagLists


class _Meaning(NamedTuple):
    form: str
    concept: int
    excludes: bool


class _Hit(NamedTuple):
    """Words `start` to `stop` of a clause spell a form of a concept, or of one of its exclusions."""

    start: int
    stop: int
    concept: int
    excludes: bool


class Matcher:
    """Each concept's forms, looked up by whole words. A concept's matches ignore the other concepts.

    >>> matcher = Matcher.from_concepts([Concept("cat", ("kitten",), ("tiger",))])
    >>> matcher.match(TagLists.from_lists([["Kittens"], ["cat", "tiger"]])).toarray().tolist()
    [[True], [False]]
    """

    def __init__(self, entries: Iterable[dict[str, Any]]) -> None:
        self._entries = [_copy(entry) for entry in entries]
        # Keys have no spaces, so that polar bear, polar_bear and polarbear meet.
        self._meanings: dict[str, list[_Meaning]] = {}
        for concept, entry in enumerate(self._entries):
            for field, excludes in (("forms", False), ("excluded", True)):
                for form in entry[field]:
                    meaning = _Meaning(form, concept, excludes)
                    self._meanings.setdefault(form.replace(" ", ""), []).append(meaning)
        self._prefixes = {key[:end] for key in self._meanings for end in range(1, len(key) + 1)}

    @classmethod
    def from_concepts(cls, concepts: Iterable[Concept]) -> Matcher:
        return cls(map(_expand, concepts))

    @classmethod
    def from_json(cls, data: Iterable[dict[str, Any]]) -> Matcher:
        return cls(data)

    def to_json(self) -> list[dict[str, Any]]:
        """An entry a concept: its `name`, its `forms` and its `excluded` forms."""
        return [_copy(entry) for entry in self._entries]

    @property
    def names(self) -> list[str]:
        return [entry["name"] for entry in self._entries]

    def match(self, tags: TagLists) -> sparse.csr_array:
        """Images x concepts: some tag of the image names the concept, and none excludes it."""
        named, excluded = self.mentions(tags.vocabulary)
        positives = tags.incidence @ named
        if excluded.nnz:
            positives = positives > tags.incidence @ excluded
        positives.sort_indices()
        return positives

    def match_tags(self, vocabulary: Sequence[str], cut_from: Sequence[str] = ()) -> sparse.csr_array:
        """Tags x concepts: the tag, on its own, makes an image a positive.

        If `vocabulary` holds the keywords of the tags `cut_from`, those that are pieces of a concept's name
        in a caption count too: `polar` and `bear` give its label away as surely as `polar bear` does.
        """
        named, excluded = self.mentions(vocabulary)
        rows = {word: row for row, word in enumerate(vocabulary)}
        pieces = [(rows[word], concept) for word, concept in self._pieces(cut_from) if word in rows]
        return (named > excluded) + _matrix(pieces, named.shape)

    def mentions(self, vocabulary: Sequence[str]) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Two tags x concepts matrices: the tag holds a form of the concept; it holds an excluded form."""
        named: list[tuple[int, int]] = []
        excluded: list[tuple[int, int]] = []
        for row, tag in enumerate(vocabulary):
            if tag.isascii() and tag.isalnum() and tag.lower() not in self._prefixes:
                continue  # as most tags are: one plain word, which starts no form
            for clause in clauses(fold(tag)):
                hits = list(self._hits(clause))
                for hit in hits:
                    if not hit.excludes:
                        named.append((row, hit.concept))
                    elif not any(_shields(other, hit) for other in hits):
                        excluded.append((row, hit.concept))
        shape = (len(vocabulary), len(self._entries))
        return _matrix(named, shape), _matrix(excluded, shape)

    def _pieces(self, tags: Sequence[str]) -> set[tuple[str, int]]:
        found: set[tuple[str, int]] = set()
        for clause in (c for tag in map(fold, tags) if is_free_text(tag) for c in clauses(tag)):
            for start, stop, concept, excludes in self._hits(clause):
                if not excludes:
                    # An unspaced sentence's keywords are pairs of characters, which overlap the name's ends.
                    pairs = map("".join, pairwise(clause[max(start - 1, 0) : stop + 1]))
                    words = [*clause[start:stop], *filter(UNSPACED.match, pairs)]
                    found.update((word, concept) for word in words)
        return found

    def _hits(self, clause: list[str]) -> Iterator[_Hit]:
        for start, first in enumerate(clause):
            key = ""
            for stop in range(start + 1, len(clause) + 1):
                key += clause[stop - 1]
                if key not in self._prefixes:
                    break
                for form, concept, excludes in self._meanings.get(key, ()):
                    # "a corn field" holds no acorn.
                    if first != "a" or form.partition(" ")[0] == "a":
                        yield _Hit(start, stop, concept, excludes)


def _expand(concept: Concept) -> dict[str, Any]:
    terms = (concept.name, *concept.synonyms)
    named = set().union(*map(forms, terms))
    excluded = set().union(*map(forms, concept.excluded))
    # Where the two sides share a form, as in `rock: -rocks`, only the spelling given is excluded.
    spelled = {" ".join(phrase) for term in concept.excluded for phrase in alternatives(term)}
    excluded -= named - spelled
    return {"name": concept.name, "forms": sorted(named - spelled), "excluded": sorted(excluded)}


def _copy(entry: dict[str, Any]) -> dict[str, Any]:
    return {"name": entry["name"], "forms": list(entry["forms"]), "excluded": list(entry["excluded"])}


def _shields(hit: _Hit, exclusion: _Hit) -> bool:
    """Whether the excluded words are only part of the concept's own phrase, as in `sea lion: -lion`."""
    covers = hit.start <= exclusion.start and exclusion.stop <= hit.stop
    longer = hit.stop - hit.start > exclusion.stop - exclusion.start
    return hit.concept == exclusion.concept and not hit.excludes and covers and longer


def _matrix(cells: list[tuple[int, int]], shape: tuple[int, int]) -> sparse.csr_array:
    rows, columns = np.array(sorted(set(cells)), np.int32).reshape(-1, 2).T
    starts = np.searchsorted(rows, np.arange(shape[0] + 1)).astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), bool), columns.copy(), starts), shape=shape)
