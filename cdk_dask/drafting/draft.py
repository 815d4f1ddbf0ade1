"""Drafts a list from samples of a collection, so that the time hardly grows with its size."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cdk_dask.collection.collection import Collection
from cdk_dask.collection.view_rows import ViewArray
from cdk_dask.collection.views import CHUNK_ROWS, spans
from cdk_dask.descriptors.embedding import DEFAULT_MODEL, embed_texts, reads_text
from cdk_dask.drafting.candidates import FEWEST_IMAGES
from cdk_dask.drafting.predictability import pixel_kernel
from cdk_dask.drafting.ranking import keyword_concepts
from cdk_dask.drafting.things import ImageTextView
from cdk_dask.errors import InputError
from cdk_dask.matching import Concept, Matcher

SAMPLE = 4000
_MOST_CHUNKS = 32  # A sampled row costs the reading of its whole chunk.
_SLAB = 4096
_WELL_TAGGED = 0.5  # the share of images that the drafted keywords must reach to stand alone


def draft_concepts(collection: Collection, count: int) -> list[Concept]:
    """At most `count` concepts for the `collection`: its keywords, then common things if those are few."""
    tagged = np.concatenate([collection.rows.tags_at(block).tagged for block in collection.rows.blocks])
    rows = _sample(np.flatnonzero(tagged))
    drafted, covered = [], 0.0
    if len(rows) > FEWEST_IMAGES:
        kernel = pixel_kernel([_slabs(array, rows) for array in collection.arrays()])
        tags = collection.rows.tags_at(rows)
        drafted = keyword_concepts(tags, kernel, count, _image_text_view(collection, rows))
        covered = np.mean(Matcher.from_concepts(drafted).match(tags).sum(axis=1) > 0) * tagged.mean()
    is_thin = len(drafted) < count and covered < _WELL_TAGGED
    if is_thin and (view := _image_text_view(collection, _sample(np.arange(len(collection))))):
        things = view.things()
        listed = Matcher.from_concepts(drafted).match_tags(things).sum(axis=1)
        drafted += [Concept(thing) for thing, known in zip(things, listed, strict=True) if not known]
    if not drafted:
        raise InputError(f"Cannot draft concepts: {_obstacle(int(tagged.sum()))}")
    return drafted[:count]


def _obstacle(tagged: int) -> str:
    model = f"with the embed extra, run again with --embed {DEFAULT_MODEL} --overwrite"
    if not tagged:  # A list would not help, since there is nothing to learn it from.
        return (
            "no image has a keyword or a caption to learn from. Add some, or use an image-text model, "
            f"which needs none: {model}"
        )
    return (
        f"the images' features predict none of the keywords of the {tagged:,} that have any. "
        f"Write a list for --concepts, or use an image-text model: {model}"
    )


def _image_text_view(collection: Collection, rows: np.ndarray) -> ImageTextView | None:
    for array in collection.arrays():
        if (model := array.view.model) and reads_text(model, array.view.weights):
            return ImageTextView(array.vectors(rows), partial(embed_texts, model, weights=array.view.weights))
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
