"""Find the images of a folder and load them as small RGB arrays."""

import errno
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from fsspec.implementations.local import LocalFileSystem

from cdk_dask.errors import InputError
from cdk_dask.readers.photos_decoding import EXTENSIONS, UnreadableImage, open_image, to_rgb
from cdk_dask.readers.sources import label_of, locate, reaching

__all__ = ["PhotoFile", "UnreadableImage", "list_images", "list_sidecars", "load_image", "open_file"]

Folder = str | os.PathLike[str]

# Where macOS archives, Synology and Windows keep thumbnails and deleted files.
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}
_LOOP = "a link that leads back to itself"


class PhotoFile(NamedTuple):
    id: str  # the path below the folder, with forward slashes
    size: int  # bytes
    modified: float  # seconds since 1970; 0 where the file system keeps no time


def list_images(folder: Folder) -> list[PhotoFile]:
    """Every image file below `folder`, a path or an fsspec URL, sorted by id. No file is opened."""
    if photos := _list_files(folder, EXTENSIONS):
        return photos
    shown = label_of(folder)
    raise InputError(f"{shown}: no images in this folder or below it (looked for {' '.join(EXTENSIONS)})")


def list_sidecars(folder: Folder) -> list[PhotoFile]:
    return _list_files(folder, (".xmp",))


def _list_files(folder: Folder, extensions: tuple[str, ...]) -> list[PhotoFile]:
    fs, root = locate(folder)
    shown, local = label_of(folder), isinstance(fs, LocalFileSystem)
    with reaching(folder):
        try:
            if not fs.isdir(root):
                cause = _LOOP if local and _loops(root) else "no such folder of images"
                raise InputError(f"{shown}: {cause}")
            return sorted(_local_photos(root, extensions) if local else _remote_photos(fs, root, extensions))
        except PermissionError as error:
            raise InputError(f"{error.filename or shown}: no permission to list this folder") from None


def load_image(folder: Folder, id: str, longest: int) -> np.ndarray:
    """The image as a viewer shows it: uint8, height x width x 3, at most `longest` pixels a side.

    Raises `UnreadableImage` for a file that is missing, broken or too large.
    """
    with open_file(folder, id) as file, open_image(file) as image:
        return to_rgb(image, longest)


@contextmanager
def open_file(folder: Folder, id: str) -> Iterator[IO[bytes]]:
    """Open a file below the folder. Characters such as `[` and `::` in `id` have no special meaning."""
    fs, root = locate(folder)
    path = f"{root.rstrip('/')}/{id}"
    local = isinstance(fs, LocalFileSystem)
    if local and not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        raise UnreadableImage(_LOOP if _loops(path) else "the file is missing, or is a link to nothing")
    try:
        file = Path(path).open("rb") if local else fs.open(path, "rb", block_size=2**20)  # noqa: SIM115
    except FileNotFoundError:
        raise UnreadableImage("the file is missing") from None
    except PermissionError:
        raise UnreadableImage("no permission to read the file") from None
    with file:
        yield file


def _loops(path: str) -> bool:
    try:
        Path(path).stat()
    except OSError as error:
        return error.errno == errno.ELOOP
    return False


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def _local_photos(root: str, extensions: tuple[str, ...]) -> Iterator[PhotoFile]:
    """Visit each real folder once. Links to folders come last, so that a folder keeps its own name."""
    pending = deque([(root, "")])
    visited = set()
    while pending:
        path, prefix = pending.popleft()
        real = os.path.realpath(path)
        if real in visited:
            continue
        visited.add(real)
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if _is_hidden(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.appendleft((entry.path, f"{prefix}{entry.name}/"))
            elif entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112
                if not Path(root).resolve().is_relative_to(Path(entry).resolve()):
                    pending.append((entry.path, f"{prefix}{entry.name}/"))
            elif entry.name.lower().endswith(extensions):
                yield _local_photo(entry, prefix + entry.name)


def _local_photo(entry: os.DirEntry[str], id: str) -> PhotoFile:
    try:
        id.encode()
    except UnicodeEncodeError:
        raise InputError(
            f"{os.fsencode(entry)!r}: this name is not UTF-8 and cannot be an id; rename the file"
        ) from None
    try:
        status = entry.stat()
    except OSError:  # A link to nothing stays in the list, so that it is reported as skipped.
        return PhotoFile(id, 0, 0.0)
    return PhotoFile(id, status.st_size, status.st_mtime)


def _remote_photos(fs: Any, root: str, extensions: tuple[str, ...]) -> Iterator[PhotoFile]:
    fs.invalidate_cache()  # A cached listing would hide images added since the last call.
    for path, info in fs.find(root, detail=True).items():
        id = path.removeprefix(root).lstrip("/")
        if id.lower().endswith(extensions) and not any(map(_is_hidden, id.split("/"))):
            yield PhotoFile(id, info["size"] or 0, _modified(info))


def _modified(info: dict[str, Any]) -> float:
    for key in ("mtime", "LastModified", "last_modified", "created"):
        time = info.get(key)
        if isinstance(time, datetime):
            return time.timestamp()
        if isinstance(time, int | float):
            return float(time)
    return 0.0
