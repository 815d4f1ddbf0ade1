"""CSV and its kin, as people save them: any common delimiter, a title, spaces and empty rows."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdk_dask.errors import InputError

DELIMITERS = "\t,;|"
HEADER_WITHIN_LINES = 50
MAX_LINE_CHARACTERS = 2**22
_CELLS_PER_BATCH = 2**15

HeaderTest = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    names: list[str]


def read_head(file: IO[str], label: str) -> list[str]:
    """The first lines, among which the header must be."""
    head = []
    while len(head) < HEADER_WITHIN_LINES and (line := file.readline(MAX_LINE_CHARACTERS + 1)):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(f"{label}, line {len(head) + 1}: over {MAX_LINE_CHARACTERS:,} characters long.")
        if "\0" in line:
            raise InputError(f"{label} is not UTF-8 text: it holds zero bytes. Save it as UTF-8.")
        head.append(line)
    if not any(line.strip() for line in head):
        raise InputError(f"{label} is empty.")
    return head


def find_header(head: Sequence[str], certain: HeaderTest, likely: HeaderTest | None = None) -> Header | None:
    """The first line that is `certain`; or else a `likely` one with only titles above it."""
    splits = [[_split(line, delimiter) for line in head] for delimiter in DELIMITERS]
    candidates = [
        (Header(number, delimiter, lines[number]), lines)
        for number in range(len(head))
        for delimiter, lines in zip(DELIMITERS, splits, strict=True)
    ]
    for header, _ in candidates:
        if certain(header.names):
            return header
    for header, lines in candidates:
        if likely and likely(header.names) and all(len(above) < 2 for above in lines[: header.line]):
            return header
    return None


def read_batches(
    head: Sequence[str], rest: IO[str], header: Header, label: str
) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """The rows below the header as trimmed text, each with the number that a spreadsheet gives it."""
    width = len(header.names)
    if header.line > 1 and all(len(_split(line, header.delimiter)) == width for line in head[: header.line]):
        raise InputError(
            f"{label}: the rows above the header in line {header.line + 1} look like data. "
            "Move the header to the top, or put an empty line below a title."
        )
    lines = chain(head[header.line + 1 :], rest)
    # Unlike Arrow's parser, the strict one refuses a stray quote that would swallow the rows below.
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    first = header.line + 2
    while True:
        rows: list[list[str]] = []
        try:
            rows.extend(islice(reader, max(_CELLS_PER_BATCH // width, 2048)))
        except csv.Error as error:
            raise InputError(
                f"{label}, row {first + len(rows)}: a quote is out of place or a cell is too long ({error}). "
                'Put such a cell in quotes, and double the quotes inside it ("").'
            ) from None
        if not rows:
            return
        if set(map(len, rows)) != {width}:
            rows = [_fitted(row, width, label, number) for number, row in enumerate(rows, first)]
        cells = pc.utf8_trim_whitespace(pa.array(list(chain.from_iterable(rows)), pa.string()))
        filled = pc.binary_length(cells).to_numpy().reshape(-1, width).any(axis=1)
        starts = np.flatnonzero(filled & ~_repeats_header(cells, header.names)) * width
        columns = [cells.take(starts + column) for column in range(width)]
        yield pa.table(columns, names=header.names), first + starts // width
        first += len(rows)


def _split(line: str, delimiter: str) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _fitted(row: list[str], width: int, label: str, number: int) -> list[str]:
    if not "".join(row).strip():
        return [""] * width
    if len(row) < width or "".join(row[width:]).strip():
        advice = "Is the file cut short?" if len(row) < width else "Put a list of tags in one quoted cell."
        raise InputError(
            f"{label}, row {number}: the header has {width} cells, but this row, "
            f"which starts {row[0][:60]!r}, has {len(row)}. {advice}"
        )
    return row[:width]


def _repeats_header(cells: pa.Array, names: Sequence[str]) -> np.ndarray:
    """Files joined end to end repeat their header, perhaps after a byte-order mark."""
    width = len(names)
    last = cells.take(np.arange(width - 1, len(cells), width))
    repeats = pc.equal(last, names[-1]).to_numpy(zero_copy_only=False).copy()
    for row in np.flatnonzero(repeats):
        repeats[row] = [
            cell.lstrip("\ufeff") for cell in cells.slice(row * width, width).to_pylist()
        ] == names
    return repeats
