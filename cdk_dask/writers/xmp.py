"""XMP sidecars for photo managers, one an image, in a folder that holds nothing else."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash
from fsspec.implementations.local import LocalFileSystem

from cdk_dask.annotations import Annotations
from cdk_dask.archive.keywords import read_sources
from cdk_dask.archive.photos import PhotoFile, list_images
from cdk_dask.archive.roots import Root
from cdk_dask.archive.sidecar import OurKeywords, Sidecar, as_keyword, sidecar_names
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, label_of, locate
from cdk_dask.store import Folder
from cdk_dask.writers.atomic import LEDGER, Output, naming

_SEAL_BYTES = 35


class Sidecars:
    """Fills `folder`. A photo in one of `picture_folders` keeps its own keywords and sidecar."""

    def __init__(self, folder: Path, picture_folders: Sequence[str] = ()) -> None:
        self.folder = folder
        self._photos: dict[str, tuple[str, PhotoFile]] = {}
        for pictures in reversed(picture_folders):
            with suppress(InputError):  # A collection outlives its pictures.
                self._photos |= {Root(pictures).prefix + p.id: (pictures, p) for p in list_images(pictures)}

    def write(self, block: Annotations) -> None:
        for image, concepts in zip(block.ids, block.assigned_lists(), strict=True):
            path = self.folder / sidecar_name(image)
            content = self._content(image, [as_keyword(concept.split("|")) for concept in concepts])
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    file.write(content + _seal(content))
            except (FileExistsError, NotADirectoryError):
                raise InputError(f"The sidecar of {image!r} would have the same name as another's.") from None

    def _content(self, image: str, keywords: list[str]) -> bytes:
        """What can take the place of the photo's present sidecar without loss."""
        sidecar = Sidecar("", [])
        if image in self._photos:
            folder, photo = self._photos[image]
            sidecar = Sidecar(sidecar_names(photo)[0], read_sources(folder, photo))
        return sidecar.with_keywords(OurKeywords({keyword: set() for keyword in keywords}, flag=False))[0]


def sidecar_name(image: str) -> str:
    """The id plus `.xmp`. What would lead out of the folder is spelt with percent signs instead."""
    parts = re.sub(r"[\\\x00-\x1f]|(?<=^[A-Za-z]):", lambda found: f"%{ord(found[0]):02X}", image).split("/")
    safe = {"": "%2F", ".": "%2E", "..": "%2E%2E"}
    return "/".join(safe.get(part, part) for part in parts) + ".xmp"


def check_folder(path: PathLike, overwrite: bool) -> None:
    """The folder must be new or empty; with `overwrite`, it may hold our own sidecars, unedited."""
    label = label_of(path)
    Output(path).check_place()
    with naming(path):
        fs, folder = locate(path)
        if isinstance(fs, LocalFileSystem):
            folder = os.path.realpath(folder)
            if os.path.ismount(folder) or Path(folder) == Path.cwd():  # It could not be swapped whole.
                raise InputError(f"Sidecars need a folder of their own. Name a new one inside {label}.")
        if fs.isfile(folder):
            raise InputError(f"{label} is a file. Name a new folder for the sidecars.")
        for file in (f"{folder}/{name}" for name in Folder.at(path).files().keys() - {LEDGER}):
            if not _is_ours(fs, file):
                raise InputError(
                    f"{label} holds {file.removeprefix(folder).lstrip('/')}, which cdk-dask did not write or "
                    "which was edited since. Sidecars need a folder of their own: name a new one."
                )
            if not overwrite:
                raise InputError(f"{label} exists. Choose another name, or pass --overwrite.")


def _seal(body: bytes) -> bytes:
    """A checksum, which tells our sidecar from one that a user or a photo manager has edited."""
    return f"<!-- cdk-dask {xxhash.xxh3_64_hexdigest(body)} -->\n".encode()


def _is_ours(fs: Any, file: str) -> bool:
    if not file.endswith(".xmp") or (isinstance(fs, LocalFileSystem) and Path(file).is_symlink()):
        return False
    content = fs.cat_file(file)
    return bool(content[-_SEAL_BYTES:] == _seal(content[:-_SEAL_BYTES]))
