"""XMP sidecars for photo managers, one an image, in a folder that holds nothing else."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import xxhash
from fsspec.implementations.local import LocalFileSystem

from cdk_dask.annotations import Annotations
from cdk_dask.errors import InputError
from cdk_dask.readers.photos_keywords import KEYWORD_ROOT
from cdk_dask.readers.sources import PathLike, label_of, locate
from cdk_dask.store import Folder
from cdk_dask.writers.atomic import LEDGER, Output, naming

_SIDECAR = """\
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="cdk-dask">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about=""
    xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:lr="http://ns.adobe.com/lightroom/1.0/"
    xmlns:cdk="urn:cdk-dask:xmp:1/"
    cdk:MachineMade="True">
   <dc:subject><rdf:Bag>{flat}</rdf:Bag></dc:subject>
   <lr:hierarchicalSubject><rdf:Bag>{nested}</rdf:Bag></lr:hierarchicalSubject>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
"""
_NOT_IN_XML = re.compile("[\x00-\x1f\ufffe\uffff]")
_SEAL_BYTES = 35


class Sidecars:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write(self, block: Annotations) -> None:
        for image, concepts in zip(block.ids, block.assigned_lists(), strict=True):
            path = self.folder / sidecar_name(image)
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    file.write(_sidecar(concepts))
            except (FileExistsError, NotADirectoryError):
                raise InputError(f"The sidecar of {image!r} would have the same name as another's.") from None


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


def _sidecar(concepts: list[str]) -> bytes:
    names = [escape(_NOT_IN_XML.sub(" ", name)) for name in concepts]
    flat = "".join(f"<rdf:li>{name}</rdf:li>" for name in names)
    nested = "".join(f"<rdf:li>{KEYWORD_ROOT}|{name.replace('|', '/')}</rdf:li>" for name in names)
    body = _SIDECAR.format(flat=flat, nested=nested).encode()
    return body + _seal(body)


def _seal(body: bytes) -> bytes:
    """A checksum, which tells our sidecar from one that a user or a photo manager has edited."""
    return f"<!-- cdk-dask {xxhash.xxh3_64_hexdigest(body)} -->\n".encode()


def _is_ours(fs: Any, file: str) -> bool:
    if not file.endswith(".xmp") or (isinstance(fs, LocalFileSystem) and Path(file).is_symlink()):
        return False
    content = fs.cat_file(file)
    return bool(content[-_SEAL_BYTES:] == _seal(content[:-_SEAL_BYTES]))
