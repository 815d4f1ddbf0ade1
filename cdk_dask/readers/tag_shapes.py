"""The shapes of a tag table: a row an image, a row a tag, or a column of ticks for each concept."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdk_dask.errors import InputError
from cdk_dask.readers import columns, tag_cells
from cdk_dask.readers.sheets import Sheet

_YES, _NO = ("1", "1.0", "true", "yes", "x"), ("0", "0.0", "-1", "false", "no", "")
_ROWS_PER_PIECE = 2**16


def tag_pieces(
    sheet: Sheet, key: int | None, owners: np.ndarray, truth: bool
) -> Iterator[tuple[np.ndarray, pa.Array]]:
    """Runs of rows, as the number of each row's image (its owner) and its list of tags."""
    others = [column for column in range(len(sheet.names)) if column != key and sheet.names[column]]
    chosen = columns.tag_columns(sheet.names, truth)
    # Beside other ticks, `text` or `sign` is a concept, not a column of captions.
    named = any(not columns.holds_captions(sheet.names[column]) for column in chosen)
    if not named and len(others) > 1 and all(_holds_ticks(sheet, column) for column in others):
        for column in others:
            ticked = owners[_is_among(sheet, column, _YES)]
            yield ticked, pa.repeat(pa.scalar([sheet.names[column]]), len(ticked))
        return
    if not chosen and (len(others) != 1 or _holds_ticks(sheet, others[0])):
        raise InputError(
            f"{sheet.label} needs a column named 'tags', 'concepts' or 'caption'. It has {sheet.names[:10]}."
        )
    if key is None and len(others) > max(len(chosen), 1):
        raise InputError(
            f"{sheet.label} needs a column named 'id'. It has {sheet.names[:10]}. "
            "To match its rows to the images by order, pass the column of tags alone."
        )
    for column in chosen or others:
        _check_verdicts(sheet, column, others)
        lists = tag_cells.tag_lists(sheet, column)
        _check_repeats(sheet, column, lists, key, owners)
        for start in range(0, len(lists), _ROWS_PER_PIECE):
            yield (
                owners[start : start + _ROWS_PER_PIECE],
                lists.slice(start, _ROWS_PER_PIECE).combine_chunks(),
            )


def _is_among(sheet: Sheet, column: int, words: Sequence[str]) -> np.ndarray:
    return np.asarray(pc.is_in(pc.ascii_lower(sheet.text(column)), pa.array(words)))


def _holds_ticks(sheet: Sheet, column: int) -> bool:
    nested = pa.types.is_nested(sheet.table.column(column).type)
    return not nested and bool(_is_among(sheet, column, _YES + _NO).all())


def _check_repeats(sheet: Sheet, column: int, lists: Any, key: int | None, owners: np.ndarray) -> None:
    """With a row an image, two different rows for one id may be two images. With a row a tag, they add up."""
    if key is None or owners.max() + 1 == len(owners) or columns.holds_one_tag(sheet.names[column]):
        return
    if np.mean(pc.list_value_length(lists).fill_null(0).to_numpy() > 1) < 0.1:
        return
    first = np.unique(owners, return_index=True)[1][owners]
    for row in np.flatnonzero(first != np.arange(len(owners))):
        if lists[row] != lists[first[row]]:
            raise InputError(
                f"{sheet.label}, rows {sheet.rows[first[row]]} and {sheet.rows[row]}: the id "
                f"{sheet.text(key)[row].as_py()!r} is repeated with other tags. Keep one row, or name the "
                "column 'tag' to add the rows up."
            )


def _check_verdicts(sheet: Sheet, column: int, others: list[int]) -> None:
    """In `id, concept, present`, a row may say that the image does not show the concept."""
    for other in others:
        if other != column and columns.holds_verdicts(sheet.names[other]) and _holds_ticks(sheet, other):
            denied = _is_among(sheet, other, _NO[:-1])
            if denied.any():
                raise InputError(
                    f"{sheet.place(int(denied.argmax()))}: the column {sheet.names[other]!r} seems to "
                    "deny this row's tag. Keep only the rows that are true, or remove that column."
                )
