"""A pretrained vision model as one more view. Needs the `embed` extra."""

import os
from collections.abc import Sequence
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np

from cdk_dask.errors import InputError

_MAX_ASPECT = 3
_loading = Lock()  # Threads that start together must not each load the model.


def embed(name_or_folder: str | os.PathLike[str], images: Sequence[np.ndarray]) -> np.ndarray:
    """Signed float32 embeddings, images x dimensions, of uint8 RGB images.

    `name_or_folder` is a Hugging Face model with safetensors weights. No code from the model is run.
    """
    name = os.fspath(name_or_folder)
    with _loading:
        processor, model = _load(name)
    if not len(images):
        return embed(name, [np.zeros((1, 1, 3), np.uint8)])[:0]

    import torch

    torch.set_num_threads(1)  # Dask supplies the parallelism.
    rows = []
    for image in images:  # One at a time, so that rounding cannot depend on an image's neighbours.
        pixels = processor(images=_picture(image), return_tensors="pt")["pixel_values"]
        with torch.inference_mode():
            rows.append(_pooled(model, pixels).numpy())
    return np.concatenate(rows)


def _picture(image: np.ndarray) -> Any:
    """Processors scale the shorter side up, which would turn a thin strip into a huge image."""
    from PIL import Image

    picture = Image.fromarray(image)
    shortest = max(picture.size) // _MAX_ASPECT
    return picture.resize((max(picture.width, shortest), max(picture.height, shortest)))


def _pooled(model: Any, pixels: Any) -> Any:
    """A transformer's summary of the image beside the mean of its tokens, which together beat either."""
    import torch

    # Image-and-text models such as CLIP have a separate tower for images.
    output = getattr(model, "vision_model", model)(pixel_values=pixels)
    states, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
    if states.ndim == 4:  # a convolutional network's feature map
        return states.mean(dim=(2, 3))
    return torch.cat([states[:, 0] if pooled is None else pooled, states.mean(dim=1)], dim=1)


@lru_cache(maxsize=2)
def _load(name: str) -> tuple[Any, Any]:
    try:
        import torch
        import transformers
        from safetensors import SafetensorError
    except ImportError:
        raise InputError(
            f"embedding with {name} needs the embed extra, on every worker: pip install torch transformers"
        ) from None
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        model, loaded = transformers.AutoModel.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    except (OSError, ValueError, ImportError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{name}: cannot load a vision model with safetensors weights: {cause}") from None

    # Weights that the file lacks are random, and would differ from one worker to the next.
    missing = sorted(loaded["missing_keys"])
    if any(key.startswith("pooler.") for key in missing):  # A classifier's checkpoint has no pooler.
        model.pooler = None
    if needed := [key for key in missing if not key.startswith("pooler.")]:
        raise InputError(f"{name}: the weights are incomplete; {needed[0]} is missing")
    return processor, model.to(torch.float32).eval()
