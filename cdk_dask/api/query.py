"""The images that a model is asked about, checked against it and read into this process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cdk_dask.archive.folder_tags import folder_tags
from cdk_dask.archive.roots import Photo
from cdk_dask.collection import pictures
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.inputs import Inputs, tags_for
from cdk_dask.collection.view_rows import Images
from cdk_dask.collection.views import check_same_views, fingerprints_of, row_digests
from cdk_dask.errors import InputError
from cdk_dask.model.model import Model
from cdk_dask.readers.features.headings import column_order
from cdk_dask.readers.sources import is_path
from cdk_dask.tags import TagLists


def open_query(first: Any, features: Any, *others: Any) -> Collection | Inputs:
    """`first` is a collection, or features. `others` are the rest of what `Inputs.open` takes."""
    if first is not None and any(
        given is not None and given is not False for given in (features, *(others if is_path(first) else ()))
    ):
        raise InputError("give a collection or inputs such as --features and --tags, not both")
    if is_path(first):
        return Collection(first)
    return Inputs.open(_as_rows(features if first is None else first), *others)


def _as_rows(features: Any) -> Any:
    """A vector is one image."""
    if isinstance(features, Mapping):
        return {name: _as_rows(view) for name, view in features.items()}
    return features[None] if isinstance(features, np.ndarray) and features.ndim == 1 else features


def view_order(model: Model, source: Collection) -> list[str]:
    """The collection's names for the model's views, which it must have."""
    views = source.views
    if not len(views) == len(model.views) == 1 or views[0].columns != model.views[0].columns:
        given = {view.name: view for view in views}
        check_same_views({v.name: v.columns for v in views}, model.views, str(source.store), str(model.store))
        views = [given[view.name] for view in model.views]
    for view, expected in zip(views, model.views, strict=True):
        order = column_order(view.headings, expected.headings, str(source.store), str(model.store))
        if view.signed != expected.signed or order is not None:
            theirs = expected if order is None else "its columns in another order"
            raise InputError(
                f"{source.store} has the view {view}, but {model.store} has {theirs}; "
                "ingest it again with --like MODEL, or annotate its files directly"
            )
    model.check_same_pixels(source)
    return [view.name for view in views]


def read_inputs(model: Model, inputs: Inputs, photos: Sequence[Photo]) -> tuple[list[str], Images]:
    """The ids and the images. `photos` are the pictures to read, if the inputs are folders."""
    ids = [photo.id for photo in photos] if inputs.roots else inputs.feature_ids()
    tags = TagLists.empty(len(ids)) if inputs.table is None else tags_for(inputs.table, ids)
    if inputs.roots:
        found, label = pictures.describe(photos, pictures.pixels_of(model), model.codebooks), inputs.label
        pictures.report_skipped(found.skipped, len(found.ids), label)
        tags = pictures.own_tags(photos) if inputs.table is None else tags
        tags = tags.plus(folder_tags(photo.file.id for photo in photos)) if inputs.folder_tags else tags
        ids, tags = found.ids, tags.take(np.flatnonzero([name not in found.skipped for name in ids]))
        return ids, described_images(model, ids, found.views, tags, label)
    inputs.check_embeddings()
    sources = inputs.sources_for(model.views, str(model.store))
    raw = [np.vstack(list(source.blocks(source.rows))) for source in sources]
    labels = [view.label(source) for view, source in zip(model.views, sources, strict=True)]
    return ids, _held_images(model, ids, raw, tags, labels)


def described_images(
    model: Model, ids: list[str], views: Mapping[str, np.ndarray], tags: TagLists, label: str
) -> Images:
    """From the `views` that describing their pictures gave."""
    raw = [views[view.name if model.manifest.pixels else pictures.EMBEDDING] for view in model.views]
    images, regions = _held_images(model, ids, raw, tags, [label] * len(raw)), views.get(pictures.REGIONS)
    return images if regions is None else replace(images, regions=regions.__getitem__)


def _held_images(
    model: Model, ids: list[str], raw: list[np.ndarray], tags: TagLists, labels: list[str]
) -> Images:
    histograms = [
        view.encode(rows, label) for view, rows, label in zip(model.views, raw, labels, strict=True)
    ]
    fingerprints = fingerprints_of(ids, [row_digests(rows) for rows in histograms])
    return Images.held(model.views, histograms, raw, tags, fingerprints).named(lambda: ids)
