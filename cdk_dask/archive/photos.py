"""Find the images of a folder and load them as small RGB arrays."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from fsspec.implementations.local import LocalFileSystem
from PIL import Image

from cdk_dask.archive import left_out as left
from cdk_dask.archive.decoding import EXTENSIONS, UnreadableImage, open_image, to_rgb
from cdk_dask.archive.left_out import LeftOut
from cdk_dask.archive.listing import (
    LOOP,
    NOTE_EXTENSIONS,
    PICTURE_EXTENSIONS,
    NoImages,
    PhotoFile,
    as_photos,
    file_at,
    list_files,
    loops,
)
from cdk_dask.archive.metadata_tables import NAMES, is_metadata, with_metadata
from cdk_dask.archive.raw import RAW_EXTENSIONS, open_preview
from cdk_dask.archive.shard_patterns import PACKED_EXTENSIONS, named_shards, root_of, split_source
from cdk_dask.archive.shards import SHARD_EXTENSIONS, read_member, shard_index, shard_of, shard_photos
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, label_of, locate, reaching

__all__ = ["NoImages", "PhotoFile", "UnreadableImage", "batches", "list_images", "load_image", "root_of"]

CLASS_NAMES = ("classnames.txt", "classes.txt")
_LISTED = (*PICTURE_EXTENSIONS, *NOTE_EXTENSIONS, *SHARD_EXTENSIONS, *NAMES)


class Listing(NamedTuple):
    """What a source holds: loose `photos`, or else `shards`, whose ids start from the folder `root`."""

    root: str
    photos: list[PhotoFile]
    shards: list[PhotoFile]
    left_out: LeftOut


def list_source(source: PathLike) -> Listing:
    """`source` is a folder of pictures or of shards, one shard, or a pattern of shards. None is opened."""
    root, pattern = split_source(source)
    files = named_shards(source) if pattern else list_files(root, _LISTED)
    photos, shards = as_photos(files), []
    left_out: LeftOut = {}
    if tables := [file for file in files if photos and is_metadata(file)]:
        photos = with_metadata(root, photos, tables, left_out)
    used = {*CLASS_NAMES, *(file.id for photo in photos for file in (photo, *photo.companions))}
    for file in (file for file in files if file.id not in used and not (tables and is_metadata(file))):
        if file.is_a(PACKED_EXTENSIONS):
            left.note(left_out, left.PACKED_SHARDS, file.id)
        elif not file.is_a(SHARD_EXTENSIONS):
            if not file.id.endswith("_stats.json"):  # img2dataset's log of a shard
                left.note_file(left_out, file.id)
        elif photos:
            left.note(left_out, left.UNREAD_SHARDS, file.id)
        else:
            shards.append(file)
    if not (photos or shards):
        raise no_images(source, left_out)
    _check_names(root, [*photos, *shards])
    _note_unnamed_classes(root, photos, left_out)
    return Listing(root, photos, shards, left_out)


def list_shard(root: str, shard: Sequence) -> tuple[list[PhotoFile], LeftOut]:
    """The photos in one `shard` of a `Listing` with this `root`, and what it leaves out."""
    with reaching(f"{root}/{shard[0]}"):
        photos, left_out = shard_photos(root, _from_json(shard))
        _note_unnamed_classes(root, photos, left_out)
    return photos, left_out


def list_images(
    source: PathLike, each: Callable[..., Iterable] = map, report: bool = False
) -> list[PhotoFile]:
    """Every photo of `source`, as `list_source` takes it, in the order of the ids. No picture is opened.

    `each` is like `map`, and may list the shards elsewhere. With `report`, what is left out is logged.
    """
    root, photos, shards, left_out = list_source(source)
    for found, more in each(partial(list_shard, root), shards):
        photos += map(_from_json, found)
        left_out = left.added([left_out, more])
    if not photos:
        raise no_images(source, left_out)
    if report:
        left.report(left_out, label_of(source))
    return photos


def no_images(source: PathLike, left_out: LeftOut) -> InputError:
    """The error for a `source` of which everything was `left_out`."""
    shown = label_of(source)
    if left.PACKED_SHARDS in left_out:
        name = left_out[left.PACKED_SHARDS][1]
        return InputError(
            f"{shown}: a compressed shard cannot be read in place; unpack {name} to a .tar first"
        )
    others = f". It has {said}" if (said := left.summary(left_out)) else ""
    return NoImages(
        f"{shown}: no images in this folder or below it (looked for {' '.join(EXTENSIONS)}, "
        f"camera raw files, and pictures in .tar and .parquet files){others}"
    )


def _note_unnamed_classes(root: str, photos: list[PhotoFile], left_out: LeftOut) -> None:
    files = [file for photo in photos for file in photo.companions if file.is_a(".cls")]
    if files and (read_small(root, files[0], 20) or b"").strip().isdigit():
        fs, path = locate(root)
        if not any(fs.exists(f"{path}/{name}") for name in CLASS_NAMES):
            left.note(left_out, left.CLASS_NUMBERS, files[0].id, len(files))


def _check_names(root: str, files: Iterable[PhotoFile]) -> None:
    for file in files:
        try:
            file.id.encode()
        except UnicodeEncodeError:
            name = os.fsencode(f"{label_of(root)}/{file.id}")
            raise InputError(
                f"{name!r}: this name is not UTF-8 and cannot be an id; rename the file"
            ) from None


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
