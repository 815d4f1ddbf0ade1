"""Text that many unrelated pictures share, such as a shop's "Mouse over image to zoom". It is no evidence.

No list of words could know such text. It is known by its pictures, which are no more alike than any others. A
text is a whole caption or one of its sentences, whatever numbers it holds. Short tags are never in doubt.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from cdk_dask.display import some_of
from cdk_dask.matching.text import fold, words
from cdk_dask.matching.vocabulary import is_free_text, rewrite
from cdk_dask.recipe.families import sketch
from cdk_dask.tags import TagLists
from cdk_dask.training.labelling import Labelling

log = logging.getLogger("cdk_dask")
FEWEST_IMAGES = 5  # a text on fewer is never in doubt
CAPTION_WORDS, SENTENCE_WORDS = 2, 3  # nor is a shorter caption, or a shorter part of one
LEAST_LIKENESS = 0.03  # pictures are related if their mean cosine, about the collection's mean, is above this
STANDARD_ERRORS = (1, 3)  # and this far above chance, for the fewest and for many
MANY_IMAGES = 20

_SENTENCE_END = re.compile(r"((?:[.!?;]|\s[-–—/])\s+|\s*[|•·。]\s*|[()\[\]])")
_NUMBERS = re.compile(r"\S*\d\S*(?: \S*\d\S*)*")


def without_shared_text(labelling: Labelling) -> Labelling:
    """The `labelling` as it would be had nobody written that text. It lists what was ignored."""
    tags, examples = labelling.source.tags, dict[str, str]()
    used = _templates_used(tags, examples)
    sizes = np.bincount(used.incidence.indices, minlength=len(used.vocabulary))
    common, rows = np.flatnonzero(sizes >= FEWEST_IMAGES), np.flatnonzero(tags.tagged)
    if not len(common):
        return labelling
    unrelated = common[
        ~_are_related(sketch(labelling.source.arrays(), rows), used.incidence[rows][:, common])
    ]
    found = {examples[used.vocabulary[each]]: int(sizes[each]) for each in unrelated}
    if not found:
        return labelling
    texts = sorted(found, key=lambda text: (-found[text], text))
    names_concept = labelling.matcher.match_tags(texts).sum(axis=1) > 0
    shown = [f"{texts[n][:60]!r} on {found[texts[n]]:,}" for n in np.argsort(~names_concept, kind="stable")]
    log.warning("Text that unrelated pictures share is discounted: %s", some_of(shown))
    shared = [(text, found[text]) for text in texts]
    return replace(labelling.retagged(without_texts(tags, texts)), shared_texts=shared)


def without_texts(tags: TagLists, texts: Sequence[str]) -> TagLists:
    """The `tags` and captions without these `texts`, or any that differ from them only in numbers."""
    if not texts:
        return tags
    templates = set(map(_template, texts))

    def rest(line: str) -> str:
        if _template(line) in templates:
            return ""
        parts = _SENTENCE_END.split(line)
        kept = [part for part in parts if part == line or _template(part) not in templates]
        return line if kept == parts else "".join(kept) * any(_template(part).strip("#") for part in kept)

    kept = rewrite(tags, lambda tag: list(filter(None, [rest(tag) if is_free_text(tag) else tag])))
    captions = ["\n".join(filter(None, map(rest, text.split("\n")))) for text in tags.captions or ()]
    return replace(kept, captions=captions if any(captions) else None)


def texts_in(tags: TagLists, texts: Sequence[str]) -> list[str]:
    """Those of the `texts` that these `tags` and captions hold."""
    held = set(_templates_used(tags, {}).vocabulary)
    return [text for text in texts if _template(text) in held]


def _are_related(points: np.ndarray, members: sparse.csr_array) -> np.ndarray:
    """For each column of `members`, whether those of the centred unit `points` are more alike than chance."""
    sizes, sums = members.sum(axis=0).astype(float), members.T.astype(np.float32) @ points
    # The nearer a group comes to being the whole collection, the less its mean can differ from the centre.
    others, pairs = np.maximum(1 - sizes / len(points), 1e-3), sizes * (sizes - 1)
    likeness = (np.einsum("ij,ij->i", sums, sums) - sizes * others) / pairs / others**2
    deviation = np.linalg.norm(points.T @ points) / len(points)  # of the cosine between two at random
    errors = np.interp(sizes, (FEWEST_IMAGES, MANY_IMAGES), STANDARD_ERRORS)
    return likeness > np.maximum(LEAST_LIKENESS, errors * deviation * np.sqrt(2 / pairs) / others)


def _templates_used(tags: TagLists, examples: dict[str, str]) -> TagLists:
    """Each image's templates. `examples` gains a text for each."""

    def templates(lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            sentences = [(each, SENTENCE_WORDS) for each in _SENTENCE_END.split(line)[::2] if each != line]
            for text, fewest in (line, CAPTION_WORDS), *sentences:
                if (template := _template(text)).count(" ") + 1 >= fewest:
                    examples.setdefault(template, text.strip())
                    yield template

    used = rewrite(tags, lambda tag: list(set(templates([tag]))) if is_free_text(tag) else [])
    return (
        used.plus(TagLists.from_lists(templates(c.split("\n")) for c in tags.captions))
        if tags.captions
        else used
    )


def _template(text: str) -> str:
    return _NUMBERS.sub("#", " ".join(words(fold(text))))
