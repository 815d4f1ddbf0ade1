"""The rows of a table of words as people save it, with spaces, quotes and empty rows."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cdk_dask.errors import InputError
from cdk_dask.readers.dialects import Dialect, Header
from cdk_dask.readers.sources import File

LONGEST_ROW = 2**22  # characters
_CHARACTERS_PER_BATCH = 2**21
_CHARACTERS_PER_COLUMN = 2**12  # of a wide table, since each column of a batch has a fixed cost


def read_batches(file: File, header: Header) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """The rows below the header as trimmed text, each with the number that a spreadsheet gives it."""
    width, first = len(header.names), header.line + 1
    with file.text() as stream:
        above = [Dialect(header.delimiter).split(line.rstrip()) for line in islice(stream, header.line)][:-1]
        if len(above) > 1 and all(len(row) == width for row in above):
            raise InputError(
                f"{file.label}: the rows above the header in line {header.line} look like data. "
                "Move the header to the top, or put an empty line below a title."
            )
        yield pa.table([pa.array([], pa.string())] * width, names=header.names), np.arange(0)
        while text := stream.read(max(_CHARACTERS_PER_BATCH, width * _CHARACTERS_PER_COLUMN)):
            rest = file.read_lines(stream, LONGEST_ROW, first + text.count("\n"))
            text += next(rest, "")
            columns = _parse_tidy(text, header) or _parse_any(text, rest, header, file.label, first)
            columns = [pc.utf8_trim_whitespace(column) for column in columns]
            filled = np.any([pc.binary_length(column).to_numpy() for column in columns], axis=0)
            kept = filled & ~_repeats_header(columns, header.names)
            table = pa.table(columns, names=header.names)
            yield table if kept.all() else table.filter(kept), first + np.flatnonzero(kept)
            first += len(kept)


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


def _parse_any(text: str, rest: Iterator[str], header: Header, label: str, first: int) -> list[pa.Array]:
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
