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
    others = {key + ending for ending in _PLURAL_ENDINGS} | {key.removesuffix(e) for e in _PLURAL_ENDINGS}
    # Where the lexicon knows both, it has decided: a fisher is no plural of fish.
    is_english = bool(lemminflect.getAllLemmas(key))
    found |= {
        other
        for other in others
        if min(len(other), len(key)) >= _SHORTEST_STEM
        and not (is_english and lemminflect.getAllLemmas(other))
    }
    return frozenset(found | {key})
