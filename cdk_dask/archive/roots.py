"""Several folders of pictures as one archive. An id is its folder's prefix, then the path below that."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count, permutations, product
from pathlib import PurePath, PurePosixPath
from typing import Any, NamedTuple

from cdk_dask.archive import left_out
from cdk_dask.archive.photos import PhotoFile, list_shard, list_source, no_images, root_of
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, is_path
from cdk_dask.store import Folder

Folders = PathLike | Sequence[PathLike]


class Root(str):
    """A folder of pictures, or a pattern of shards. The only one of an archive has no `prefix`."""

    prefix: str

    def __new__(cls, folder: PathLike, prefix: str | None = None) -> Root:
        root = super().__new__(cls, os.fspath(folder))
        root.prefix = getattr(folder, "prefix", "") if prefix is None else prefix
        return root


class Photo(NamedTuple):
    root: Root
    file: PhotoFile

    @property
    def id(self) -> str:
        return self.root.prefix + self.file.id


def roots_of(images: Any, known: Mapping[str, str] | None = None) -> list[Root]:
    """The folders `images`, in the order of their ids. One that is `known` keeps the prefix that it had."""
    given = list(images) if isinstance(images, list | tuple) else [images]
    if not given or not all(map(is_path, given)):
        raise InputError("give --images as a folder, or as a list of folders")
    tops = {(folder := str(Folder.at(each))): root_of(folder) for each in given}
    for (folder, top), (other, other_top) in permutations(tops.items(), 2):
        if folder == top and f"{other_top}/".startswith(f"{top.rstrip('/')}/"):
            raise InputError(f"--images {other} lies in --images {folder}; give only one of them")
    prefixes: dict[str, str] = {}
    for folder, prefix in (known or {}).items():
        if folder in tops and prefix not in prefixes.values():
            prefixes[tops[folder]] = prefix
    for (folder, prefix), top in product((known or {}).items(), sorted(tops.values())):
        # A disk may be mounted in another place.
        end = prefix or f"{PurePath(folder).name}/"
        if top not in prefixes and prefix not in prefixes.values() and f"{top}/".endswith(f"/{end}"):
            prefixes[top] = prefix
    new = sorted(set(tops.values()) - set(prefixes))
    for top in new:
        prefixes[top] = _prefix(top, new, prefixes) if prefixes or len(new) > 1 else ""
    return sorted((Root(folder, prefixes[top]) for folder, top in tops.items()), key=lambda r: (r.prefix, r))


def _prefix(top: str, new: Sequence[str], taken: Mapping[str, str]) -> str:
    """The shortest end of the path `top` that tells it from the other `new` ones, and starts no other id."""
    parts = PurePosixPath(top.replace("\\", "/").replace(":", "").lstrip("/")).parts or ("disk",)
    ends = ["/".join(parts[-depth:]) for depth in range(1, len(parts) + 1)]
    rivals = [other.replace("\\", "/") for other in new if other != top]
    used = [prefix for prefix in taken.values() if prefix]
    used += [
        f"{name}/" for folder, prefix in taken.items() if not prefix for name in Folder.at(folder).names()
    ]
    return next(
        f"{end}/"
        for end in chain(ends, (f"{parts[-1]} {number}" for number in count(2)))
        if not any(rival.endswith(f"/{end}") for rival in rivals)
        and not any(f"{end}/".startswith(other) or other.startswith(f"{end}/") for other in used)
    )


def places(roots: Sequence[PathLike], id: str) -> list[tuple[Root, str]]:
    """Each of the `roots` that this `id` may lie in, the likeliest first, and its path below that."""
    fitting = [root for root in map(Root, roots) if id.startswith(root.prefix)]
    return [(root, id[len(root.prefix) :]) for root in sorted(fitting, key=lambda root: -len(root.prefix))]


def each_photo(roots: Sequence[Root], report: bool = False) -> Iterator[Photo]:
    """Every photo of the `roots`, listed a shard at a time. With `report`, what is left out is logged."""
    for root in roots:
        top, files, shards, left = list_source(root)
        found = bool(files)
        yield from (Photo(root, file) for file in files)
        for shard in shards:
            files, more = list_shard(top, shard)
            found, left = found or bool(files), left_out.added([left, more])
            yield from (Photo(root, file) for file in files)
        if not found:
            raise no_images(root, left)
        if report:
            left_out.report(left, root)
