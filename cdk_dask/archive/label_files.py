"""What a data set says about a picture in the `.txt`, `.json` and `.cls` files beside it."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from cdk_dask.archive.embedded import decoded
from cdk_dask.archive.photos import PhotoFile, read_small, root_of
from cdk_dask.errors import InputError
from cdk_dask.readers.columns import as_text, holds_captions, holds_one_tag, plain, tag_columns
from cdk_dask.readers.sources import PathLike, label_of, locate

CLASS_NAMES = "classnames.txt"
MAX_LABEL_BYTES = 2**20

_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def read_labels(folder: PathLike, photo: PhotoFile) -> tuple[list[str], list[str]]:
    """The tags and the captions of the `photo` below `folder`. A broken or oversized file gives none."""
    tags: list[str] = []
    codes: list[str] = []
    captions = []
    for file in photo.companions:
        content = read_small(folder, file, MAX_LABEL_BYTES) if file.is_a((".txt", ".json", ".cls")) else None
        if not content or len(content) > MAX_LABEL_BYTES:
            continue
        fields = _fields(file, decoded(content).removeprefix("\ufeff"))
        names = list(fields)
        captions += [text for name in filter(holds_captions, names) for text in _texts(fields[name])]
        for name in (names[at] for at in tag_columns(names) if not holds_captions(names[at])):
            listed = isinstance(fields[name], str) and not holds_one_tag(name)
            for word in _texts(re.split("[,;]", fields[name]) if listed else fields[name]):
                is_code = _NUMBER.fullmatch(word) and not plain(name).startswith(("tag", "keyword"))
                (codes if is_code else tags).append(word)
    return tags + _class_names(folder, photo, codes, needed=not (tags or captions)), captions


def _fields(file: PhotoFile, text: str) -> dict[str, Any]:
    if not file.is_a(".json"):
        return {"caption" if file.is_a(".txt") else "class": text}
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(text), dict):
            # Google Takeout gives the file's name as its title.
            return {name: value for name, value in fields.items() if value != file.stem.rpartition("/")[2]}
    return {}


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    texts = (as_text(one).strip() for one in values if isinstance(one, str | int | float))
    return [text.encode(errors="replace").decode() for text in texts if text]


def _class_names(folder: PathLike, photo: PhotoFile, codes: list[str], needed: bool) -> list[str]:
    """A class number is no tag. -1 means that there is no class."""
    if not (codes := [code for code in codes if code != "-1"]):
        return []
    names = _numbered_names(root_of(folder))
    if needed and (unknown := [code for code in codes if code not in names]):
        raise InputError(
            f"{photo.id} has the class number {unknown[0]}, and no name for it. Put the names in "
            f"{label_of(root_of(folder))}/{CLASS_NAMES}, one a line from class 0, or give --tags."
        )
    return [names[code] for code in codes if code in names]


def _numbered_names(root: str) -> dict[str, str]:
    fs, path = locate(root)
    try:
        return _read_names(root, fs.checksum(f"{path}/{CLASS_NAMES}"))
    except FileNotFoundError:
        return {}


@lru_cache(maxsize=1)
def _read_names(root: str, version: int) -> dict[str, str]:
    lines = (
        (read_small(root, CLASS_NAMES, 16 * MAX_LABEL_BYTES) or b"")
        .decode("utf-8-sig", "replace")
        .splitlines()
    )
    return {str(number): line.strip() for number, line in enumerate(lines) if line.strip()}
