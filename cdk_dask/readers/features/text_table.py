"""Tables of numbers as text: CSV, TSV or white space, with or without a title, a header and ids."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers.columns import column_ids, feature_columns, feature_id_column, names_id, names_index
from cdk_dask.readers.dialects import DELIMITERS, HEAD_LINES, Dialect, find_number_dialect, first_lines
from cdk_dask.readers.features.libsvm import open_libsvm
from cdk_dask.readers.features.source import FeatureSource, NoRows, StreamedSource, batches, joined
from cdk_dask.readers.sources import File, Line

_LIBSVM_PAIR = re.compile(r"(^|\s)\d+:[-+.\deE]+\s*(#.*)?$")
_VECTOR = re.compile(r"(\w+\()?\[+\s*-?[\d.].*|-?[\d.][-+.\deE]*([\s,;|]+-?[\d.][-+.\deE]*){2,}")
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "?", "-"}
_WIDE = 16  # no real row counts up through this many columns
_DISTINCT_ROWS = 30  # with this many rows, counts that all differ are too unlikely to pass for features

Row = tuple[int, list[str]]  # a line's number and its cells


@dataclass(frozen=True, kw_only=True, eq=False)
class TextSource(StreamedSource):
    dialect: Dialect
    first_line: int  # of the values
    skipped: list[int]  # columns that may hold anything

    def _pieces(self, size: int) -> Iterator[np.ndarray]:
        return map(self._parse, batches(_rows(self.file, self.first_line), size))

    def _parse(self, lines: list[Line]) -> np.ndarray:
        dialect = self.dialect
        try:
            values = np.loadtxt(
                [dialect.dotted(dialect.trimmed(text)) for _, text in lines],
                delimiter=dialect.delimiter and dialect.dotted(dialect.delimiter),
                quotechar=dialect.quote,
                comments=None,
                converters=dict.fromkeys(self.skipped, len),
                ndmin=2,
            )
            if values.shape == (len(lines), self.width + len(self.skipped)):
                return np.delete(values, self.skipped, axis=1) if self.skipped else values
        except ValueError:
            pass
        # NumPy counts rows within the batch, so the slow way names the place.
        return np.array([self._parse_row(number, dialect.split(text)) for number, text in lines])

    def _parse_row(self, number: int, row: list[str]) -> list[float]:
        cells, skipped = self.width + len(self.skipped), set(self.skipped)
        if len(row) > cells or not skipped.issuperset(range(len(row), cells)):
            raise self.file.error(number, f"has {len(row):,} cells, but {cells:,} are expected")
        kept = [(column, cell) for column, cell in enumerate(row) if column not in skipped]
        for column, cell in kept:
            if not self.dialect.is_number(cell):
                found = f"holds {cell[:40]!r}, which is not a number" if cell else "is empty"
                raise self.file.error(number, f"column {column + 1} {found}")
        return [float(self.dialect.dotted(cell)) for _, cell in kept]


def open_text_table(file: File) -> FeatureSource:
    head = first_lines(file, dropwhile(lambda line: line[1].startswith("# "), _rows(file, 1)))
    if 2 * sum(bool(_LIBSVM_PAIR.search(line[-200:])) for _, line in head) >= len(head):
        return open_libsvm(file)
    _refuse_vector_cells(file, head)
    dialect = find_number_dialect(file, head)
    header, rows = _header_and_rows(file, head, dialect)
    names = header or [f"column {column + 1}" for column in range(len(rows[0][1]))]
    key = _id_column(file, names, rows, dialect)
    columns = feature_columns(names, key)
    at = key or 0
    keys = ["".join(dialect.split(text, at + 1)[at : at + 1]) for _, text in _rows(file, rows[0][0])]
    ids = None if key is None else column_ids(file.label, names[key], keys)
    if ids and ids[-1].lower() in ("total", "totals", "sum", "grand total"):
        raise InputError(f"{file.label}: the last row, {ids[-1]!r}, is not an image. Remove it.")
    source = TextSource(
        file=file,
        rows=len(keys),
        width=len(columns),
        ids=ids,
        headings=joined(names[column] for column in columns) if header else "",
        dialect=dialect,
        first_line=rows[0][0],
        skipped=sorted(set(range(len(names))) - set(columns)),
    )
    first_rows = next(source._pieces(HEAD_LINES))
    numbered = header and len({name.rstrip("0123456789") for name in names[:2]}) == 1
    if key is None and not (file.part or numbered or columns[0]) and _may_be_ids(keys, first_rows):
        raise InputError(
            f"{file.label}: the first column ({', '.join(keys[:3])}, ...) may be ids or features. "
            f"Head it 'id', or name the file as {file.label}#ids or {file.label}#no-ids"
        )
    return source


def _rows(file: File, first: int) -> Iterator[Line]:
    return (line for line in file.lines() if line[0] >= first and line[1].strip(DELIMITERS + ' "'))


def _refuse_vector_cells(file: File, head: list[Line]) -> None:
    """A column of vectors as pandas prints it: rounded, and often with its middle left out."""
    for dialect in map(Dialect, DELIMITERS if len(head) > 1 else ""):
        names, row = dialect.split(head[0][1]), dialect.split(head[1][1])
        for column in feature_columns(names, None) if len(names) == len(row) else ():
            if re.fullmatch(r"[^\W\d]\w*", names[column]) and _VECTOR.fullmatch(row[column][:1000].strip()):
                cause = f"the column {names[column]!r} holds a whole vector in one cell"
                raise file.error(head[1][0], f"{cause}. Save it as Parquet or .npy, or with a column a value")


def _header_and_rows(file: File, head: list[Line], dialect: Dialect) -> tuple[list[str] | None, list[Row]]:
    rows = [(number, row) for number, line in head if (row := dialect.split(line))]
    while len(rows) > 1 and _is_title(rows[0][1], rows[-1][1], dialect):
        rows.pop(0)
    if not _is_header(file, rows, dialect):
        return None, rows
    names = rows.pop(0)[1]
    if not rows:
        raise NoRows(f"{file.label}: has a header but no rows.")
    if all(len(row) == len(names) + 1 for _, row in rows) and not names_id(names[0]):
        names = ["", *names]  # R gives the row names no heading
    return names, rows


def _is_title(row: list[str], last: list[str], dialect: Dialect) -> bool:
    """A line that starts with words and has too few or too many cells for a header."""
    if len(row) == 1 < len(last):
        return not dialect.is_number(row[0])
    misfit = len(row) < len(last) - 1 or (dialect.delimiter is None and len(row) > len(last))
    return misfit and not any(map(dialect.is_number, row[:2]))


def _is_header(file: File, rows: list[Row], dialect: Dialect) -> bool:
    number, first = rows[0]
    numbers = [cell for cell in first if dialect.is_number(cell)]
    if not numbers or any(map(names_id, first)):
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


def _id_column(file: File, names: list[str], rows: list[Row], dialect: Dialect) -> int | None:
    if file.part in ("ids", "no-ids"):
        return 0 if file.part == "ids" else None
    if file.part:
        raise InputError(f"{file.label}: a text table takes only #ids or #no-ids after its name.")
    firsts = [row[0] for _, row in rows]
    words = [(n, row[0]) for n, row in rows if not (dialect.is_number(row[0]) or row[0].lower() in _MISSING)]
    padded = any(re.fullmatch(r"0\d+", cell) for cell in firsts)
    column = feature_id_column(names, [bool(words) or padded] + [False] * (len(names) - 1))
    if words and column == 0 and not (names_id(names[0]) or names_index(names[0])):
        # Among decimals or repeated numbers, a word is damage and not an id.
        repeated = 2 * len(words) <= len(rows) and len(set(firsts)) < len(firsts)
        if repeated or any(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in firsts):
            raise file.error(words[0][0], f"column 1 holds {words[0][1][:40]!r}, which is not a number")
    return column


def _may_be_ids(keys: list[str], first_rows: np.ndarray) -> bool:
    """Whole numbers that all differ, and are unlike the other columns or too many for chance."""
    others = first_rows[:, 1:]
    if not (others.size and all(key.isdecimal() for key in keys) and len(set(keys)) == len(keys)):
        return False
    huge = first_rows[:, 0].min() > 100 * max(others.max(), 1)
    unlike = (others % 1).any() or (np.diff(first_rows[:, 0]) == 1).all()
    return bool(huge or (unlike and len(keys) > 4) or len(keys) >= _DISTINCT_ROWS)
