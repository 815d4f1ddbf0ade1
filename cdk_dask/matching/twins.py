"""Whether two keywords are forms of one word."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from cdk_dask.matching.forms import forms
from cdk_dask.matching.text import fold, words

# How a plural ends in German, Dutch, French, Spanish and their neighbours. Only English has a lexicon.
_PLURAL_ENDINGS = ("s", "es", "e", "n", "en", "er", "x")
_SHORTEST_STEM = 3


def has_word(keywords: Iterable[str], word: str) -> bool:
    """Whether one of the `keywords` is the `word`, in any case, spacing or number.

    >>> has_word(["Roses", "Bäume"], "rose"), has_word(["Bäume"], "Baum"), has_word(["rose bush"], "rose")
    (True, True, False)
    """
    return not _spellings(word).isdisjoint(map(_key, keywords))


@lru_cache(maxsize=2**16)
def _key(text: str) -> str:
    """Without spaces, and without the umlaut that a German plural adds."""
    joined = "".join(words(fold(text))) or fold(text)
    return unicodedata.normalize("NFD", joined).replace("\u0308", "")


@lru_cache(maxsize=2**14)
def _spellings(word: str) -> frozenset[str]:
    import lemminflect

    key, found = _key(word), set(map(_key, forms(word)))
    # Where the lexicon knows both, it has decided: care is no plural of car. Nor is a surfer of surf.
    is_english = bool(lemminflect.getAllLemmas(key))
    endings = [ending for ending in _PLURAL_ENDINGS if not (is_english and ending == "er")]
    others = {key + ending for ending in endings} | {key.removesuffix(ending) for ending in endings}
    found |= {
        other
        for other in others
        if min(len(other), len(key)) >= _SHORTEST_STEM
        and not (is_english and lemminflect.getAllLemmas(other))
    }
    return frozenset(found | {key})
