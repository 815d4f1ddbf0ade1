"""Whether the arrays in a store's folders are whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from cdk_dask.store.arrays import Array
from cdk_dask.store.folder import Folder
from cdk_dask.store.metadata import DOCUMENT, read_facts, write_plain_group


def whole_arrays(folder: Folder) -> list[str]:
    """The names of the arrays below `folder`, which get their groups. Raises if one lacks a chunk."""
    files = folder.files()
    nodes = sorted(path.removesuffix(f"/{DOCUMENT}") for path in files if path.endswith(f"/{DOCUMENT}"))
    found = zip(nodes, folder.each(lambda node: read_facts(folder / node), nodes), strict=True)
    arrays = {name: Array.described(folder / name, facts) for name, facts in found if facts is not None}
    for name, array in arrays.items():
        if not all(f"{name}/{chunk}" in files for chunk in array.chunk_files()):
            array.verify()  # raises with the chunk's name, unless a network disk's listing only lagged
    groups = {str(above) for name in arrays for above in PurePosixPath(folder.inside, name).parents[:-1]}
    folder.each(write_plain_group, [Folder(folder.root, group) for group in sorted(groups)])
    return list(arrays)


def verify_folders(store: Folder, folders: Mapping[str, Sequence[str]]) -> int:
    """Read every chunk of each folder's arrays against its checksum, and return their number."""
    places = [store / folder / name for folder, names in folders.items() for name in names]
    return sum(Array.open(place).verify() for place in places)
