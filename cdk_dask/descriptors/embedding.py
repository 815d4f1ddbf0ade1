"""A pretrained vision model as one more view. Needs the `embed` extra."""

import os
from collections.abc import Sequence
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np

from cdk_dask.descriptors.checkpoint import Checkpoint, explained, find_checkpoint
from cdk_dask.errors import InputError

_MAX_ASPECT = 3
_loading = Lock()  # Threads that start together must not each load the model.


def weights_digest(name_or_folder: str | os.PathLike[str]) -> str:
    """The identity of the exact weights and preprocessing of `name_or_folder`, to pass to `embed` later."""
    return find_checkpoint(name_or_folder).digest


def embed(
    name_or_folder: str | os.PathLike[str], images: Sequence[np.ndarray], weights: str | None = None
) -> np.ndarray:
    """Signed float32 embeddings, images x dimensions, of uint8 RGB `images`.

    `name_or_folder` is a Hugging Face model with safetensors weights. No code from the model is run.
    `weights` is what `weights_digest` gave earlier; other weights are refused.
    """
    checkpoint = find_checkpoint(name_or_folder, weights)
    if not len(images):
        return embed(name_or_folder, [np.zeros((1, 1, 3), np.uint8)], weights)[:0]
    with explained(checkpoint.name):
        import torch

        with _loading:
            processor, model = _load(checkpoint)
        torch.set_num_threads(1)  # Dask supplies the parallelism.
        with (
            torch.inference_mode()
        ):  # One at a time, so that rounding cannot depend on an image's neighbours.
            rows = [
                _pooled(model, processor(images=_picture(image), return_tensors="pt")) for image in images
            ]
    return torch.cat(rows).numpy()


def _picture(image: np.ndarray) -> Any:
    """Processors scale the shorter side up, which would turn a thin strip into a huge image."""
    from PIL import Image

    picture = Image.fromarray(image)
    shortest = max(picture.size) // _MAX_ASPECT
    return picture.resize((max(picture.width, shortest), max(picture.height, shortest)))


def _pooled(model: Any, inputs: Any) -> Any:
    """A transformer's summary of the image beside the mean of its tokens, which together beat either."""
    import torch

    # Image-and-text models such as CLIP have a separate tower for images.
    output = getattr(model, "vision_model", model)(**inputs)
    states, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
    if states.ndim == 4:  # a convolutional network's feature map
        return states.mean(dim=(2, 3))
    return torch.cat([states[:, 0] if pooled is None else pooled, states.mean(dim=1)], dim=1)


@lru_cache(maxsize=2)
def _load(checkpoint: Checkpoint) -> tuple[Any, Any]:
    import torch
    import transformers

    folder = checkpoint.folder
    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if hasattr(config, "mask_ratio"):  # A masked autoencoder would hide patches at random.
        config.mask_ratio = 0.0
    model, loaded = transformers.AutoModel.from_pretrained(
        folder, config=config, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )

    # Weights that the file lacks are random, and would differ from one worker to the next.
    missing = sorted(loaded["missing_keys"])
    if any(key.startswith("pooler.") for key in missing):  # A classifier's checkpoint has no pooler.
        model.pooler = None
    if needed := [key for key in missing if not key.startswith("pooler.")]:
        raise InputError(f"{checkpoint.name}: the weights are incomplete; {needed[0]} is missing")
    return processor, model.to(torch.float32).eval()
