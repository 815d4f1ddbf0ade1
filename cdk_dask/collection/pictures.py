"""Pictures to raw views, in this process."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from cdk_dask import descriptors
from cdk_dask.archive.identity import load_with_look
from cdk_dask.archive.photo_text import photo_text
from cdk_dask.archive.photos import UnreadableImage
from cdk_dask.archive.roots import Photo
from cdk_dask.collection.inputs import model_address
from cdk_dask.collection.stored import Pixels, Stored
from cdk_dask.descriptors import embedding
from cdk_dask.descriptors.choice import choose_regions, choose_views
from cdk_dask.errors import InputError, StoreError
from cdk_dask.readers.sources import reaching
from cdk_dask.tags import TagLists

EMBEDDING, REGIONS = "embedding", "regions"
log = logging.getLogger("cdk_dask")


@dataclass(frozen=True)
class Described:
    """The pictures that could be read, in order, and why the others could not."""

    ids: list[str]
    skipped: dict[str, str]
    views: dict[str, Any]
    looks: list[str]


def new_pixels(views: str | Sequence[str] | None, embed: str | None, regions: int | None = None) -> Pixels:
    names, model = choose_views(views, embed)
    count = choose_regions(regions, model)
    if model is None:
        return Pixels(names, None, descriptors.VERSION)
    weights = embedding.weights_digest(model)
    return Pixels(names, model_address(model), descriptors.VERSION, weights=weights, regions=count)


def pixels_of(stored: Stored, embeddings_too: bool = True) -> Pixels:
    """With `embeddings_too`, a store of one image-text model's embeddings has pictures described by it."""
    pixels, (view, *others) = stored.manifest.pixels, stored.views
    if pixels is None:
        if embeddings_too and not others and view.model and embedding.reads_text(view.model, view.weights):
            return Pixels([], view.model, descriptors.VERSION, weights=view.weights)
        raise InputError(f"{stored.store} was made from feature files, so it takes --features, not --images")
    if pixels.version != descriptors.VERSION:
        raise InputError(f"{stored.store} describes pictures in another way than this cdk-dask; upgrade it")
    return pixels


def own_tags(photos: Sequence[Photo]) -> TagLists:
    """People's keywords and captions in these `photos`, and in their sidecars."""
    texts = []
    for photo in photos:
        with reaching(photo.root, failure=StoreError):
            texts.append(photo_text(*photo))
    return TagLists.from_lists([text.tags for text in texts], [text.caption for text in texts])


def describe(photos: Sequence[Photo], pixels: Pixels, codebooks: Mapping) -> Described:
    skipped: dict[str, str] = {}
    loaded = dict(readable(photos, skipped))
    views = describe_pixels([picture for picture, _ in loaded.values()], pixels, codebooks) if loaded else {}
    return Described(list(loaded), skipped, views, [look for _, look in loaded.values()])


def describe_pixels(pictures: list[np.ndarray], pixels: Pixels, codebooks: Mapping) -> dict[str, np.ndarray]:
    """The raw rows of each view, and under `REGIONS` the pictures' regions."""
    views = descriptors.describe(pictures, pixels.views, codebooks)
    if pixels.embed:
        views[EMBEDDING], regions = embedding.describe(
            pixels.embed, pictures, pixels.weights, regions=pixels.regions, format_1=pixels.weights is None
        )
        views |= {} if regions is None else {REGIONS: regions}
    return views


def learn_codebook(view: str, sample: Sequence[Photo]) -> np.ndarray:
    pictures = [picture for _, (picture, _) in islice(readable(sample, {}), descriptors.CODEBOOK_IMAGES)]
    blank = [np.zeros((1, 1, 3), np.uint8)]  # if none can be read, describing them says why
    return descriptors.learn_codebook(view, pictures or blank, 0)


def readable(
    photos: Sequence[Photo], skipped: dict[str, str]
) -> Iterator[tuple[str, tuple[np.ndarray, str]]]:
    """Each one's id, pixels and look. One that cannot be read is added to `skipped`."""
    for photo in photos:
        try:
            with reaching(f"{photo.root}/{photo.file.id}", failure=StoreError):  # not the input's fault
                yield photo.id, load_with_look(photo.root, photo.file, descriptors.LONGEST)
        except UnreadableImage as error:
            skipped[photo.id] = str(error)


def report_skipped(skipped: Mapping[str, str], readable: int, folder: str, allow_none: bool = False) -> None:
    if not (readable or allow_none):
        name, reason = next(iter(skipped.items()))
        raise InputError(f"{folder}: none of its {len(skipped):,} images can be read; {name}: {reason}")
    for name, reason in skipped.items():
        log.warning("Skipped %s: %s", name, reason)
    if skipped:
        log.warning(
            "Skipped %s of %s images as unreadable", f"{len(skipped):,}", f"{len(skipped) + readable:,}"
        )
