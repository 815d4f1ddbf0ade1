"""The images that a model is asked about, checked against it and read into this process."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.stages import pixels as pictures
from cdk_dask.stages.collection import Collection
from cdk_dask.stages.inputs import Inputs, tags_for
from cdk_dask.stages.model import Model
from cdk_dask.stages.views import Images, check_same_views, image_keys, row_digests
from cdk_dask.tags import TagLists


def view_order(model: Model, source: Collection) -> list[str]:
    """The collection's names for the model's views, which it must have."""
    views = source.views
    if not len(views) == len(model.views) == 1 or views[0].columns != model.views[0].columns:
        given = {view.name: view for view in views}
        check_same_views({v.name: v.columns for v in views}, model.views, str(source.store), str(model.store))
        views = [given[view.name] for view in model.views]
    for view, expected in zip(views, model.views, strict=True):
        if view.signed != expected.signed:
            raise InputError(
                f"{source.store} has the view {view}, but {model.store} has {expected}; "
                "ingest it again with --like MODEL, or annotate its files directly"
            )
    model.check_codebooks(source)
    return [view.name for view in views]


def read_inputs(model: Model, inputs: Inputs, files: Sequence[str]) -> tuple[list[str], Images]:
    """The ids and the images. `files` are the pictures to read, if the inputs are a folder."""
    if inputs.folder:
        found = pictures.describe(inputs.folder, files, pictures.pixels_of(model), model.codebooks)
        pictures.report_skipped(found, inputs.folder)
        ids, tags = found.ids, TagLists.from_lists(found.keywords)
        stored = [view.encode(found.views[view.name], inputs.folder) for view in model.views]
    else:
        ids, tags = inputs.feature_ids(), TagLists.empty(inputs.rows)
        sources = inputs.sources_for(model.views, str(model.store))
        stored = [
            view.encode(np.vstack(list(source.blocks(source.rows))), view.label(source))
            for view, source in zip(model.views, sources, strict=True)
        ]
    if inputs.table is not None:
        tags = tags_for(inputs.table, ids)
    keys = image_keys(ids, [row_digests(rows) for rows in stored])
    return ids, Images(lambda view, columns: stored[view][:, columns], tags, keys)
