"""Embeddings of pictures and texts by a pretrained model. Any but SigLIP needs the `embed` extra.

In every function, `name_or_folder` is a Hugging Face model with safetensors weights, or a folder that holds
one, and `weights` is what `weights_digest` gave for it earlier. Other weights are refused. No code that
comes with a model is run.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np

from cdk_dask.descriptors.checkpoint import DEFAULT_MODEL as DEFAULT_MODEL
from cdk_dask.descriptors.checkpoint import Checkpoint, explained, find_checkpoint
from cdk_dask.descriptors.regions import encode_regions
from cdk_dask.descriptors.text_cache import TextCache
from cdk_dask.errors import InputError
from cdk_dask.progress import Progress

ModelName = str | os.PathLike[str]
_TEXT_BATCH = 16
_TEXT_TOWER = 2  # Raise it when the text tower's results change, so that the cache starts afresh.
_loading = Lock()  # Threads that start together must not each load the model.


def weights_digest(name_or_folder: ModelName) -> str:
    """The identity of the model's exact weights and preprocessing."""
    return find_checkpoint(name_or_folder).digest


def reads_text(name_or_folder: ModelName, weights: str | None = None) -> bool:
    """Whether it is an image-text model, whose embeddings of pictures and of texts can be compared."""
    return find_checkpoint(name_or_folder, weights).reads_text


def has_regions(name_or_folder: ModelName, weights: str | None = None) -> bool:
    """Whether it can embed the parts of a picture too."""
    return find_checkpoint(name_or_folder, weights).is_usual_siglip


def embed(
    name_or_folder: ModelName,
    images: Sequence[np.ndarray],
    weights: str | None = None,
) -> np.ndarray:
    """Signed float32 rows, one for each of the uint8 RGB `images`. A row depends on its own image alone."""
    return describe(name_or_folder, images, weights)[0]


def describe(
    name_or_folder: ModelName,
    images: Sequence[np.ndarray],
    weights: str | None = None,
    *,
    regions: int = 0,
    format_1: bool = False,
) -> tuple[np.ndarray, np.ndarray | None]:
    """What `embed` gives, and for each image a row of bytes that holds so many `regions`, if any.

    `format_1` treats an image-text model as a plain vision model, as stores of that format did.
    """
    checkpoint, count = find_checkpoint(name_or_folder, weights), len(images)
    projected = checkpoint.reads_text and not format_1
    with explained(checkpoint.name):
        with _loading:
            tower = _image_tower(checkpoint, projected)
        # With no images, a blank one still gives the arrays their widths.
        seen = tower(images if count else [np.zeros((1, 1, 3), np.uint8)])
    if isinstance(seen, np.ndarray):
        return seen[:count], None
    return seen.pooled[:count], encode_regions(seen.tokens, seen.places, regions)[:count] if regions else None


def embed_texts(name_or_folder: ModelName, texts: Sequence[str], weights: str | None = None) -> np.ndarray:
    """Float32 unit rows, one for each of `texts`. They are kept on disk, so each is computed once."""
    checkpoint = find_checkpoint(name_or_folder, weights)
    if not checkpoint.reads_text:
        raise InputError(f"{checkpoint.name} cannot embed text; use a SigLIP or CLIP model")
    wanted = [text.lower() for text in texts] or [""]  # These models were trained on lower case.
    with explained(checkpoint.name):
        cache = TextCache(f"{checkpoint.contents}-{checkpoint.tokenizer_digest()}-{_TEXT_TOWER}")
        rows = cache.read(set(wanted))
        if new := sorted(set(wanted) - rows.keys()):
            rows |= _computed(checkpoint, new, cache)
    return np.array([rows[text] for text in wanted])[: len(texts)]


def _computed(checkpoint: Checkpoint, texts: Sequence[str], cache: TextCache) -> dict[str, np.ndarray]:
    """On all the cores. Each batch goes to the `cache` at once, so an interruption loses little."""
    from joblib import cpu_count

    batches = [texts[start : start + _TEXT_BATCH] for start in range(0, len(texts), _TEXT_BATCH)]
    rows: dict[str, np.ndarray] = {}
    with Progress("embed texts", len(texts), unit="text") as bar, ThreadPoolExecutor(cpu_count()) as pool:
        with _loading:
            tower = _text_tower(checkpoint)
        try:
            for batch, found in zip(batches, pool.map(tower, batches), strict=True):
                computed = dict(zip(batch, found / np.linalg.norm(found, axis=1, keepdims=True), strict=True))
                cache.write(computed)
                rows |= computed
                bar.update(len(batch))
        finally:
            pool.shutdown(cancel_futures=True)
    return rows


@lru_cache(maxsize=2)
def _image_tower(checkpoint: Checkpoint, projected: bool) -> Callable[[Sequence[np.ndarray]], Any]:
    if projected and checkpoint.is_usual_siglip:
        from cdk_dask.descriptors.towers import siglip_images

        return siglip_images.ImageTower(checkpoint)
    from cdk_dask.descriptors.towers import stock

    return stock.ImageTower(checkpoint, projected)


@lru_cache(maxsize=1)
def _text_tower(checkpoint: Checkpoint) -> Callable[[Sequence[str]], np.ndarray]:
    if checkpoint.is_usual_siglip and checkpoint.pad_token:
        from cdk_dask.descriptors.towers import siglip_texts

        return siglip_texts.TextTower(checkpoint)
    from cdk_dask.descriptors.towers import stock

    return stock.TextTower(checkpoint)
