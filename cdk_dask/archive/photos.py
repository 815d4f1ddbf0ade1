"""Find the images of a folder and load them as small RGB arrays."""

import io
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import IO

import numpy as np
from fsspec.implementations.local import LocalFileSystem
from PIL import Image

from cdk_dask.archive.decoding import EXTENSIONS, UnreadableImage, open_image, to_rgb
from cdk_dask.archive.listing import (
    LOOP,
    PHOTO_EXTENSIONS,
    NoImages,
    PhotoFile,
    as_photos,
    file_at,
    is_left_out,
    list_files,
    loops,
)
from cdk_dask.archive.raw import RAW_EXTENSIONS, open_preview
from cdk_dask.archive.shards import SHARD_EXTENSIONS, read_member, shard_index, shard_of, shard_photos
from cdk_dask.errors import InputError
from cdk_dask.readers.parts import WILDCARD, fixed_folder, matching
from cdk_dask.readers.sources import PathLike, label_of, locate, reaching

__all__ = ["NoImages", "PhotoFile", "UnreadableImage", "batches", "list_images", "load_image", "root_of"]

log = logging.getLogger("cdk_dask")
_RANGE = re.compile(r"\{(\d{1,6})\.\.(\d{1,6})\}")  # WebDataset's way to name shards: {000..099}
_PACKED_SHARDS = (".tar.gz", ".tgz")


def root_of(source: PathLike) -> str:
    """The folder that ids start from. `source` is a folder, a shard, or a pattern of shards."""
    text = os.fspath(source)
    if not (WILDCARD.search(text) or _RANGE.search(text) or text.lower().endswith(SHARD_EXTENSIONS)):
        return text
    return _remote_root(text) if "://" in text else _pattern_root(text)


def _pattern_root(text: str) -> str:
    fs, path = locate(text)
    with reaching(text):
        if fs.isdir(path):
            return text
        below = path.removeprefix(fixed_folder(fs, _RANGE.sub("*", path))).lstrip("/")
    return text.removesuffix(below).rstrip("/") or "."


_remote_root = lru_cache(_pattern_root)  # Every picture asks, and each answer would cost requests.


def list_images(source: PathLike, each: Callable[..., Iterable] = map) -> list[PhotoFile]:
    """Every photo of `source`, a path or an fsspec URL, in the order of the ids. No picture is opened.

    `source` is a folder of pictures or of shards, one shard, or a pattern of shards. `each` is like `map`,
    and may list the shards elsewhere.
    """
    root, shown = root_of(source), label_of(source)
    if root == os.fspath(source):
        files = list_files(root, PHOTO_EXTENSIONS + SHARD_EXTENSIONS + _PACKED_SHARDS)
    else:
        files = _named_shards(source, root)
    photos = as_photos(files)
    shards = [file for file in files if file.is_a(SHARD_EXTENSIONS)]
    if not photos:
        photos = [_from_json(photo) for found in each(partial(_list_shard, root), shards) for photo in found]
    elif sum(shard.size for shard in shards) > 10 * sum(photo.size for photo in photos):
        log.warning(
            "%s holds loose pictures, so shards such as %s are not read. Name them by a pattern",
            shown,
            shards[0].id,
        )
    if not photos:
        if packed := [file.id for file in files if file.is_a(_PACKED_SHARDS)]:
            raise InputError(f"{shown}: a compressed shard cannot be read in place; gunzip {packed[0]} first")
        raise NoImages(
            f"{shown}: no images in this folder or below it (looked for {' '.join(EXTENSIONS)}, "
            "camera raw files, and pictures in .tar and .parquet files)"
        )
    for photo in photos:
        try:
            photo.id.encode()
        except UnicodeEncodeError:
            name = os.fsencode(f"{label_of(root)}/{photo.id}")
            raise InputError(
                f"{name!r}: this name is not UTF-8 and cannot be an id; rename the file"
            ) from None
    return photos


def _named_shards(source: PathLike, root: str) -> list[PhotoFile]:
    fs, top = locate(root)
    pattern = os.fspath(source).removeprefix(f"{root}/")
    with reaching(source):
        if numbers := _RANGE.search(pattern):
            first, last = numbers.groups()
            names = [
                pattern.replace(numbers[0], f"{n:0{len(first)}}") for n in range(int(first), int(last) + 1)
            ]
        elif WILDCARD.search(pattern) and not fs.exists(f"{top}/{pattern}"):
            names = sorted(path[len(top) :].lstrip("/") for path in matching(fs, top, pattern))
        else:
            names = [pattern]
    shards = []
    for name in names:
        if name.lower().endswith(SHARD_EXTENSIONS + _PACKED_SHARDS) and not is_left_out(name):
            with reaching(f"{root}/{name}"):
                shards.append(file_at(root, name))
    if not shards:
        raise InputError(
            f"{label_of(source)}: no such folder of images, and no .tar or .parquet shard fits it"
        )
    return shards


def _list_shard(root: str, shard: Sequence) -> list[PhotoFile]:
    with reaching(f"{root}/{shard[0]}"):
        return shard_photos(root, _from_json(shard))


def _from_json(photo: Sequence) -> PhotoFile:
    """A `PhotoFile` that has been through a task's record is a list."""
    id, size, modified, companions, *others = photo
    return PhotoFile(id, size, modified, tuple(map(_from_json, companions)), *others)


def batches(photos: Sequence[PhotoFile], size: int) -> list[list[PhotoFile]]:
    """The `photos` in runs of at most `size`, a task each. No run spans two shards."""
    shards = (list(run) for _, run in groupby(photos, lambda photo: shard_of(photo.id)))
    return [shard[start : start + size] for shard in shards for start in range(0, len(shard), size)]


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
    folder = root_of(folder)
    if member := _member(folder, photo):
        yield io.BytesIO(read_member(folder, member))
        return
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


def read_small(folder: PathLike, file: str | PhotoFile, limit: int) -> bytes | None:
    """The `file` below `folder`, or just over `limit` bytes of it. None if it cannot be read."""
    with suppress(UnreadableImage), open_file(folder, file) as opened:
        return opened.read(limit + 1)
    return None


def _member(root: str, photo: str | PhotoFile) -> PhotoFile | None:
    """The photo's place in a shard, if it is in one."""
    if isinstance(photo, PhotoFile) and photo.offset is not None:
        return photo
    id, (fs, path) = _id_of(photo), locate(root)
    if (shard := shard_of(id)) and fs.isfile(f"{path}/{shard}"):
        if member := shard_index(root, file_at(root, shard)).get(id):
            return member
        raise UnreadableImage("it is missing from its shard")
    return None


def _id_of(photo: str | PhotoFile) -> str:
    return photo if isinstance(photo, str) else photo.id
