"""The keywords that have become frequent since a concept list was last looked at."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np

from cdk_dask.collection.collection import Collection
from cdk_dask.drafting.candidates import could_be_seen
from cdk_dask.drafting.draft import tagged_sample
from cdk_dask.drafting.held_back import Judge
from cdk_dask.matching import Concept, Matcher
from cdk_dask.matching.text import fold
from cdk_dask.matching.twins import has_word
from cdk_dask.store import Folder

SEEN = "keywords-seen.json"
FEWEST_IMAGES = 5
_GROWTH = 3  # A keyword that an earlier run passed over is new again once it is so many times as frequent.
_MOST_KEYWORDS = 2000
_MOST_NAMED = 10
log = logging.getLogger("cdk_dask")


class Seen(msgspec.Struct):
    """What earlier runs knew, in folded words."""

    offered: list[str] = []  # once listed or suggested, so that what the owner deleted is not brought up
    counts: dict[str, int] = {}  # of the other frequent keywords, when each was first met


def follow_keywords(folder: Folder, collection: Collection, concepts: Sequence[Concept]) -> None:
    """`suggest`, with what has been seen kept in the run's `folder`."""
    seen = None
    with suppress(msgspec.DecodeError):  # Without it, this run only takes note.
        seen = msgspec.json.decode(folder.read(SEEN) or b"", type=Seen)
    if (now := suggest(collection, concepts, seen)) != seen:
        folder.write(SEEN, msgspec.json.encode(now))


def suggest(collection: Collection, concepts: Sequence[Concept], seen: Seen | None) -> Seen:
    """Name the `collection`'s frequent keywords that are not `seen` and that the `concepts` lack.

    The first run, which has seen nothing, only takes note.
    """
    frequent = _frequent(collection)
    offered = {*(seen.offered if seen else ()), *(fold(concept.word) for concept in concepts)}
    counts = dict(seen.counts if seen else {})
    matched = Matcher.from_concepts(concepts).match_tags(list(frequent)).sum(axis=1)
    offered |= {fold(tag) for tag, is_listed in zip(frequent, matched, strict=True) if is_listed}
    new = [
        tag
        for tag, images in frequent.items()
        if fold(tag) not in offered and images >= _GROWTH * counts.get(fold(tag), 0)
    ]
    named: list[str] = []
    if seen and (wanted := [tag for tag in new if could_be_seen(fold(tag))][: 10 * _MOST_NAMED]):
        rows = tagged_sample(collection)[0]
        judge = Judge.of(collection, rows, collection.rows.tags_at(rows))
        for tag, reason in zip(wanted, judge.reasons([(tag,) for tag in wanted]), strict=True):
            if not (reason or has_word([*offered, *named], tag)):
                named.append(tag)
        if named:
            said = (
                f"{'|'.join(judge.path_of(tag)) or tag} ({frequent[tag]:,})" for tag in named[:_MOST_NAMED]
            )
            log.info("New frequent keywords that the concept list lacks: %s", ", ".join(said))
    counts |= {fold(tag): frequent[tag] for tag in new if tag not in named}  # The rest wait for the next run.
    return Seen(sorted(offered | set(map(fold, named[:_MOST_NAMED]))), counts)


def _frequent(collection: Collection) -> dict[str, int]:
    """Each frequent tag in its commonest spelling, with its images, the commonest first."""
    spelt: Counter[str] = Counter()
    for block in collection.rows.blocks:
        tags = collection.rows.tags_at(block)
        counts = np.bincount(tags.incidence.indices, minlength=len(tags.vocabulary))
        best = np.argsort(-counts, kind="stable")[: 4 * _MOST_KEYWORDS]
        spelt.update({tags.vocabulary[tag]: int(counts[tag]) for tag in best})
    spellings: dict[str, str] = {}
    found: Counter[str] = Counter()
    for tag, images in spelt.most_common():
        found[spellings.setdefault(fold(tag), tag)] += images
    return {tag: images for tag, images in found.most_common(_MOST_KEYWORDS) if images >= FEWEST_IMAGES}
