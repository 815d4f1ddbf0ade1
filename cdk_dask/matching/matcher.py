"""Find concepts in tags."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cdk_dask.matching.concept import Concept
from cdk_dask.matching.forms import alternatives, forms
from cdk_dask.matching.meaning import IDIOMS, is_negated
from cdk_dask.matching.text import UNSPACED, clauses, fold
from cdk_dask.matching.tree import ConceptTree, incidence
from cdk_dask.matching.vocabulary import is_free_text
from cdk_dask.tags import TagLists

# What an entry's forms mean. The last two are longer phrases, inside which its own forms do not count:
# another concept's, unless they are the whole tag, and idioms always.
_ROLES = _NAMES, _EXCLUDES, _CLAIMS, _IDIOMS = "forms", "excluded", "claimed", "idioms"
_PARENTS = "parents"  # the names of the concepts that a match implies


class _Meaning(NamedTuple):
    form: str
    concept: int
    role: str


class _Hit(NamedTuple):
    """Words `start` to `stop` of a clause spell a form that has this role for the concept."""

    start: int
    stop: int
    concept: int
    role: str


class Matcher:
    """Each concept's forms, looked up by whole words. An entry holds all that its matches depend on.

    >>> matcher = Matcher.from_concepts([Concept("cat", ("kitten",), ("tiger",))])
    >>> matcher.match(TagLists.from_lists([["Kittens"], ["cat", "tiger"]])).toarray().tolist()
    [[True], [False]]
    """

    def __init__(self, entries: Iterable[dict[str, Any]]) -> None:
        self._entries = list(entries)
        # Keys have no spaces, so that polar bear, polar_bear and polarbear meet.
        self._meanings: dict[str, list[_Meaning]] = {}
        for concept, entry in enumerate(self._entries):
            for role in _ROLES:
                for form in entry.get(role, ()):
                    meaning = _Meaning(form, concept, role)
                    self._meanings.setdefault(form.replace(" ", ""), []).append(meaning)
        columns = {name: column for column, name in enumerate(self.names)}
        above = [[columns[n] for n in entry.get(_PARENTS, ()) if n in columns] for entry in self._entries]
        self._ancestry = incidence(above, len(above))
        self._prefixes = {key[:end] for key in self._meanings for end in range(1, len(key) + 1)}

    @classmethod
    def from_concepts(cls, concepts: Iterable[Concept]) -> Matcher:
        concepts = list(concepts)
        entries, tree = list(map(_expand, concepts)), ConceptTree(concepts)
        for column in np.flatnonzero(tree.depths).tolist():
            entries[column][_PARENTS] = [concepts[parent].name for parent in tree.ancestors(column)]
        alone = cls(entries)
        phrases = {
            _CLAIMS: {form for entry in entries for form in entry[_NAMES]},
            _IDIOMS: _idiom_forms(alone),
        }
        for role, found in phrases.items():
            for phrase in sorted(found):
                # A word may be written as two, as `tshirt` is in "T-Shirt".
                cuts = [[phrase[:at], phrase[at:]] for at in range(1, len(phrase)) if " " not in phrase]
                hits = (hit for clause in cuts or [phrase.split()] for hit in alone._hits(clause))
                inside = {hit.concept for hit in hits if hit.role == _NAMES}
                for entry in (entries[concept] for concept in inside):
                    if phrase.replace(" ", "") not in (form.replace(" ", "") for form in entry[_NAMES]):
                        entry.setdefault(role, []).append(phrase)
        return cls(entries)

    @classmethod
    def from_json(cls, data: Iterable[dict[str, Any]]) -> Matcher:
        return cls(data)

    def to_json(self) -> list[dict[str, Any]]:
        """An entry a concept: its `name`, any `description`, and its forms under each role."""
        return deepcopy(self._entries)

    @property
    def names(self) -> list[str]:
        return [entry["name"] for entry in self._entries]

    def match(self, tags: TagLists) -> sparse.csr_array:
        """Images x concepts: its text names the concept or one under it, and nothing excludes that."""
        tags = tags.flattened()
        named, excluded = self.mentions(tags.vocabulary)
        positives = tags.incidence @ named
        if excluded.nnz:
            positives = positives > tags.incidence @ excluded
        return self.with_parents(positives)

    def with_parents(self, matches: sparse.csr_array) -> sparse.csr_array:
        """These `matches`, which have a column for each concept, and those that they imply."""
        return (matches + matches @ self._ancestry if self._ancestry.nnz else matches).sorted_indices()

    def match_tags(self, vocabulary: Sequence[str], cut_from: Sequence[str] = ()) -> sparse.csr_array:
        """Tags x concepts: the tag, on its own, makes an image a positive.

        If `vocabulary` holds the keywords of the tags `cut_from`, those that are pieces of a concept's name
        in a caption count too: `polar` and `bear` give its label away as surely as `polar bear` does.
        """
        named, excluded = self.mentions(vocabulary)
        rows = {word: row for row, word in enumerate(vocabulary)}
        pieces = [(rows[word], concept) for word, concept in self._pieces(cut_from) if word in rows]
        return self.with_parents((named > excluded) + _matrix(pieces, named.shape))

    def mentions(self, vocabulary: Sequence[str]) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Two tags x concepts matrices: the tag holds a form of the concept; it holds an excluded form."""
        named: list[tuple[int, int]] = []
        excluded: list[tuple[int, int]] = []
        for row, tag in enumerate(vocabulary):
            if tag.isascii() and tag.isalnum() and tag.lower() not in self._prefixes:
                continue  # as most tags are: one plain word, which starts no form
            parts = clauses(fold(tag))
            for clause in parts:
                hits = list(self._hits(clause))
                whole = len(clause) if len(parts) == 1 else 0
                for hit in hits:
                    if hit.role not in (_NAMES, _EXCLUDES) or is_negated(clause, hit.start):
                        continue
                    if not any(_overrides(other, hit, whole) for other in hits):
                        (named if hit.role == _NAMES else excluded).append((row, hit.concept))
        shape = (len(vocabulary), len(self._entries))
        return _matrix(named, shape), _matrix(excluded, shape)

    def _pieces(self, tags: Sequence[str]) -> set[tuple[str, int]]:
        found: set[tuple[str, int]] = set()
        for clause in (c for tag in map(fold, tags) if is_free_text(tag) for c in clauses(tag)):
            for start, stop, concept, role in self._hits(clause):
                if role == _NAMES:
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
                for form, concept, role in self._meanings.get(key, ()):
                    # "a corn field" holds no acorn.
                    if first != "a" or form.partition(" ")[0] == "a":
                        yield _Hit(start, stop, concept, role)


def _expand(concept: Concept) -> dict[str, Any]:
    terms = (concept.word, *concept.synonyms)
    named = set().union(*map(forms, terms))
    excluded = set().union(*map(forms, concept.excluded))
    # Where the two sides share a form, as in `rock: -rocks`, only the spelling given is excluded.
    spelled = {" ".join(phrase) for term in concept.excluded for phrase in alternatives(term)}
    excluded -= named - spelled
    entry = {"name": concept.name, _NAMES: sorted(named - spelled), _EXCLUDES: sorted(excluded)}
    return entry | ({"description": concept.description} if concept.description else {})


def _idiom_forms(matcher: Matcher) -> set[str]:
    return {form for idiom in IDIOMS if any(matcher._hits(idiom.split())) for form in forms(idiom)}


def _overrides(longer: _Hit, hit: _Hit, whole: int) -> bool:
    """Whether `hit` is only part of a phrase that means something else. `whole` is the tag's length in words.

    An exclusion yields to the concept's own phrase, as in `sea lion: -lion`.
    """
    length = longer.stop - longer.start
    covers = longer.start <= hit.start and hit.stop <= longer.stop and length > hit.stop - hit.start
    if not covers or longer.concept != hit.concept:
        return False
    if hit.role == _EXCLUDES:
        return longer.role == _NAMES
    return longer.role == _IDIOMS or (longer.role == _CLAIMS and length != whole)


def _matrix(cells: list[tuple[int, int]], shape: tuple[int, int]) -> sparse.csr_array:
    rows, columns = np.array(sorted(set(cells)), np.int32).reshape(-1, 2).T
    starts = np.searchsorted(rows, np.arange(shape[0] + 1)).astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), bool), columns.copy(), starts), shape=shape)
