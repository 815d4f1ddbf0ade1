"""Embeddings of pictures and texts by a pretrained model. Needs the `embed` extra.

In every function, `name_or_folder` is a Hugging Face model with safetensors weights, or a folder that holds
one, and `weights` is what `weights_digest` gave for it earlier. Other weights are refused. No code that
comes with a model is run.
"""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib.util import find_spec
from threading import Lock

import numpy as np

from cdk_dask.descriptors.checkpoint import Checkpoint, explained, find_checkpoint
from cdk_dask.descriptors.text_cache import TextCache
from cdk_dask.errors import InputError

DEFAULT_MODEL = "google/siglip2-base-patch16-224"

ModelName = str | os.PathLike[str]
_loading = Lock()  # Threads that start together must not each load the model.


def installed() -> bool:
    """Whether this machine has the `embed` extra."""
    return all(find_spec(package) for package in ("torch", "transformers"))


def weights_digest(name_or_folder: ModelName) -> str:
    """The identity of the model's exact weights and preprocessing."""
    return find_checkpoint(name_or_folder).digest


def reads_text(name_or_folder: ModelName, weights: str | None = None) -> bool:
    """Whether it is an image-text model, whose embeddings of pictures and of texts can be compared."""
    return find_checkpoint(name_or_folder, weights).reads_text


def embed(
    name_or_folder: ModelName,
    images: Sequence[np.ndarray],
    weights: str | None = None,
    *,
    format_1: bool = False,
) -> np.ndarray:
    """Signed float32 rows, one for each of the uint8 RGB `images`. A row depends on its own image alone.

    `format_1` treats an image-text model as a plain vision model, as stores of that format did.
    """
    checkpoint = find_checkpoint(name_or_folder, weights)
    with explained(checkpoint.name):
        import torch

        torch.set_num_threads(1)  # Dask supplies the parallelism.
        with _loading:
            tower = _image_tower(checkpoint, checkpoint.reads_text and not format_1)
        # With no images, a blank one still gives the array its width.
        return tower(images if len(images) else [np.zeros((1, 1, 3), np.uint8)])[: len(images)]


def embed_texts(name_or_folder: ModelName, texts: Sequence[str], weights: str | None = None) -> np.ndarray:
    """Float32 unit rows, one for each of `texts`. They are kept on disk, so each is computed once."""
    checkpoint = find_checkpoint(name_or_folder, weights)
    if not checkpoint.reads_text:
        raise InputError(f"{checkpoint.name} cannot embed text; use a SigLIP or CLIP model")
    wanted = [text.lower() for text in texts] or [""]  # These models were trained on lower case.
    with explained(checkpoint.name):
        cache = TextCache(f"{checkpoint.contents}-{checkpoint.tokenizer_digest()}")
        rows = cache.read(wanted)
        if new := sorted(set(wanted) - rows.keys()):
            with _loading:  # Also, a tokenizer serves one thread at a time.
                computed = dict(zip(new, _text_tower(checkpoint)(new), strict=True))
            cache.write(computed)
            rows |= computed
    return np.array([rows[text] for text in wanted])[: len(texts)]


@lru_cache(maxsize=2)
def _image_tower(checkpoint: Checkpoint, projected: bool) -> Callable[[Sequence[np.ndarray]], np.ndarray]:
    from cdk_dask.descriptors.towers.siglip import SiglipTower, is_usual_siglip

    if projected and is_usual_siglip(checkpoint):
        return SiglipTower(checkpoint)
    from cdk_dask.descriptors.towers.stock import ImageTower

    return ImageTower(checkpoint, projected)


@lru_cache(maxsize=1)
def _text_tower(checkpoint: Checkpoint) -> Callable[[Sequence[str]], np.ndarray]:
    from cdk_dask.descriptors.towers.stock import TextTower

    return TextTower(checkpoint)
