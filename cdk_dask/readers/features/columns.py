"""Which of a table's columns are ids, labels and features."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from cdk_dask.errors import InputError
from cdk_dask.readers import columns
from cdk_dask.readers.columns import plain

_LABEL = re.compile(r"(label|class|target|category)(s|es|id)?|split|fold|tags?|keywords?|caption")
_ROW_NUMBER = re.compile(r"|index|unnamed\d+|indexlevel\d+")


def is_id_name(name: object) -> bool:
    return columns.names_id(str(name)) and not is_index_name(name)


def is_label_name(name: object) -> bool:
    return bool(_LABEL.fullmatch(plain(name)))


def is_index_name(name: object) -> bool:
    """Whether this is how pandas, R or a spreadsheet heads the rows' own names or numbers."""
    return bool(_ROW_NUMBER.fullmatch(plain(name)))


def feature_columns(names: Sequence[object], id_column: int | None) -> list[int]:
    return [
        column
        for column, name in enumerate(names)
        if column != id_column and not (is_id_name(name) or is_label_name(name) or is_index_name(name))
    ]


def value_columns(
    label: str, names: Sequence[object], kinds: Sequence[str], id_column: int | None
) -> list[int]:
    """Of a typed table: its one column of kind "list", or else those of kind "number"."""
    candidates = feature_columns(names, id_column)
    lists = [column for column in candidates if kinds[column] == "list"]
    if len(lists) > 1:
        listed = ", ".join(str(names[column]) for column in lists)
        raise InputError(f"{label}: has several columns of vectors ({listed}). Pick one, as in FILE#COLUMN.")
    for column in [] if lists else candidates:
        if kinds[column] != "number":
            raise InputError(f"{label}: column {names[column]!r} does not hold numbers. Remove it.")
    if not candidates:
        raise InputError(f"{label}: has no column of features.")
    return lists or candidates


def find_id_column(names: Sequence[object], is_text: Sequence[bool]) -> int | None:
    """A column named like ids; else an index, or a first column of text."""
    named = [column for column, name in enumerate(names) if is_id_name(name)]
    if named:
        return named[columns.id_column([str(names[column]) for column in named]) or 0]
    indexes = [column for column, name in enumerate(names) if is_index_name(name)]
    first = [0] if names and not is_label_name(names[0]) else []
    return next((column for column in indexes + first if is_text[column]), next(iter(indexes), None))


def column_ids(label: str, name: object, values: Iterable[Any]) -> list[str] | None:
    """Ids as text, or None for an index that only counts the rows from 0."""
    ids = ["" if value is None or value != value else _text(value) for value in values]
    if is_index_name(name) and ids == [str(row) for row in range(len(ids))]:
        return None
    if "" in ids:
        raise InputError(f"{label}: row {ids.index('') + 1:,} has no id.")
    return ids


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (value.decode() if isinstance(value, bytes) else str(value)).strip()
