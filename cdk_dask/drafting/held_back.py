"""The keywords that cannot be seen in a picture, and so are neither drafted nor written unless asked for."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from cdk_dask.collection.collection import Collection
from cdk_dask.display import some_of
from cdk_dask.drafting import word_lists
from cdk_dask.drafting.filing import Filing, read_filing
from cdk_dask.drafting.kinds import Kind, Kinds, is_given_name
from cdk_dask.drafting.things import Embedder, text_tower, thing_forms
from cdk_dask.errors import InputError
from cdk_dask.matching import Concept
from cdk_dask.matching.forms import forms
from cdk_dask.matching.text import fold, words
from cdk_dask.matching.vocabulary import STOP_WORDS
from cdk_dask.readers.bookkeeping import Levels
from cdk_dask.tags import TagLists

_NAMING = (Kind.NAME, Kind.PLACE)
_TITLES = {*word_lists.PEOPLE_BRANCHES, *word_lists.PLACE_BRANCHES}
_VOTERS = 12  # of a branch's keywords, whose kinds decide the branch's
_MARKED = "concepts marked @no-write"
_NAMES_SHOWN = 3
log = logging.getLogger("cdk_dask")


class Judge:
    """Tells what is held back for the owner of these `tags`. `paths` are those of their concept list."""

    def __init__(
        self, tags: TagLists, filing: Filing, embed: Embedder | None, paths: Iterable[Levels] = ()
    ) -> None:
        self.filing, self.kinds = filing, Kinds(tags, embed)
        self._paths: dict[str, dict[Levels, None]] = defaultdict(dict)  # to each word, the commonest first
        self._children: dict[Levels, dict[str, None]] = defaultdict(dict)
        for path in [*(path for path, _ in filing.paths.most_common()), *paths]:
            for end in range(2, len(path) + 1):
                self._paths[fold(path[end - 1])][path[:end]] = None
                self._children[path[: end - 1]][path[end - 1]] = None

    @classmethod
    def of(
        cls, collection: Collection, rows: np.ndarray, tags: TagLists, paths: Iterable[Levels] = ()
    ) -> "Judge":
        """For the `collection`, going by the images at these `rows`, which have these `tags`."""
        tower = text_tower(collection)
        return cls(tags, read_filing(collection, rows, tags), tower and tower[1], paths)

    def path_of(self, keyword: str) -> Levels:
        """Where the owner most often files the `keyword`; empty if nowhere."""
        return next(iter(self._paths.get(fold(keyword), ())), ())

    def reasons(self, asked: Sequence[Levels]) -> list[Kind | None]:
        """For each of `asked`: a path, or a lone keyword, which then counts wherever the owner files it."""
        paths = [[path] if path[1:] else [*self._paths.get(fold(path[0]), ())] for path in asked]
        branches = {path[:end] for each in paths for path in each for end in range(1, len(path))}
        judged = {level for branch in branches for level in (branch[-1], *self._voters(branch))}
        keywords = sorted(judged | {path[-1] for path in asked})
        filed = [keyword in judged or fold(keyword) in self._paths for keyword in keywords]
        alone = dict(zip(keywords, self.kinds.of(keywords, filed), strict=True))
        named = {keyword: self._named(keyword) or kind for keyword, kind in alone.items()}
        of_branch = {branch: self._branch_kind(branch, named) for branch in branches}
        found = []
        for path, filings in zip(asked, paths, strict=True):
            word = path[-1]
            inherited = (_below(of_branch[p[:end]], word) for p in filings for end in range(1, len(p)))
            # A flower that is filed as `Flowers|Rose` is not the face called Rose.
            own = alone[word] if path[1:] and fold(path[-2]) in thing_forms() else named[word]
            is_heading = not path[1:] and word in self.filing.headings
            found.append(Kind.HEADING if is_heading else next(filter(None, inherited), own))
        return found

    def _voters(self, branch: Levels) -> list[str]:
        return list(self._children[branch])[:_VOTERS]

    def _named(self, keyword: str) -> Kind | None:
        """What the photos' own metadata says. A field for the spot may hold `beach`."""
        word = fold(keyword)
        if word in self.filing.people:
            return Kind.NAME
        if word in self.filing.places and word not in thing_forms():
            return Kind.PLACE
        return Kind.BOOKKEEPING if word in self.filing.bookkeeping else None

    def _branch_kind(self, branch: Levels, kinds: Mapping[str, Kind | None]) -> Kind | None:
        """By its name in a known language, by being a name itself, or by what most of its keywords are."""
        title = [word for word in words(fold(branch[-1])) if word in _TITLES or word not in STOP_WORDS]
        for kind, titles in (
            (Kind.NAME, word_lists.PEOPLE_BRANCHES),
            (Kind.PLACE, word_lists.PLACE_BRANCHES),
        ):
            if title and (" ".join(title) in titles or all(word in titles for word in title)):
                return kind
        if kinds[branch[-1]] in (*_NAMING, Kind.PERSON, Kind.BOOKKEEPING):
            return kinds[branch[-1]]
        if fold(branch[-1]) in thing_forms():  # `Flowers` holds flowers, though most are girls' names too.
            return None
        votes = [kinds[word] for word in self._voters(branch) if kinds[word] or not is_given_name(word)]
        naming = Counter(kind for kind in votes if kind in _NAMING)
        kin = votes.count(Kind.PERSON)  # as Grandma is filed among the names
        if naming and naming.total() + kin >= max(len(votes) / 2, min(2, len(votes))):
            return naming.most_common(1)[0][0]
        return None


def _below(branch: Kind | None, word: str) -> Kind | None:
    """`Places|Beach` and `People|Crowd` can be seen all the same."""
    seen = {Kind.PLACE: thing_forms() | forms("indoor/outdoor"), Kind.NAME: word_lists.KINDS_OF_GATHERING}
    return None if branch and fold(word) in seen.get(branch, ()) else branch


def held_back(collection: Collection, concepts: Sequence[Concept]) -> dict[str, str]:
    """The names of the `concepts` that are not written to the photos of the `collection`, and why."""
    held = {concept.name: _MARKED for concept in concepts if concept.write is False}
    if unmarked := [concept for concept in concepts if concept.write is None]:
        rows, paths = np.arange(len(collection)), [concept.levels for concept in concepts]
        asked, filing = [c.levels for c in unmarked], read_filing(collection, rows, collection.tags)
        try:
            tower = text_tower(collection)
            kinds = Judge(collection.tags, filing, tower and tower[1], paths).reasons(asked)
        except InputError as error:  # as on a machine that has the run's folder but not its model
            log.warning("Names and places are told without the image-text model: %s", error)
            kinds = Judge(collection.tags, filing, None, paths).reasons(asked)
        for concept, kind in zip(unmarked, kinds, strict=True):
            if kind and kind is not Kind.OPINION:
                held[concept.name] = kind.value
    return held


def report(held: Mapping[str, str], verb: str = "written") -> None:
    """Say what is `held` back, by reason, and how to ask for it."""
    by_reason = defaultdict(list)
    for name, reason in held.items():
        by_reason[reason].append(name)
    said = [f"{reason} ({some_of(names, _NAMES_SHOWN)})" for reason, names in by_reason.items()]
    if said:
        unmarked = next((name for name, reason in held.items() if reason != _MARKED), None)
        advice = f". To have one, list it as in '{unmarked} @write'" if unmarked else ""
        log.info("Not %s: %s%s", verb, "; ".join(said), advice)
