"""An output may never replace an input, not even with `overwrite`."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, is_path, label_of
from cdk_dask.store import Folder


def check_apart(output: PathLike, inputs: Iterable[Any]) -> None:
    """Refuse an output that is one of `inputs`, or lies inside one. Inputs that are no paths are ignored."""
    target = _address(output)
    for given in filter(is_path, inputs):
        source = _address(given)
        if target == source or _is_same_file(target, source):
            raise InputError(f"{label_of(output)} is also an input of this job. Choose another name.")
        if target.startswith(f"{source}/"):
            raise InputError(f"{label_of(output)} is inside the input {label_of(given)}. Write it elsewhere.")


def _address(path: PathLike) -> str:
    """Of `zip://member::archive`, the archive's."""
    text = label_of(path)
    if "://" in text:
        text = text.rpartition("::")[2].removeprefix("file://")
    return text.rstrip("/") if "://" in text else Folder.at(text).located()[1]


def _is_same_file(one: str, other: str) -> bool:
    """Names that differ only in letter case may be one file."""
    with suppress(OSError):
        return Path(one).samefile(other)
    return False
