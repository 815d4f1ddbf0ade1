"""Which of a table's columns are ids, labels and features."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from cdk_dask.errors import InputError

_THING = "(image|img|photo|picture|item|sample|file)"
_ID = re.compile(rf"{_THING}?(id|name|path)|iid|key|url|{_THING}")
_LABEL = re.compile(r"(label|class|target|category)(s|es|id)?|split|fold")
_ROW_NUMBER = re.compile(r"|index|unnamed\d+|indexlevel\d+")


def _plain(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


def is_id_name(name: object) -> bool:
    return bool(_ID.fullmatch(_plain(name)))


def is_label_name(name: object) -> bool:
    return bool(_LABEL.fullmatch(_plain(name)))


def is_index_name(name: object) -> bool:
    """Whether this is how pandas, R or a spreadsheet heads the rows' own names or numbers."""
    return bool(_ROW_NUMBER.fullmatch(_plain(name)))


def feature_columns(names: Sequence[object], id_column: int | None) -> list[int]:
    return [
        column
        for column, name in enumerate(names)
        if column != id_column and not (is_id_name(name) or is_label_name(name) or is_index_name(name))
    ]


def find_id_column(names: Sequence[object], is_text: Sequence[bool]) -> int | None:
    """A column named like ids; else an index, or a first column of text."""
    named = [column for column, name in enumerate(names) if is_id_name(name)]
    if named:
        return min(named, key=lambda column: not _plain(names[column]).endswith("id"))
    indexes = [column for column, name in enumerate(names) if is_index_name(name)]
    first = [0] if names and not is_label_name(names[0]) else []
    return next((column for column in indexes + first if is_text[column]), next(iter(indexes), None))


def column_ids(label: str, name: object, values: Iterable[Any]) -> list[str] | None:
    """Ids as text, or None for an index that only counts the rows."""
    ids = ["" if value is None or value != value else _text(value) for value in values]
    if is_index_name(name) and any(ids == [str(first + i) for i in range(len(ids))] for first in (0, 1)):
        return None
    if "" in ids:
        raise InputError(f"{label}: row {ids.index('') + 1:,} has no id.")
    return ids


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (value.decode() if isinstance(value, bytes) else str(value)).strip()
