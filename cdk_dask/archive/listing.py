"""Which files of a folder are photos, and which other files belong to each."""

import errno
import os
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from fsspec.implementations.local import LocalFileSystem

from cdk_dask.archive import takeout
from cdk_dask.archive.decoding import EXTENSIONS
from cdk_dask.archive.raw import RAW_EXTENSIONS
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, label_of, locate, reaching

LOOP = "a link that leads back to itself"
PICTURE_EXTENSIONS = (*EXTENSIONS, *RAW_EXTENSIONS)
LABEL_EXTENSIONS = (".txt", ".text", ".caption", ".tags", ".json", ".cls")
NOTE_EXTENSIONS = (".xmp", *LABEL_EXTENSIONS)  # of what may belong to a picture

# Hidden files, and where systems, network drives and Lightroom keep thumbnails, bins and snapshots.
_LEFT_OUT = re.compile(
    r"\..*|__MACOSX|\$RECYCLE\.BIN|RECYCLER|Recycle Bin|System Volume Information|lost\+found|trashbox"
    r"|Network Trash Folder|[#@]recycle|[#~]snapshot|@(eaDir|__thumb|tmp|sharesnap|Transcode)"
    r"|@Recently-Snapshot|@GMT[-+][\d.-]+|.*\.lrdata",
    re.IGNORECASE | re.DOTALL,
)
# What a camera saves beside a raw file.
_CAMERA_PICTURES = (".jpg", ".jpeg", ".heic", ".heif", ".hif")


class NoImages(InputError):
    """A folder is missing or has no pictures, as when its disk is not mounted."""


class PhotoFile(NamedTuple):
    id: str  # the path below the folder, with forward slashes
    size: int  # bytes
    modified: float  # seconds since 1970; 0 where the file system keeps no time
    companions: tuple["PhotoFile", ...] = ()  # its raw twin, sidecars and caption
    offset: int | None = None  # in a shard: its first byte, or its row
    changed: float = 0  # its status's time, which a program that keeps `modified` cannot keep

    @property
    def stem(self) -> str:
        return self.id.rpartition(".")[0]

    def is_a(self, extensions: str | tuple[str, ...]) -> bool:
        return self.id.lower().endswith(extensions)


def list_files(folder: PathLike, extensions: tuple[str, ...]) -> list[PhotoFile]:
    """The files below `folder`, by id. Those without one of the `extensions` may have no size or time."""
    fs, root = locate(folder)
    shown, local = label_of(folder), isinstance(fs, LocalFileSystem)
    with reaching(folder):
        try:
            if not fs.isdir(root):
                if local and loops(root):
                    raise InputError(f"{shown}: {LOOP}")
                raise NoImages(f"{shown}: no such folder of images")
            return sorted(_local_files(root, extensions) if local else _remote_files(fs, root))
        except PermissionError as error:
            raise InputError(f"{error.filename or shown}: no permission to list this folder") from None


def file_at(folder: PathLike, id: str) -> PhotoFile:
    """The one file `id` below `folder`."""
    fs, root = locate(folder)
    info = fs.info(f"{root}/{id}")
    return PhotoFile(id, info["size"], modified_at(info))


def as_photos(files: Iterable[PhotoFile]) -> list[PhotoFile]:
    """The photos among `files`, in their order, each with its companions."""
    pictures, by_stem, notes = [], defaultdict(list), defaultdict(list)
    for file in files:
        if file.is_a(PICTURE_EXTENSIONS):
            pictures.append(file)
            by_stem[file.stem].append(file)
        elif file.is_a(NOTE_EXTENSIONS):
            notes[file.stem].append(file)
    owned = by_stem.keys() | {picture.id for picture in pictures}
    strays = (file for stem in notes.keys() - owned for file in notes[stem] if file.is_a(".json"))
    of_takeout = {name: file for file in strays for name in (file.id, takeout.uncut(file.id))}
    photos = []
    for picture in pictures:
        twins = []
        if len(namesakes := by_stem[picture.stem]) > 1:
            main = min(namesakes, key=lambda f: (f.is_a(RAW_EXTENSIONS), not f.is_a(_CAMERA_PICTURES)))
            if picture is main:
                twins = [file for file in namesakes if file is not main and file.is_a(RAW_EXTENSIONS)]
            elif picture.is_a(RAW_EXTENSIONS):
                continue
        stems = [picture.id, *(twin.id for twin in twins), picture.stem]
        companions = (*twins, *(note for stem in stems for note in notes.get(stem, ())))
        if of_takeout and (name := next(filter(of_takeout.get, takeout.json_names(picture.id)), None)):
            companions += (of_takeout[name],)
        photos.append(picture._replace(companions=companions))
    return photos


def is_left_out(id: str) -> bool:
    return any(map(_LEFT_OUT.fullmatch, id.split("/")))


def loops(path: str) -> bool:
    try:
        Path(path).stat()
    except OSError as error:
        return error.errno == errno.ELOOP
    return False


def _local_files(root: str, extensions: tuple[str, ...]) -> Iterator[PhotoFile]:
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
            if is_left_out(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.appendleft((entry.path, f"{prefix}{entry.name}/"))
            elif entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112
                if not Path(root).resolve().is_relative_to(Path(entry).resolve()):
                    pending.append((entry.path, f"{prefix}{entry.name}/"))
            elif entry.name.lower().endswith(extensions):
                yield _local_file(entry, prefix + entry.name)
            else:
                yield PhotoFile(prefix + entry.name, 0, 0.0)


def _local_file(entry: os.DirEntry[str], id: str) -> PhotoFile:
    try:
        status = entry.stat()
    except OSError:  # A link to nothing stays in the list, so that it is reported as skipped.
        return PhotoFile(id, 0, 0.0)
    return PhotoFile(id, status.st_size, status.st_mtime, changed=status.st_ctime)


def _remote_files(fs: Any, root: str) -> Iterator[PhotoFile]:
    fs.invalidate_cache()  # A cached listing would hide images added since the last call.
    for path, info in fs.find(root, detail=True).items():
        id = path.removeprefix(root).lstrip("/")
        if id and not id.endswith("/") and not is_left_out(id):
            yield PhotoFile(id, info["size"] or 0, modified_at(info))


def modified_at(info: dict[str, Any]) -> float:
    """The time in an fsspec listing's entry."""
    for key in ("mtime", "LastModified", "last_modified", "created"):
        time = info.get(key)
        if isinstance(time, datetime):
            return time.timestamp()
        if isinstance(time, int | float):
            return float(time)
    return 0.0
