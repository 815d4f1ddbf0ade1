"""CSV and its kin, as people save them: any common delimiter, a title, spaces and empty rows."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cdk_dask.errors import InputError
from cdk_dask.readers.sources import check_text

DELIMITERS = "\t,;|"
HEADER_WITHIN_LINES = 50
MAX_LINE_CHARACTERS = 2**22
_CHARACTERS_PER_BATCH = 2**21

HeaderTest = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    names: list[str]


def read_head(file: IO[str], label: str) -> list[str]:
    """The first lines, among which the header must be."""
    head: list[str] = []
    while len(head) < HEADER_WITHIN_LINES and (line := _read_line(file, label)):
        check_text(line, label)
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
    first = header.line + 2
    text = "".join(head[header.line + 1 :]) + _read_lines(rest, label)
    while text:
        columns = _parse_tidy(text, header) or _parse_any(text, rest, header, label, first)
        columns = [pc.utf8_trim_whitespace(column) for column in columns]
        filled = np.any([pc.binary_length(column).to_numpy() for column in columns], axis=0)
        kept = filled & ~_repeats_header(columns, header.names)
        table = pa.table(columns, names=header.names)
        yield table if kept.all() else table.filter(kept), first + np.flatnonzero(kept)
        first += len(kept)
        text = _read_lines(rest, label)


def _read_lines(file: IO[str], label: str) -> str:
    return file.read(_CHARACTERS_PER_BATCH) + _read_line(file, label)


def _read_line(file: IO[str], label: str) -> str:
    line = file.readline(MAX_LINE_CHARACTERS + 1)
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(f"{label} has a line of over {MAX_LINE_CHARACTERS:,} characters.")
    return line


def _parse_tidy(text: str, header: Header) -> list[pa.Array] | None:
    """Arrow is fast, but lets a stray quote swallow the rows below: it gets only lines that have none."""
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"{header.delimiter}\r\n]*)'
    tidy = rf"^{cell}(?:[{header.delimiter}\r\n]{cell})*$"
    if '"' in text and not pc.match_substring_regex(text, tidy).as_py():
        return None
    names = [str(number) for number in range(len(header.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content := text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    longest = max(pc.binary_length(column).to_numpy().max(initial=0) for column in columns)
    return columns if longest <= csv.field_size_limit() else None


def _parse_any(text: str, rest: IO[str], header: Header, label: str, first: int) -> list[pa.Array]:
    """These lines, and any more that a quoted cell runs on into."""
    width, lines = len(header.names), io.StringIO(text, newline="").readlines()
    reader = csv.reader(chain(lines, rest), delimiter=header.delimiter, skipinitialspace=True, strict=True)
    cells: list[str] = []
    try:
        for number, row in enumerate(reader, first):
            cells += row if len(row) == width else _fitted(row, width, label, number)
            if reader.line_num >= len(lines):
                break
    except csv.Error as error:
        raise InputError(
            f"{label}, row {first + len(cells) // width}: a quote is out of place or a cell is too long "
            f'({error}). Put such a cell in quotes, and double the quotes inside it ("").'
        ) from None
    return [pa.array(cells[column::width], pa.string()) for column in range(width)]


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


def _repeats_header(columns: list[pa.Array], names: Sequence[str]) -> np.ndarray:
    """Files joined end to end repeat their header, perhaps after a byte-order mark."""
    repeats = np.array(pc.equal(columns[-1], names[-1]))
    for row in np.flatnonzero(repeats):
        repeats[row] = [column[row].as_py().lstrip("\ufeff") for column in columns] == names
    return repeats
