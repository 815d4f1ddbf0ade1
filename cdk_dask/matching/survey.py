"""Which tags gave a concept its positives, and which others might name it too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cdk_dask.matching.matcher import Matcher
from cdk_dask.matching.text import fold
from cdk_dask.matching.vocabulary import keywords, rewrite
from cdk_dask.tags import TagLists

_FEWEST_SHARED = 2  # images that a suggestion must share with the concept
_LEAST_LIFT = 2  # how many times more often than by chance


@dataclass(frozen=True)
class ConceptSurvey:
    concept: str
    positives: int
    excluded: int
    matched: dict[str, int]
    suggested: dict[str, int]


def survey(tags: TagLists, matcher: Matcher, top: int) -> Iterator[ConceptSurvey]:
    folded, words = rewrite(tags.flattened(), lambda tag: [fold(tag)]), keywords(tags)
    named, excluded = matcher.mentions(folded.vocabulary)
    has_name, has_exclusion = folded.incidence @ named, folded.incidence @ excluded
    positives = sparse.csr_array(matcher.with_parents(has_name > has_exclusion).T)
    tags_named, has_name = sparse.csr_array(matcher.with_parents(named).T), matcher.with_parents(has_name)
    words_named, words_excluded = matcher.mentions(words.vocabulary)
    words_listed = sparse.csr_array((matcher.with_parents(words_named) + words_excluded).T)
    named_images, word_images = has_name.sum(axis=0), _images_of_each(words, slice(None))
    tagged = int(tags.tagged.sum())
    for concept, name in enumerate(matcher.names):
        images = _row(positives, concept)
        its_tags = _row(tags_named, concept)
        gave = _images_of_each(folded, images)
        shared = _images_of_each(words, images)
        shared[_row(words_listed, concept)] = 0
        likeness = _likeness(shared, word_images, len(images), tagged)
        yield ConceptSurvey(
            name,
            positives=len(images),
            excluded=int(named_images[concept]) - len(images),
            matched=_best(folded.vocabulary, its_tags, gave, gave, top),
            suggested=_best(words.vocabulary, np.flatnonzero(likeness), likeness, word_images - shared, top),
        )


def _likeness(shared: np.ndarray, word_images: np.ndarray, positives: int, tagged: int) -> np.ndarray:
    """Favours keywords that seldom appear without the concept, yet would add positives; 0 rules one out.

    The first factor is the share of the keyword's images that are positives, shrunk where they are few.
    """
    plausible = (shared >= _FEWEST_SHARED) & (shared * tagged >= _LEAST_LIFT * word_images * positives)
    return np.where(plausible, shared / (word_images + 10) * np.log1p(word_images - shared), 0)


def _best(
    texts: Sequence[str], candidates: np.ndarray, scores: np.ndarray, counts: np.ndarray, top: int
) -> dict[str, int]:
    ranked = candidates[np.argsort(-scores[candidates], kind="stable")[:top]]
    return {texts[at]: int(counts[at]) for at in ranked if scores[at] > 0}


def _images_of_each(tags: TagLists, images: np.ndarray | slice) -> np.ndarray:
    return np.bincount(tags.incidence[images].indices, minlength=len(tags.vocabulary))


def _row(matrix: sparse.csr_array, row: int) -> np.ndarray:
    return np.sort(matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]])
