"""What the first lines of a text table show: its delimiter, title, header and id column."""

import re
from dataclasses import dataclass

from cdk_dask.errors import InputError
from cdk_dask.readers.features.cells import Dialect
from cdk_dask.readers.features.columns import feature_columns, find_id_column, is_id_name, is_index_name
from cdk_dask.readers.features.files import File, Line

_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "?", "-"}


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    first_line: int  # of the values
    cells: int
    skipped: list[int]
    id_column: int | None
    id_name: str


def find_layout(file: File, head: list[Line]) -> Layout:
    dialect = _dialect(file, head)
    rows = [(number, cells) for number, line in head if (cells := dialect.split(line))]
    # A title is a line of words with fewer cells than the table.
    while len(rows) > 1 and _is_title(rows[0][1], rows[-1][1], dialect):
        rows.pop(0)
    names = None
    if _is_header(file, rows, dialect):
        names = rows.pop(0)[1]
        if not rows:
            raise InputError(f"{file.label}: has a header but no rows.")
        if all(len(cells) == len(names) + 1 for _, cells in rows) and not is_id_name(names[0]):
            names = ["", *names]  # R gives the row names no heading
    cells = len(names or rows[0][1])
    is_text = [
        any(not (dialect.is_number(row[column]) or row[column].lower() in _MISSING) for row in sample)
        for sample in [[row for _, row in rows if len(row) == cells]]
        for column in range(cells)
    ]
    if names is None:
        names = [f"column {column + 1}" for column in range(cells)]
    if file.part is None:
        id_column = find_id_column(names, is_text)
        if id_column is None and any(re.fullmatch(r"0\d+", row[0]) for _, row in rows):
            id_column = 0
        elif id_column == 0 and not (is_id_name(names[0]) or is_index_name(names[0])):
            _check_not_a_typo(file, rows, dialect)
    elif file.part in ("ids", "no-ids"):
        id_column = 0 if file.part == "ids" else None
    else:
        raise InputError(f"{file.label}: a text table takes only #ids or #no-ids after its name.")
    skipped = sorted(set(range(cells)) - set(feature_columns(names, id_column)))
    return Layout(dialect, rows[0][0], cells, skipped, id_column, names[id_column or 0])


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
    return Dialect(delimiter, decimal_comma=bool(commas) and delimiter != ",")


def _spaced_decimals(line: str) -> bool:
    return bool(re.search(r"\d,\d+ +-?\d", line))


def _is_title(cells: list[str], last: list[str], dialect: Dialect) -> bool:
    if cells[0].startswith("sep=") and len(cells) == 1:
        return True
    if len(cells) == 1 or dialect.delimiter is None and len(cells) not in (len(last), len(last) - 1):
        return len(last) > 1 and not any(map(dialect.is_number, cells[:2]))
    return len(cells) < len(last) - 1 and not any(map(dialect.is_number, cells))


def _is_header(file: File, rows: list[tuple[int, list[str]]], dialect: Dialect) -> bool:
    number, first = rows[0]
    if is_id_name(first[0]) or not any(map(dialect.is_number, first)):
        return True
    named = not dialect.is_number(first[0])
    numbers = [cell for cell in first if dialect.is_number(cell)]
    # pandas heads unnamed columns with their numbers.
    if numbers != [str(column) for column in range(len(numbers))]:
        return first[0] == "" and numbers == [str(column + 1) for column in range(len(numbers))]
    fractions = any(re.search(r"\d[.,]\d", cell) for _, row in rows[1:] for cell in row[named:])
    if fractions or len(numbers) > 4 or first[0] == "" or any(map(is_id_name, first)):
        return True
    raise file.error(
        number, "may be a row or the columns' numbers. Put a header of names in its place or above it"
    )


def _check_not_a_typo(file: File, rows: list[tuple[int, list[str]]], dialect: Dialect) -> None:
    """A first column of decimals with a word in it is damaged, not a list of ids."""
    words = [(number, row[0]) for number, row in rows if not dialect.is_number(row[0])]
    if (
        2 * len(words) <= len(rows)
        and len({row[0] for _, row in rows}) < len(rows)
        or any(re.fullmatch(r"-?\d+[.,]\d+", row[0]) for _, row in rows)
    ):
        raise file.error(words[0][0], f"column 1 holds {words[0][1][:40]!r}, which is not a number")
