"""Whether the arrays in a store's folders are whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from cdk_dask.store.arrays import Array
from cdk_dask.store.folder import Folder
from cdk_dask.store.metadata import DOCUMENT, read_facts


def whole_arrays(folder: Folder) -> list[str]:
    """The names of the arrays below `folder`. Raises if any of them lacks a chunk."""
    files = folder.files()
    nodes = [path.removesuffix(f"/{DOCUMENT}") for path in files if path.endswith(f"/{DOCUMENT}")]
    names = sorted(node for node in nodes if read_facts(folder / node) is not None)
    for name in names:
        array = Array.open(folder / name)
        if not all(f"{name}/{chunk}" in files for chunk in array.chunk_files()):
            array.verify()  # raises with the chunk's name, unless a network disk's listing only lagged
    return names


def verify_folders(store: Folder, folders: Mapping[str, Sequence[str]]) -> int:
    """Read every chunk of each folder's arrays against its checksum, and return their number."""
    places = [store / folder / name for folder, names in folders.items() for name in names]
    return sum(Array.open(place).verify() for place in places)
