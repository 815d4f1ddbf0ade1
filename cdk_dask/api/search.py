"""Finding pictures by any words, and the place in a picture where words or a concept were seen."""

from __future__ import annotations

from functools import partial

import numpy as np

from cdk_dask.annotations import concept_column
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.view_rows import Images, region_reader
from cdk_dask.collection.views import CHUNK_ROWS, spans
from cdk_dask.descriptors import embedding
from cdk_dask.descriptors.regions import rotated
from cdk_dask.errors import InputError
from cdk_dask.model.model import Model
from cdk_dask.recipe.regions import WEIGHT, marks
from cdk_dask.recipe.text import SCALE, TextScores, regional_excess, text_directions, text_scores, text_view


def text_scores_of(collection: Collection, text: str) -> np.ndarray:
    """For each image, how plainly it shows the `text`, as the subject or in any of its regions."""
    view, directions = _directions(collection, text)
    array, scores = collection.arrays()[view], np.empty((len(collection), 1), np.float32)
    for band in spans(len(collection), CHUNK_ROWS):
        scores[band] = text_scores(vectors := array.vectors(band), directions)
        if regions := region_reader(collection.regions, band):
            scores[band] += WEIGHT * regional_excess(vectors, regions, directions, rotated(directions[:1]))
    return scores[:, 0]


def where_text(collection: Collection, image_id: str, text: str) -> np.ndarray | None:
    """As `where_in`, for any `text`."""
    if (stored := _image(collection, image_id).regions) is None:
        return None
    return marks(stored(slice(None)), SCALE * _directions(collection, text)[1][0])


def where_seen(model: Model, collection: Collection, image_id: str, concept: str) -> np.ndarray | None:
    """As `where_in`, for an image of the `collection`."""
    return where_in(model, _image(collection, image_id), concept)


def where_in(model: Model, image: Images, concept: str) -> np.ndarray | None:
    """From 0 to 1 for each cell of a grid over the whole upright picture: how plainly it shows the `concept`.

    Row 0 is at the top. None if the `image` has no regions, or the `model` does not read the concept's words.
    """
    name = model.concepts[concept_column(model.concepts, concept)]
    trained = next(each for each in model.sets if name in each.names)
    if image.regions is None or not any(isinstance(each, TextScores) for each in trained.entry.evidence):
        return None
    direction = trained.arrays.get("text_directions")[trained.names.index(name)]
    return marks(image.regions(slice(None)), SCALE * direction)


def _image(collection: Collection, image_id: str) -> Images:
    try:
        row = collection.ids.index(image_id)
    except ValueError:
        raise InputError(f"{collection.store} has no image {image_id!r}") from None
    return collection.images(slice(row, row + 1))


def _directions(collection: Collection, text: str) -> tuple[int, np.ndarray]:
    """The number of the view that words can be compared with, and the `text_directions` of this `text`."""
    if not text.strip(" ."):
        raise InputError("give some words to search for")
    if (number := text_view(collection.views)) is None:
        raise InputError(
            "To search by words, the pictures must be described by an image-text model, and those of "
            f"{collection.store} were not. Describe them again with --overwrite and no --embed or --views, "
            "or give --embedded-by for your own embeddings."
        )
    view = collection.views[number]
    embed = partial(embedding.embed_texts, view.model or "", weights=view.weights)
    return number, text_directions([([text.strip().rstrip(".")], "")], embed)
