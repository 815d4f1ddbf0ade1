"""Pictures that `annotate` is given one by one: paths, bytes, open files, PIL images and arrays."""

from __future__ import annotations

import io
import os
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cdk_dask import descriptors
from cdk_dask.api.query import described_images
from cdk_dask.archive.decoding import BROKEN, open_image, to_rgb
from cdk_dask.archive.listing import NOTE_EXTENSIONS, PICTURE_EXTENSIONS, as_photos, file_at
from cdk_dask.archive.photo_text import PhotoText, photo_text
from cdk_dask.archive.photos import load_image
from cdk_dask.collection import pictures
from cdk_dask.collection.inputs import tags_for
from cdk_dask.collection.view_rows import Images
from cdk_dask.errors import InputError
from cdk_dask.model.model import Model
from cdk_dask.progress import tracked
from cdk_dask.readers.ids import read_ids
from cdk_dask.readers.parts import TABLE_SUFFIXES
from cdk_dask.readers.sources import PathLike, is_path, label_of, reaching
from cdk_dask.readers.tables import read_text
from cdk_dask.tags import TagLists

_BATCH = 32  # pictures that are decoded at a time
_BYTES = bytes | bytearray | memoryview


@dataclass(frozen=True)
class GivenPictures:
    ids: list[str]
    pictures: list[Any]
    tags: TagLists
    files: list[Any]  # all that is read

    @classmethod
    def open(cls, images: Any, ids: Any, tags: Any, captions: Any) -> GivenPictures | None:
        """None for folders and shards. A path is its own id, and any other picture has its number."""
        is_one = _is_picture(images) or is_path(images) or not isinstance(images, Iterable)
        if isinstance(images, Mapping):
            ids, images = list(images) if ids is None else ids, images.values()
        given = [images] if is_one else list(images)
        if given and all(is_path(each) and not _is_picture(each) for each in given):
            return None
        if not given or (others := [each for each in given if not _is_picture(each)]):
            found = (
                "nothing"
                if not given
                else label_of(others[0])
                if is_path(others[0])
                else f"{others[0]!r:.60}"
            )
            raise InputError(
                "`images` takes folders and shards, or else pictures: their paths, bytes, open files, "
                f"PIL images or arrays of uint8. It was given {found}"
            )
        files = [*given, ids, tags, captions]
        if is_one:
            # A service passes on captions from its callers, which must never name a file.
            ids, tags, captions = _as_row(ids), _as_row(tags), _as_row(captions, is_path(images))
        numbered = (label_of(each) if is_path(each) else str(number) for number, each in enumerate(given))
        names = read_ids(list(numbered) if ids is None else ids)
        if len(names) != len(given):
            raise InputError(f"there are {len(given):,} pictures, but {len(names):,} ids")
        table = read_text(tags, captions)
        return cls(names, given, _own_tags(given) if table is None else tags_for(table, names), files)

    def read(self, model: Model) -> tuple[list[str], Images]:
        """The ids and the images. Results go by position, so a picture that cannot be read stops the call."""
        pixels, batches = pictures.pixels_of(model), []
        for first in tracked("describe pictures", range(0, len(self.ids), _BATCH), "batch"):
            loaded = [self._load(number) for number in range(len(self.ids))[first : first + _BATCH]]
            batches.append(pictures.describe_pixels(loaded, pixels, model.codebooks))
        views = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        return self.ids, described_images(model, self.ids, views, self.tags, "the pictures")

    def _load(self, number: int) -> np.ndarray:
        picture = self.pictures[number]
        try:
            if is_path(picture):
                with reaching(picture):
                    return load_image(*_split(picture), descriptors.LONGEST)
            if isinstance(picture, np.ndarray | Image.Image):
                # A copy, since decoding a JPEG at a reduced size would change the caller's own.
                image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture.copy()
                return to_rgb(image, descriptors.LONGEST)
            with open_image(io.BytesIO(picture if isinstance(picture, _BYTES) else picture.read())) as opened:
                return to_rgb(opened, descriptors.LONGEST)
        except (*BROKEN, AssertionError, AttributeError) as error:  # the last two: a PIL image that is closed
            raise InputError(f"the picture {self.ids[number]!r} cannot be read: {error}") from None


def _is_picture(given: Any) -> bool:
    if isinstance(given, np.ndarray):
        return given.dtype == np.uint8 and (given.ndim == 2 or (given.ndim == 3 and given.shape[2] in (3, 4)))
    if is_path(given):
        path = label_of(given)
        if suffix := posixpath.splitext(path)[1].lower():
            return suffix in PICTURE_EXTENSIONS and not os.path.isdir(path)  # noqa: PTH112 (never raises)
        return os.path.isfile(path)  # noqa: PTH113
    return isinstance(given, _BYTES | Image.Image) or hasattr(given, "read")


def _as_row(given: Any, may_be_file: bool = True) -> Any:
    """What is given for a single picture, as a list of one, unless it is a table or such a list already."""
    if isinstance(given, str):
        return given if may_be_file and given.lower().endswith(TABLE_SUFFIXES) else [given]
    is_words = isinstance(given, list | tuple | set) and all(isinstance(each, str) for each in given)
    return [given] if is_words and len(given) != 1 else given


def _split(path: PathLike) -> tuple[str, str]:
    """Its folder and its name."""
    text = os.fspath(path) if "://" in os.fspath(path) else Path(path).expanduser().absolute().as_posix()
    folder, name = posixpath.split(text)
    return folder, name


def _own_tags(given: list[Any]) -> TagLists:
    """As in a folder, a picture's path brings the keywords and captions in the file and beside it."""
    texts = [_own_text(each) if is_path(each) else PhotoText([], "") for each in given]
    return TagLists.from_lists([text.tags for text in texts], [text.caption for text in texts])


def _own_text(path: PathLike) -> PhotoText:
    """The folder is not listed, since it may be huge."""
    folder, name = _split(path)
    stems = dict.fromkeys((name, name.rpartition(".")[0] or name))
    notes = [
        stem + spell(suffix) for stem in stems for suffix in NOTE_EXTENSIONS for spell in (str, str.upper)
    ]
    beside = [note for note in notes if os.path.isfile(f"{folder}/{note}")]  # noqa: PTH113
    with reaching(path):
        files = [file_at(folder, each) for each in (name, *beside)]
        return photo_text(folder, (as_photos(files) or files)[0])
