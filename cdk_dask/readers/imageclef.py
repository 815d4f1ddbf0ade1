"""Finding one split's files in the ImageCLEF (WEBUPV) collection, as it is distributed."""

from __future__ import annotations

import os
import re
import zipfile
from dataclasses import dataclass
from pathlib import PurePosixPath

from cdk_dask.errors import InputError
from cdk_dask.readers.alignment import match_rows
from cdk_dask.readers.ids import read_ids
from cdk_dask.readers.sources import PathLike, label_of, locate, reaching
from cdk_dask.readers.tables import TagTable, read_tags

SPLITS = ("train", "devel", "test")


@dataclass(frozen=True)
class Split:
    features: dict[str, str]
    ids: list[str]
    tags: TagTable | None
    concepts: str | None
    truth: str | None
    files: list[str]  # all the above


def find_split(folder: PathLike, split: str) -> Split:
    """The tags are the search keywords, or else the web pages' words. Only `train` has either."""
    if split not in SPLITS:
        raise InputError(f"The split must be one of {', '.join(SPLITS)}, not {split!r}.")
    with reaching(folder):
        files = _Files(folder)
    view = re.compile(rf".*{split}_visual_(.+)\.feat(\.gz)?")
    views = sorted({found[1] for name, _ in files.loose if (found := view.fullmatch(name))})
    features = {name: files.need(rf".*{split}_visual_{re.escape(name)}\.feat(\.gz)?", name) for name in views}
    if not features:
        raise InputError(f"{files.label} has no features named like webupv13_{split}_visual_gist.feat.gz.")
    id_list = files.need(rf"(.*_)?{split}_iids\.txt", f"{split}_iids.txt")
    ids = read_ids(id_list)
    text = files.find(rf".*{split}_textual\.keywords(\.gz)?") or files.find(
        rf".*{split}_textual\.scofeat(\.gz)?"
    )
    tags = read_tags(text) if text else None
    if tags and tags.ids is None:
        match_rows(tags, ids)  # Refuses another number of lines.
        tags = TagTable(ids, tags.tags, tags.label)
    concepts, truth = (files.find(rf"(.*_)?{split}_{kind}\.txt") for kind in ("concepts", "gnd"))
    used = [file for file in (*features.values(), id_list, text, concepts, truth) if file]
    return Split(features, ids, tags, concepts, truth, used)


class _Files:
    """The names and addresses of the folder's files, and of those inside its zipped lists."""

    def __init__(self, folder: PathLike) -> None:
        self.label = label_of(folder)
        fs, root = locate(folder)
        self.loose: list[tuple[str, str]] = []
        self.zipped: list[tuple[str, str]] = []
        try:
            if not fs.isdir(root):
                raise InputError(f"{self.label} is not a folder.")
            paths, folders = [], [root]
            for _ in range(3):  # Folders of images or pages hold 250,000 files that are not needed.
                entries = [entry["name"] for parent in folders for entry in fs.ls(parent, detail=True)]
                paths += [path for path in entries if not _is_hidden(path)]
                folders = [
                    p for p in entries if re.search("feats|lists|webupv", _name(p), re.I) and fs.isdir(p)
                ]
            for path in sorted(paths):
                address = os.fspath(folder).rstrip("/") + path.removeprefix(root.rstrip("/"))
                self.loose.append((_name(path), address))
                if path.endswith(".zip") and "lists" in _name(path):
                    with fs.open(path, "rb") as file, zipfile.ZipFile(file) as archive:
                        members = [member for member in archive.namelist() if not _is_hidden(member)]
                    outer = address if "://" in address else path
                    self.zipped += [(_name(member), f"zip://{member}::{outer}") for member in members]
        except zipfile.BadZipFile:
            raise InputError(f"{label_of(address)} is cut short or damaged. Copy it again.") from None

    def find(self, pattern: str) -> str | None:
        for files in (self.loose, self.zipped):
            found = [address for name, address in files if re.fullmatch(pattern, name)]
            if len({address.removesuffix(".gz") for address in found}) > 1:
                raise InputError(f"Found both {label_of(found[0])} and {label_of(found[-1])}. Keep one.")
            if found:
                return found[0]
        return None

    def need(self, pattern: str, name: str) -> str:
        if (address := self.find(pattern)) is None:
            raise InputError(f"{self.label} has no {name}, loose or in a zipped list.")
        return address


def _name(path: str) -> str:
    return PurePosixPath(path).name


def _is_hidden(path: str) -> bool:
    return _name(path).startswith(".")
