"""The images' ids, in the order of the feature rows."""

import re
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain, islice
from typing import Any

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers import sheets
from cdk_dask.readers.columns import id_columns, names_id, plain
from cdk_dask.readers.parts import TABLE_SUFFIXES
from cdk_dask.readers.sources import File, is_path

# Below the first line, `image` or `photo` is more likely an id than a header.
_UNMISTAKABLE = ("id", "ids", "imageid", "photoid", "filename")
_RUN = 2**16
_TABLE = sheets.Layout(
    "id",
    certain=lambda names: len(names) > 1 and any(plain(name) in _UNMISTAKABLE for name in names),
    likely=lambda names: len(names) > 1 and any(plain(names[column]) for column in id_columns(names)),
)


def read_ids(source: Any) -> list[str]:
    """From a list with an id a line, a table with an id column, or a sequence."""
    file = File.at(source, TABLE_SUFFIXES) if is_path(source) else None
    if file:
        try:
            sheet = sheets.read_sheet(file, _layout(file))
        except sheets.NoHeader:
            found = list(_listed(file))
            return check_distinct([image for _, image in found], file.label, [number for number, _ in found])
    elif sheets.is_frame(source):
        sheet = sheets.from_frame(source)
    elif isinstance(source, Set) or not isinstance(source, Iterable):
        raise InputError(
            f"Give the ids as a file or a list, in the rows' order, not as this {type(source).__name__}."
        )
    else:
        sheet = sheets.from_columns("the ids", [("id", list(source))])
    return check_distinct(_id_column(sheet, file), sheet.label, sheet.rows, "rows")


def id_runs(file: File) -> Iterator[list[str]]:
    """The ids in one `file`, some thousands at a time. Nothing here looks for repeats."""
    try:
        yield from (_id_column(sheet, file) for sheet in sheets.read_pieces(file, _layout(file)))
    except sheets.NoHeader:
        found = _listed(file)
        while run := [image for _, image in islice(found, _RUN)]:
            yield run


def _layout(file: File) -> sheets.Layout:
    return (
        sheets.Layout(file.part, lambda names: plain(file.part) in map(plain, names)) if file.part else _TABLE
    )


def _id_column(sheet: sheets.Sheet, file: File | None) -> list[str]:
    if file and file.part:
        return sheet.ids(sheet.column(file.part)).to_pylist()
    keys = [0] if len(sheet.names) == 1 else id_columns(sheet.names)
    if not keys:
        raise sheet.lacks("a column named 'id'", f"To name another, give {file.label}#COLUMN" if file else "")
    return sheet.ids(keys[0]).to_pylist()


def check_distinct(
    ids: list[str], label: str, numbers: Sequence[int] | np.ndarray, unit: str = "lines"
) -> list[str]:
    if not ids:
        raise InputError(f"Found no ids in {label}.")
    if len(set(ids)) < len(ids):
        first: dict[str, int] = {}
        for row, image in enumerate(ids):
            if first.setdefault(image, row) != row:
                places = f"{unit} {numbers[first[image]]} and {numbers[row]}"
                raise InputError(f"{label}, {places}: the id {image!r} is repeated.")
    return ids


def _listed(file: File) -> Iterator[tuple[int, str]]:
    """Each id of a plain list, after its line's number."""
    if file.part:
        raise InputError(f"{file.label}: no header names a column {file.part!r}.")
    found = ((number, image) for number, line in file.lines() if (image := _only_cell(line)))
    head, header = list(islice(found, _RUN)), None
    for position, (_, text) in enumerate(head[:10]):
        if plain(text) in _UNMISTAKABLE or (position == 0 and names_id(text)):
            head, header = head[position + 1 :], text
            break
    is_csv = len(head) > 1 and file.name.lower().endswith(".csv")
    is_split = is_csv and all(re.search("[,;]", image) for _, image in head if image != header)
    for number, image in chain(head, found):
        if is_split or "\t" in image:
            raise file.error(
                number, f"more than one column. Head one 'id', or name it as {file.label}#COLUMN"
            )
        if image != header:
            yield number, image


def _only_cell(line: str) -> str:
    """A line without the quotes and the empty cells that a spreadsheet adds."""
    text = line.strip("\ufeff,; \t\r\n").strip()
    return text[1:-1].replace('""', '"').strip() if len(text) > 1 and text[0] == text[-1] == '"' else text
