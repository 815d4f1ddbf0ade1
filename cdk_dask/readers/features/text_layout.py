"""What the first lines of a text table show: its delimiter, title, header and id column."""

import re
from dataclasses import dataclass

from cdk_dask.errors import InputError
from cdk_dask.readers.features.cells import Dialect
from cdk_dask.readers.features.columns import feature_columns, find_id_column, is_id_name, is_index_name
from cdk_dask.readers.features.files import File, Line
from cdk_dask.readers.features.source import joined

_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "?", "-"}
_WIDE = 16  # no real row counts up through this many columns

Row = tuple[int, list[str]]  # a line's number and its cells


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    first_line: int  # of the values
    cells: int
    skipped: list[int]
    id_column: int | None
    id_name: str
    headings: str
    doubtful: bool  # nothing says whether the first column holds ids or features


def find_layout(file: File, head: list[Line]) -> Layout:
    dialect = _dialect(file, head)
    rows = [(number, row) for number, line in head if (row := dialect.split(line))]
    while len(rows) > 1 and _is_title(rows[0][1], rows[-1][1], dialect):
        rows.pop(0)
    headed = _is_header(file, rows, dialect)
    names = rows.pop(0)[1] if headed else [f"column {column + 1}" for column in range(len(rows[0][1]))]
    if not rows:
        raise InputError(f"{file.label}: has a header but no rows.")
    if all(len(row) == len(names) + 1 for _, row in rows) and not is_id_name(names[0]):
        names = ["", *names]  # R gives the row names no heading
    id_column = _id_column(file, names, rows, dialect)
    columns = feature_columns(names, id_column)
    skipped = sorted(set(range(len(names))) - set(columns))
    headings = joined(names[column] for column in columns) if headed else ""
    numbered = headed and len({name.rstrip("0123456789") for name in names[:2]}) == 1
    doubtful = id_column is None and not (file.part or numbered or 0 in skipped)
    return Layout(
        dialect, rows[0][0], len(names), skipped, id_column, names[id_column or 0], headings, doubtful
    )


def _id_column(file: File, names: list[str], rows: list[Row], dialect: Dialect) -> int | None:
    if file.part in ("ids", "no-ids"):
        return 0 if file.part == "ids" else None
    if file.part:
        raise InputError(f"{file.label}: a text table takes only #ids or #no-ids after its name.")
    firsts = [row[0] for _, row in rows]
    words = [(n, row[0]) for n, row in rows if not (dialect.is_number(row[0]) or row[0].lower() in _MISSING)]
    padded = any(re.fullmatch(r"0\d+", cell) for cell in firsts)
    column = find_id_column(names, [bool(words) or padded] + [False] * (len(names) - 1))
    if words and column == 0 and not (is_id_name(names[0]) or is_index_name(names[0])):
        # Among decimals or repeated numbers, a word is damage and not an id.
        repeated = 2 * len(words) <= len(rows) and len(set(firsts)) < len(firsts)
        if repeated or any(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in firsts):
            raise file.error(words[0][0], f"column 1 holds {words[0][1][:40]!r}, which is not a number")
    return column


def _dialect(file: File, head: list[Line]) -> Dialect:
    """The delimiter that yields the most numbers. A comma comes last, since it may be a decimal mark."""

    def numbers(delimiter: str | None) -> int:
        marks = Dialect(delimiter), Dialect(delimiter, decimal_comma=delimiter != ",")
        rows = [marks[0].split(line[:1000], 20)[:20] for _, line in head[-5:]]
        found = [[any(mark.is_number(cell) for mark in marks) for cell in row] for row in rows]
        # Split at the right delimiter, a row is numbers apart from an id.
        return sum(any(row[1:]) for row in found if len(row) > 1)

    delimiter = max([";", "\t", "|", ",", None], key=numbers)
    if not numbers(delimiter):
        delimiter = ","
    if delimiter == "," and numbers(None) and all(_spaced_decimals(line) for _, line in head[-5:]):
        delimiter = None
    rows = [(number, Dialect(delimiter).split(line)) for number, line in head]
    commas = [(number, cell) for number, row in rows for cell in row if _COMMA_NUMBER.fullmatch(cell)]
    if commas and all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
        cause = f"the comma in {commas[0][1]!r} may mark decimals or thousands. Save plain numbers"
        raise file.error(commas[0][0], cause)
    return Dialect(delimiter, decimal_comma=bool(commas))


def _spaced_decimals(line: str) -> bool:
    return bool(re.search(r"\d,\d+ +-?\d", line))


def _is_title(row: list[str], last: list[str], dialect: Dialect) -> bool:
    """A line that starts with words and has too few or too many cells for a header."""
    if len(row) == 1 < len(last):
        return not dialect.is_number(row[0])
    misfit = len(row) < len(last) - 1 or (dialect.delimiter is None and len(row) > len(last))
    return misfit and not any(map(dialect.is_number, row[:2]))


def _is_header(file: File, rows: list[Row], dialect: Dialect) -> bool:
    number, first = rows[0]
    numbers = [cell for cell in first if dialect.is_number(cell)]
    if not numbers or any(map(is_id_name, first)):
        return True
    # pandas heads unnamed columns with their numbers from 0, and people with those from 1.
    counts = [numbers == [str(start + column) for column in range(len(numbers))] for start in (0, 1)]
    if any(counts) and (first[0] == "" or len(numbers) >= _WIDE):
        return True
    if not counts[0] or not dialect.is_number(first[0]):
        return False
    if len(rows) > 1 and not any(cell.lstrip("-").isdecimal() for cell in rows[1][1][: len(numbers)]):
        return True
    raise file.error(number, "may be a row or the columns' numbers. Give the columns names")
