"""The first sheet of an Excel workbook, as the text that saving it with tabs would give."""

import csv
import io
import warnings
from typing import IO, Any

from cdk_dask.errors import InputError
from cdk_dask.readers.columns import as_text

MOST_CELLS = 20_000_000


def sheet_as_text(stream: IO[bytes], label: str) -> IO[str]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # They are about styles, which are not read.
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheets = {
            sheet.title: _rows(sheet, label) for sheet in book.worksheets if sheet.sheet_state == "visible"
        }
    tops = {title: top for title, rows in sheets.items() if (top := next(filter(None, rows), None))}
    first = next(iter(tops), "")
    if twins := [title for title, top in tops.items() if top == tops[first]][1:]:
        raise InputError(
            f"{label}: the sheets {first!r} and {twins[0]!r} have the same header. Make them one sheet."
        )
    rows = sheets.get(first, [])
    width = max(map(len, rows), default=0)
    _check_cells(label, width * len(rows))
    csv.writer(text := io.StringIO(newline=""), delimiter="\t").writerows(
        row + [""] * (width - len(row)) if row else [] for row in rows
    )
    text.seek(0)
    return text


def _rows(sheet: Any, label: str) -> list[list[str]]:
    sheet.reset_dimensions()  # The stated size is often wrong.
    rows, cells = [], 0
    for values in sheet.iter_rows(values_only=True):
        _check_cells(label, cells := cells + max(len(values), 10))
        rows.append(row := [as_text(value) for value in values])
        while row and not row[-1]:
            row.pop()
    return rows


def _check_cells(label: str, cells: int) -> None:
    if cells > MOST_CELLS:
        raise InputError(
            f"{label} spans over {MOST_CELLS:,} cells, which is the limit. Save its table as CSV UTF-8."
        )
