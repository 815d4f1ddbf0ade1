"""Finding one split's files in the ImageCLEF (WEBUPV) collection, as it is distributed."""

import os
import re
import zipfile
from dataclasses import dataclass, replace
from posixpath import basename

from cdk_dask.errors import InputError
from cdk_dask.readers.alignment import match_rows
from cdk_dask.readers.ids import read_ids
from cdk_dask.readers.sources import File, PathLike, label_of, locate
from cdk_dask.readers.tables import TagTable, read_tags

SPLITS = ("train", "devel", "test")

_Listing = list[tuple[str, str]]  # each file's name and address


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
    loose, zipped = _list_files(folder)

    def find(pattern: str) -> str:
        found = [address for name, address in loose if re.fullmatch(pattern, name)]
        found = found or [address for name, address in zipped if re.fullmatch(pattern, name)]
        if len({address.removesuffix(".gz") for address in found}) > 1:
            raise InputError(f"Found both {label_of(found[0])} and {label_of(found[-1])}. Keep one.")
        return found[0] if found else ""

    view = rf".*{split}_visual_(%s)\.feat(\.gz)?"
    views = sorted({found[1] for name, _ in loose if (found := re.fullmatch(view % ".+", name))})
    features = {name: find(view % re.escape(name)) for name in views}
    id_list, concepts, truth = (find(rf"(.*_)?{split}_{kind}\.txt") for kind in ("iids", "concepts", "gnd"))
    if not features:
        raise InputError(
            f"{label_of(folder)} has no features named like webupv13_{split}_visual_gist.feat.gz."
        )
    if not id_list:
        raise InputError(f"{label_of(folder)} has no {split}_iids.txt, loose or in a zipped list.")
    ids = read_ids(id_list)
    text = find(rf".*{split}_textual\.keywords(\.gz)?") or find(rf".*{split}_textual\.scofeat(\.gz)?")
    tags = read_tags(text) if text else None
    if tags and tags.ids is None:
        match_rows(tags, ids)  # Refuses another number of lines.
        tags = replace(tags, ids=ids)
    used = [file for file in (*features.values(), id_list, text, concepts, truth) if file]
    return Split(features, ids, tags, concepts or None, truth or None, used)


def _list_files(folder: PathLike) -> tuple[_Listing, _Listing]:
    """The folder's own files, and those inside its zipped lists."""
    fs, root = locate(folder)
    paths, folders, loose, zipped = [], [root], [], []
    with File.at(folder).reading():
        if not fs.isdir(root):
            raise InputError(f"{label_of(folder)} is not a folder.")
        for _ in range(3):  # Folders of images or pages hold 250,000 files that are not needed.
            entries = [entry["name"] for parent in folders for entry in fs.ls(parent, detail=True)]
            paths += [path for path in entries if not basename(path).startswith(".")]
            folders = [
                p for p in entries if re.search("feats|lists|webupv", basename(p), re.I) and fs.isdir(p)
            ]
    for path in sorted(paths):
        address = os.fspath(folder).rstrip("/") + path.removeprefix(root.rstrip("/"))
        loose.append((basename(path), address))
        if path.endswith(".zip") and "lists" in basename(path):
            archive = File.at(address)
            with archive.reading(), fs.open(path, "rb") as stream:
                members = [name for name in zipfile.ZipFile(stream).namelist() if basename(name)[:1] != "."]
            zipped += [(basename(member), f"zip://{member}::{archive.location}") for member in members]
    return loose, zipped
