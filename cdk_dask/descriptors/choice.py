"""Which views describe the pictures of a new collection."""

import logging
import os
from collections.abc import Sequence

from cdk_dask.descriptors import ALL_VIEWS, DEFAULT_VIEWS, embedding, needs_codebook
from cdk_dask.errors import InputError

log = logging.getLogger("cdk_dask")


def choose_views(views: str | Sequence[str] | None, embed: str | None) -> tuple[list[str], str | None]:
    """The hand-made views and the pretrained model, if any, for the options `views` and `embed`."""
    if isinstance(views, str):
        views = {"all": ALL_VIEWS, "none": ()}.get(views, views.replace(",", " ").split())
    for name in views or ():
        needs_codebook(name)  # refuses an unknown name
    model = embed or ("none" if views else _default_model())
    if model == "none":
        if views is not None and not views:
            raise InputError("with no views, give --embed a model")
        return list(dict.fromkeys(views or DEFAULT_VIEWS)), None
    if views is None:  # Beside an image-text model, the hand-made views add next to nothing.
        views = () if embedding.reads_text(model) else DEFAULT_VIEWS
    return list(dict.fromkeys(views)), model


def _default_model() -> str:
    if chosen := os.environ.get("CDK_DASK_EMBED"):
        return chosen
    if not embedding.installed():
        log.warning(
            "Without the embed extra, pictures get hand-made views: annotations are far less accurate, and "
            "every concept needs tagged images. To add it: pip install torch transformers"
        )
        return "none"
    log.info("Describing pictures with %s, a download of 1.5 GB the first time", embedding.DEFAULT_MODEL)
    return embedding.DEFAULT_MODEL
