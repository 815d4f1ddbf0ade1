"""Drafts a list from samples of a collection, so that the time hardly grows with its size."""

from collections.abc import Iterator

import numpy as np

from cdk_dask.collection.collection import Collection
from cdk_dask.collection.view_rows import ViewArray
from cdk_dask.collection.views import CHUNK_ROWS, spans
from cdk_dask.descriptors.embedding import DEFAULT_MODEL
from cdk_dask.drafting.candidates import FEWEST_IMAGES
from cdk_dask.drafting.held_back import Judge, report
from cdk_dask.drafting.kinds import Kind
from cdk_dask.drafting.predictability import pixel_kernel
from cdk_dask.drafting.ranking import keyword_concepts
from cdk_dask.drafting.things import ImageTextView, text_tower
from cdk_dask.errors import InputError
from cdk_dask.matching import Concept, Matcher
from cdk_dask.matching.twins import has_word

SAMPLE = 4000
_MOST_CHUNKS = 32  # A sampled row costs the reading of its whole chunk.
_SLAB = 4096
_WELL_TAGGED = 0.5  # the share of images that the drafted keywords must reach to stand alone


def draft_concepts(collection: Collection, count: int) -> list[Concept]:
    """At most `count` concepts for the `collection`: its keywords, then common things if those are few."""
    rows, tagged = tagged_sample(collection)
    drafted: list[Concept] = []
    held: dict[str, Kind] = {}
    covered = 0.0
    if len(rows) > FEWEST_IMAGES:
        kernel = pixel_kernel([_slabs(array, rows) for array in collection.arrays()])
        tags = collection.rows.tags_at(rows)
        judge, view = Judge.of(collection, rows, tags), _image_text_view(collection, rows)
        drafted, held = keyword_concepts(tags, kernel, count, view, judge)
        covered = (
            np.mean(Matcher.from_concepts(drafted).match(tags).sum(axis=1) > 0) * tagged / len(collection)
        )
    is_thin = len(drafted) < count and covered < _WELL_TAGGED
    if is_thin and (view := _image_text_view(collection, _sample(np.arange(len(collection))))):
        things = [thing for thing in view.things() if not has_word(held, thing)]
        listed = Matcher.from_concepts(drafted).match_tags(things).sum(axis=1)
        drafted += [Concept(thing) for thing, known in zip(things, listed, strict=True) if not known]
    report(
        {name: kind.value for name, kind in held.items() if kind not in (Kind.OPINION, Kind.HEADING)},
        "drafted",
    )
    if not drafted:
        raise InputError(f"Cannot draft concepts: {_obstacle(tagged, bool(held))}")
    branches = list(dict.fromkeys(concept.levels[0] for concept in drafted[:count]))
    return sorted(drafted[:count], key=lambda concept: branches.index(concept.levels[0]))


def tagged_sample(collection: Collection) -> tuple[np.ndarray, int]:
    """The rows of some tagged images, and how many are tagged in all."""
    tagged = np.concatenate([collection.rows.tags_at(block).tagged for block in collection.rows.blocks])
    return _sample(np.flatnonzero(tagged)), int(tagged.sum())


def _obstacle(tagged: int, any_held: bool) -> str:
    model = f"run again with --embed {DEFAULT_MODEL} --overwrite"
    if not tagged:  # A list would not help, since there is nothing to learn it from.
        return (
            "no image has a keyword or a caption to learn from. Add some, give --folder-tags if folders "
            f"name what they hold, or use an image-text model, which needs none: {model}"
        )
    if any_held:
        return (
            "the only keywords that the features predict are names, places and others that cannot be seen. "
            f"Write a list for --concepts, or use an image-text model: {model}"
        )
    return (
        f"the images' features predict none of the keywords of the {tagged:,} that have any. "
        f"Write a list for --concepts, or use an image-text model: {model}"
    )


def _image_text_view(collection: Collection, rows: np.ndarray) -> ImageTextView | None:
    if tower := text_tower(collection):
        return ImageTextView(collection.arrays([tower[0]])[0].vectors(rows), tower[1])
    return None


def _sample(rows: np.ndarray) -> np.ndarray:
    random = np.random.default_rng(0)
    chunks = random.permutation(np.unique(rows // CHUNK_ROWS))[:_MOST_CHUNKS]
    return np.sort(random.permutation(rows[np.isin(rows // CHUNK_ROWS, chunks)])[:SAMPLE])


def _slabs(array: ViewArray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """An embedding as it is; a histogram by its roots, so that its largest bins do not decide alone."""
    if array.view.signed:
        yield array.vectors(rows)
    else:
        for bins in spans(array.view.width, _SLAB):
            yield np.sqrt(array.histograms(rows, bins), dtype=np.float32)
