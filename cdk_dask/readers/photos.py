"""Find the images of a folder and load them as small RGB arrays."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from fsspec.implementations.local import LocalFileSystem
from PIL import Image

from cdk_dask.errors import InputError
from cdk_dask.readers.photos_decoding import EXTENSIONS, UnreadableImage, open_image, to_rgb
from cdk_dask.readers.photos_listing import (
    COMPANION_EXTENSIONS,
    LOOP,
    PhotoFile,
    as_photos,
    list_files,
    loops,
)
from cdk_dask.readers.photos_raw import RAW_EXTENSIONS, open_preview
from cdk_dask.readers.sources import PathLike, label_of, locate

__all__ = [
    "PhotoFile",
    "UnreadableImage",
    "batches",
    "list_images",
    "load_image",
    "open_file",
    "open_picture",
]


def list_images(folder: PathLike) -> list[PhotoFile]:
    """Every photo below `folder`, a path or an fsspec URL, sorted by id. No picture is opened."""
    photos = as_photos(list_files(folder, EXTENSIONS + RAW_EXTENSIONS + COMPANION_EXTENSIONS))
    if not photos:
        raise InputError(
            f"{label_of(folder)}: no images in this folder or below it "
            f"(looked for {' '.join(EXTENSIONS)} and camera raw files)"
        )
    for photo in photos:
        try:
            photo.id.encode()
        except UnicodeEncodeError:
            name = os.fsencode(f"{label_of(folder)}/{photo.id}")
            raise InputError(
                f"{name!r}: this name is not UTF-8 and cannot be an id; rename the file"
            ) from None
    return photos


def list_sidecars(folder: PathLike) -> list[PhotoFile]:
    return list_files(folder, (".xmp",))


def batches(photos: Sequence[PhotoFile], size: int) -> list[list[PhotoFile]]:
    """The `photos` in runs of at most `size`, a task each."""
    return [list(photos[start : start + size]) for start in range(0, len(photos), size)]


def load_image(folder: PathLike, photo: str | PhotoFile, longest: int) -> np.ndarray:
    """The image as a viewer shows it: uint8, height x width x 3, at most `longest` pixels a side.

    `photo` is an id below `folder`, or an entry of its listing.
    Raises `UnreadableImage` for a file that is missing, broken or too large.
    """
    with open_picture(folder, photo) as (image, _):
        return to_rgb(image, longest)


@contextmanager
def open_picture(folder: PathLike, photo: str | PhotoFile) -> Iterator[tuple[Image.Image, IO[bytes]]]:
    """The `photo` below `folder`, not yet decoded, and its bytes. A raw file gives its preview."""
    with open_file(folder, photo) as file:
        if _id_of(photo).lower().endswith(RAW_EXTENSIONS):
            with open_preview(file) as preview:
                yield preview
        else:
            with open_image(file) as image:
                yield image, file


@contextmanager
def open_file(folder: PathLike, photo: str | PhotoFile) -> Iterator[IO[bytes]]:
    """Open a file below `folder`. Characters such as `[` and `::` in `photo`'s id have no special meaning."""
    fs, root = locate(folder)
    path = f"{root.rstrip('/')}/{_id_of(photo)}"
    local = isinstance(fs, LocalFileSystem)
    if local and not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        raise UnreadableImage(LOOP if loops(path) else "the file is missing, or is a link to nothing")
    try:
        file = Path(path).open("rb") if local else fs.open(path, "rb", block_size=2**20)  # noqa: SIM115
    except FileNotFoundError:
        raise UnreadableImage("the file is missing") from None
    except PermissionError:
        raise UnreadableImage("no permission to read the file") from None
    with file:
        yield file


def _id_of(photo: str | PhotoFile) -> str:
    return photo if isinstance(photo, str) else photo.id
