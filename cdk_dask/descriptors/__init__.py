"""Pixels to views: one non-negative histogram of fixed width an image and view.

OpenCV and scikit-learn are imported by the first call that needs them, not with this package.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from cdk_dask.errors import InputError

VERSION = 1  # Stored with a model. Raise it when any view's values change.
LONGEST = 384  # Load images at this size: it is enough for a pretrained model too.
CODEBOOK_IMAGES = 200

_SIDE = 192  # Every image is described with its longer side at this many pixels.
_WORD_VIEWS = ("sift", "c-sift", "rgb-sift", "opponent-sift")
ALL_VIEWS = ("colour", "gist", "texture", *_WORD_VIEWS)
DEFAULT_VIEWS = ("colour", "texture", "sift", "c-sift")


def needs_codebook(view: str) -> bool:
    if view not in ALL_VIEWS:
        raise InputError(f"unknown view {view!r}; the views are {', '.join(ALL_VIEWS)}")
    return view in _WORD_VIEWS


def learn_codebook(view: str, images: Iterable[np.ndarray], seed: int) -> np.ndarray:
    """The visual words of one view, from a sample of about `CODEBOOK_IMAGES` uint8 RGB images."""
    from cdk_dask.descriptors import sift, words

    if not needs_codebook(view):
        raise InputError(f"the view {view!r} has no codebook")
    return words.learn((sift.dense_sift(_standard_size(image), view) for image in images), seed)


def describe(
    images: Sequence[np.ndarray], views: Sequence[str], codebooks: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """For each view, a float32 array of images x width. A row depends on its own image alone."""
    describers = {view: _describer(view, codebooks) for view in views}
    rows: dict[str, list[np.ndarray]] = {view: [] for view in views}
    # With no images, a blank one still gives each array its width.
    for image in images if len(images) else [np.zeros((1, 1, 3), np.uint8)]:
        standard = _standard_size(image)
        for view, describer in describers.items():
            rows[view].append(describer(standard))
    return {view: np.array(rows[view], dtype=np.float32)[: len(images)] for view in views}


def _describer(view: str, codebooks: Mapping[str, np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    from cdk_dask.descriptors import colour_texture, gist, sift, words

    if not needs_codebook(view):
        return {"colour": colour_texture.colour, "gist": gist.gist, "texture": colour_texture.texture}[view]
    if view not in codebooks:
        raise InputError(f"the view {view!r} needs a codebook")
    vocabulary = words.Vocabulary(codebooks[view])
    return lambda image: vocabulary.pyramid(sift.dense_sift(image, view))


def _standard_size(image: np.ndarray) -> np.ndarray:
    """Scale up or down to `_SIDE`. A very thin image is stretched, so that every patch fits."""
    import cv2

    cv2.setNumThreads(0)  # Dask supplies the parallelism.
    scale = _SIDE / max(image.shape[:2])
    height, width = (max(round(side * scale), _SIDE // 3) for side in image.shape[:2])
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
