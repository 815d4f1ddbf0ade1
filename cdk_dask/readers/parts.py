"""The files that together are one table or one view: those of a folder, or those that fit a pattern."""

import posixpath
import re
from dataclasses import replace
from typing import Any

from fsspec.utils import glob_translate

from cdk_dask.errors import InputError
from cdk_dask.readers.sources import File, PathLike, label_of

TABLE_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".txt", ".xlsx")
WILDCARD = re.compile(r"[*?\[]")
DEEPEST_PART = 4  # folders, as in year=2024/month=1/part-0.parquet


def table_files(path: PathLike) -> list[File]:
    """The file or files that the table `path` stands for."""
    file = File.at(path, TABLE_SUFFIXES)
    return find_parts(file, TABLE_SUFFIXES) or [file]


def find_parts(file: File, suffixes: tuple[str, ...]) -> list[File]:
    """The parts that end in one of `suffixes`, in natural order; none if `file` is one plain file."""
    if file.location.startswith(("http://", "https://")) or (not file.is_local and "::" in file.location):
        return []
    with file.reading():
        filesystem, path = file.filesystem()
        if filesystem.isfile(path):  # Asked first, since a bucket may forbid listing.
            return []
        if is_folder := filesystem.isdir(path):
            root, found = path, filesystem.find(path, maxdepth=1)
            if not any(name.lower().endswith(suffixes) for name in found):
                found = filesystem.find(path, maxdepth=DEEPEST_PART)
        elif WILDCARD.search(file.label):
            root = fixed_folder(filesystem, path)
            found = matching(filesystem, root, path[len(root) :])
        else:
            return []
    # Spark and its kin leave _SUCCESS and .crc files beside the parts.
    found = sorted((name for name in found if not re.search("/[._]", name[len(root) :])), key=_natural)
    # The address keeps what the file system's own names leave out: the protocol, and Azure's account.
    above = file.location.rstrip("/").removesuffix(path[len(root) :])
    addresses = [above + name[len(root) :] for name in found]
    parts = [replace(file, location=address, label=label_of(address)) for address in addresses]
    parts = [part for part in parts if part.name.lower().endswith(suffixes)]
    if not parts:
        raise InputError(f"{file.label}: no such file, and no parts that end in {', '.join(suffixes)}.")
    return _of_one_series(file, parts) if is_folder else parts


def _of_one_series(folder: File, parts: list[File]) -> list[File]:
    """A folder may also hold other views or splits. Parquet parts lie beside their writers' notes."""
    if any(part.name.lower().endswith((".parquet", ".pq")) for part in parts):
        parts = [part for part in parts if not part.name.lower().endswith((".json", ".txt"))]
    below = len(folder.location.rstrip("/"))
    series = {(re.split(r"[\d=]", p.location[below:])[0], posixpath.splitext(p.name)[1]): p for p in parts}
    if len(series) > 1:
        one, other, *_ = (part.location[below + 1 :] for part in series.values())
        pattern = f"{folder.whole.rstrip('/')}/" + re.sub(r"\d.*(?=\.)", "*", one)
        pattern += folder.label.removeprefix(folder.whole)
        raise InputError(
            f"{folder.label} holds {one} and {other}, which do not look like parts of one whole. "
            f"Name one file, or a pattern in quotes such as '{pattern}'"
        )
    return parts


def fixed_folder(filesystem: Any, pattern: str) -> str:
    """The longest folder above `pattern` that exists under its very name, brackets and all."""
    folder = posixpath.dirname(pattern)
    while WILDCARD.search(folder) and not filesystem.isdir(folder):
        folder = posixpath.dirname(folder)
    return folder


def matching(filesystem: Any, root: str, pattern: str) -> list[str]:
    """The files below `root` whose path from there fits `pattern`."""
    fits = re.compile(glob_translate(pattern.lstrip("/"))).match
    depth = pattern.strip("/").count("/") + (DEEPEST_PART if "**" in pattern else 1)
    return [name for name in filesystem.find(root, maxdepth=depth) if fits(name[len(root) :].lstrip("/"))]


def _natural(name: str) -> list[str | int]:
    """So that part 2 comes before part 10."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d+)", name))]
