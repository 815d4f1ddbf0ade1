"""The keywords that link images in the tag graph."""

from collections.abc import Callable
from itertools import chain, pairwise

import numpy as np

from cdk_dask.matching.text import UNSPACED, fold, runs, words
from cdk_dask.tags import TagLists

LONGEST_TAG = 3  # words; anything longer is free text

# English function words. Those that also name things (can, will, may, mine, down) are left out.
_STOP_WORDS = """
    a about above across after again against all along also am among an and another any are around as at
    be because been before behind being below beneath beside between both but by could d did do does during
    each for from had has have he her here hers him his how i if in into is it its just ll m me more most my
    near next no nor not of off on onto or other our out over re s she should so some such t than that the
    their them then there these they this those through to too toward towards under until up upon ve very
    was we were what when where which while who whom whose why with within without would you your
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


def keywords(tags: TagLists) -> TagLists:
    """The same images with their tags folded and all free text cut into words. The vocabulary is sorted.

    >>> keywords(TagLists.from_lists([["New York", "A dog in the PARK."]])).to_lists()
    [['dog', 'new york', 'park']]
    """
    return rewrite(tags.flattened(), _tag_keywords)


def rewrite(tags: TagLists, replacements: Callable[[str], list[str]]) -> TagLists:
    """The same images with each distinct tag replaced by any number of others. The vocabulary is sorted."""
    found = list(map(replacements, tags.vocabulary))
    flat = list(chain.from_iterable(found))
    vocabulary = sorted(set(flat))
    columns = dict(zip(vocabulary, range(len(vocabulary)), strict=True))
    indices = np.fromiter(map(columns.__getitem__, flat), np.int32, len(flat))
    of_tags = TagLists.from_indices(vocabulary, indices, np.cumsum([0, *map(len, found)], dtype=np.int32))
    incidence = (tags.incidence @ of_tags.incidence).sorted_indices()
    return TagLists.from_indices(vocabulary, incidence.indices, incidence.indptr)


def _tag_keywords(tag: str) -> list[str]:
    folded = fold(tag)
    if not is_free_text(folded):
        return [folded] if folded else []
    # Pairs of characters stand in for the words of an unspaced sentence, as in search engines.
    found = (word for run in runs(folded) for word in (map("".join, pairwise(run)) if run[1:] else run))
    return [word for word in found if word not in STOP_WORDS]


def is_free_text(folded: str) -> bool:
    if folded.count(" ") >= LONGEST_TAG:
        return True
    return not folded.isascii() and bool(UNSPACED.search(folded)) and len(words(folded)) > LONGEST_TAG
