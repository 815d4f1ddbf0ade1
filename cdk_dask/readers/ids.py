"""The images' ids, in the order of the feature rows."""

import re
from collections.abc import Iterable, Sequence, Set
from typing import Any

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers import sheets
from cdk_dask.readers.columns import id_columns, names_id, plain
from cdk_dask.readers.sources import File, is_path

# Below the first line, `image` or `photo` is more likely an id than a header.
_UNMISTAKABLE = ("id", "ids", "imageid", "photoid", "filename")
_TABLE = sheets.Layout(
    "id",
    certain=lambda names: len(names) > 1 and any(plain(name) in _UNMISTAKABLE for name in names),
    likely=lambda names: len(names) > 1 and any(plain(names[column]) for column in id_columns(names)),
)


def read_ids(source: Any) -> list[str]:
    """From a list with an id a line, a table with an id column, or a sequence."""
    if sheets.is_frame(source) or is_path(source):
        try:
            sheet = sheets.read_sheet(source, _TABLE)
        except sheets.NoHeader:
            return _read_list(File.at(source))
    elif isinstance(source, Set) or not isinstance(source, Iterable):
        raise InputError(
            f"Give the ids as a file or a list, in the rows' order, not as this {type(source).__name__}."
        )
    else:
        sheet = sheets.from_columns("the ids", [("id", list(source))])
    keys = [0] if len(sheet.names) == 1 else id_columns(sheet.names)
    if not keys:
        raise sheet.lacks("a column named 'id'")
    return check_distinct(sheet.ids(keys[0]).to_pylist(), sheet.label, sheet.rows, "rows")


def check_distinct(
    ids: list[str], label: str, numbers: Sequence[int] | np.ndarray, unit: str = "lines"
) -> list[str]:
    if not ids:
        raise InputError(f"Found no ids in {label}.")
    if len(set(ids)) < len(ids):
        first: dict[str, int] = {}
        for image, number in zip(ids, numbers, strict=True):
            if first.setdefault(image, number) != number:
                raise InputError(
                    f"{label}, {unit} {first[image]} and {number}: the id {image!r} is repeated."
                )
    return ids


def _read_list(file: File) -> list[str]:
    found = [(number, image) for number, line in file.lines() if (image := _only_cell(line))]
    for position, (_, text) in enumerate(found[:10]):
        if plain(text) in _UNMISTAKABLE or (position == 0 and names_id(text)):
            found = [entry for entry in found[position + 1 :] if entry[1] != text]
            break
    split = [number for number, image in found if "\t" in image]
    if (
        len(found) > 1
        and file.name.lower().endswith(".csv")
        and all(re.search("[,;]", image) for _, image in found)
    ):
        split = [found[0][0]]
    if split:
        raise file.error(split[0], "more than one column. Add a header that names one 'id'")
    return check_distinct([image for _, image in found], file.label, [number for number, _ in found])


def _only_cell(line: str) -> str:
    """A line without the quotes and the empty cells that a spreadsheet adds."""
    text = line.strip("\ufeff,; \t\r\n").strip()
    return text[1:-1].replace('""', '"').strip() if len(text) > 1 and text[0] == text[-1] == '"' else text
