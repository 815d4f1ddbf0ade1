"""What a keyword is, going by the word alone: a name, a place, a kind of person, an opinion or a thing."""

from collections.abc import Sequence
from enum import Enum

import numpy as np
from sklearn.preprocessing import normalize

from cdk_dask.drafting import word_lists
from cdk_dask.drafting.candidates import commonest, parts_of_speech
from cdk_dask.drafting.gazetteer import gazetteer, key_of
from cdk_dask.drafting.things import BASELINE, Embedder, thing_forms
from cdk_dask.matching.text import fold, words
from cdk_dask.tags import TagLists


class Kind(Enum):
    """Why a keyword is held back. A value completes "Not written: ..."."""

    NAME = "names of people"
    PLACE = "places"
    PERSON = "guesses about a person's sex, age or origin"
    PROPER = "names that no dictionary has"
    HEADING = "headings of your keyword tree"
    BOOKKEEPING = "programs' own tags"
    OPINION = "opinions and occasions"


_LEARNED = (Kind.NAME, Kind.PLACE, Kind.PERSON, Kind.OPINION)
# By how much one of those must outscore the things: on its own, and where a list or a capital agrees.
_SURE, _PLAUSIBLE = 0.1, -0.15
_HABIT_WORDS = 200  # the commonest tags, which show how the owner writes


class Kinds:
    """For the owner of these `tags`. `embed` is an image-text model's, if there is one."""

    def __init__(self, tags: TagLists, embed: Embedder | None) -> None:
        self._embed = embed
        self._capitalised = {tag for tag in tags.vocabulary if tag[:1].isupper() and tag[1:2].islower()}
        plain = [tag for tag in commonest(tags)[:_HABIT_WORDS] if tag.isalpha() and not _listed(tag)]
        folded, most = [fold(tag) for tag in plain], max(0.6 * len(plain), 2)
        self._writes_small = sum(map(str.islower, plain)) >= most
        # `Auto`, `Boot` and `Strand` are in an English dictionary too, so some must be common things.
        self.writes_english = sum(bool(parts_of_speech(word)) for word in folded) >= most and sum(
            word in thing_forms() for word in folded
        ) >= 0.1 * len(plain)

    def of(self, keywords: Sequence[str], filed: Sequence[bool]) -> list[Kind | None]:
        """None for a thing that can be seen. `filed` says which of the `keywords` stand in a tree."""
        kinds = [_certain(keyword) for keyword in keywords]
        open_ = [at for at, kind in enumerate(kinds) if not kind and fold(keywords[at]) not in thing_forms()]
        for at in open_:
            kinds[at] = self._suspected(keywords[at], filed[at])
        if self._embed and open_:
            leads = _leads(self._embed, [keywords[at] for at in open_])
            for at, lead in zip(open_, leads, strict=True):
                if lead.max() > _SURE:
                    # The model takes some names for praise, and a list knows better.
                    found = _LEARNED[lead.argmax()]
                    kinds[at] = kinds[at] if kinds[at] and found is Kind.OPINION else found
                elif lead[:-1].max() < _PLAUSIBLE:
                    kinds[at] = None
        return kinds

    def _suspected(self, keyword: str, filed: bool) -> Kind | None:
        stands_out = keyword in self._capitalised and not filed
        if kind := _listed(keyword, even_common=stands_out and self._writes_small):
            return kind
        is_strange = not all(map(parts_of_speech, words(fold(keyword))))
        if stands_out and is_strange and (self._writes_small or self.writes_english):
            return Kind.PROPER
        return Kind.OPINION if fold(keyword) in word_lists.OPINIONS else None


def is_given_name(keyword: str) -> bool:
    """Whether it may be one, as `Rose` and `Mark` may."""
    return key_of(keyword) in gazetteer().names


def _certain(keyword: str) -> Kind | None:
    parts = words(fold(keyword)) or [""]
    qualifies = parts[-2] if parts[1:] and parts[-1] in ("people", "person", "persons") else parts[-1]
    if (
        any(part in word_lists.PERSON_NOUNS for part in parts)
        or not {qualifies, " ".join(parts[-2:])}.isdisjoint(word_lists.PERSON_QUALITIES)
        or (qualifies in gazetteer().nationalities and not parts[:-2] and qualifies == parts[0])
    ):
        return Kind.PERSON
    return None


def _listed(keyword: str, even_common: bool = False) -> Kind | None:
    """The whole `keyword`, or a word of it as in `Anna Berg`. Many a noun names a town or a child too."""
    known, parts = gazetteer(), words(fold(keyword))
    for text in dict.fromkeys([" ".join(parts), *parts]):
        is_common = text in word_lists.ALSO_THINGS or not {"NOUN", "ADJ"}.isdisjoint(parts_of_speech(text))
        is_whole = text == " ".join(parts)
        if is_common and not (is_whole and (even_common or text in word_lists.REGIONS)):
            continue
        if is_whole or (len(text) > 3 and keyword != keyword.lower() and not parts_of_speech(text)):
            key = key_of(text)
            if key in known.countries or (key in known.towns and key not in known.names):
                return Kind.PLACE
            if key in known.names:
                return Kind.NAME
    return None


def _leads(embed: Embedder, keywords: Sequence[str]) -> np.ndarray:
    """Keywords x `_LEARNED`: each kind's score less that of things, by ridge regression on the examples."""
    examples = [word_lists.EXAMPLES[kind.name.lower()] for kind in _LEARNED]
    examples.append((*word_lists.EXAMPLES["thing"], *BASELINE))
    rows = embed([*(text for texts in examples for text in texts), *keywords]).astype(float)
    targets = np.repeat(np.eye(len(examples)), list(map(len, examples)), axis=0)
    known, asked = np.split(normalize(rows - rows[: len(targets)].mean(axis=0)), [len(targets)])
    duals = np.linalg.solve(known @ known.T + np.eye(len(known)), targets - targets.mean(axis=0))
    scores = asked @ known.T @ duals + targets.mean(axis=0)
    return scores[:, :-1] - scores[:, -1:]
