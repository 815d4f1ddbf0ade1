"""Which views describe the pictures of a new collection."""

import os
from collections.abc import Sequence

from cdk_dask.descriptors import ALL_VIEWS, DEFAULT_VIEWS, embedding, needs_codebook
from cdk_dask.descriptors.regions import DEFAULT_REGIONS, MOST_REGIONS
from cdk_dask.errors import InputError


def choose_views(views: str | Sequence[str] | None, embed: str | None) -> tuple[list[str], str | None]:
    """The hand-made views and the pretrained model, if any, for the options `views` and `embed`."""
    if isinstance(views, str):
        views = {"all": ALL_VIEWS, "none": ()}.get(views, views.replace(",", " ").split())
    for name in views or ():
        needs_codebook(name)  # refuses an unknown name
    model = embed or ("none" if views else os.environ.get("CDK_DASK_EMBED") or embedding.DEFAULT_MODEL)
    if model == "none":
        if views is not None and not views:
            raise InputError("with no views, give --embed a model")
        return list(dict.fromkeys(views or DEFAULT_VIEWS)), None
    if views is None:  # Beside an image-text model, the hand-made views add next to nothing.
        views = () if embedding.reads_text(model) else DEFAULT_VIEWS
    return list(dict.fromkeys(views)), model


def choose_regions(regions: int | None, model: str | None) -> int:
    """How many regions of each picture the `model` describes, for the option `regions`."""
    if regions is not None and regions not in range(MOST_REGIONS + 1):
        raise InputError(f"--regions must be a whole number from 0 to {MOST_REGIONS}, not {regions}")
    if regions != 0 and model and embedding.has_regions(model):
        return int(regions or DEFAULT_REGIONS)
    if regions:
        raise InputError("--regions needs a SigLIP model of a fixed resolution, such as the default")
    return 0
