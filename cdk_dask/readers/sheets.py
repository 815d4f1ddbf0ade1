"""A user's table, whatever its format, as Arrow columns with row numbers for messages."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdk_dask.errors import InputError
from cdk_dask.readers import delimited
from cdk_dask.readers.columns import as_text, names_id, plain, tag_columns
from cdk_dask.readers.dialects import HeaderTest, find_header, first_lines
from cdk_dask.readers.sources import LONGEST_LINE, File, is_path

LONGEST_JSON_LINE = 512 << 20  # A .json file is often one line.
_NOT_SPACE = re.compile(r"\S")


class NoHeader(InputError):
    """A text file lacks the header of a table, so it may be a plainer list."""


@dataclass(frozen=True)
class Layout:
    """How to know the header of a text table, and what to tell a user whose table has none."""

    example: str
    certain: HeaderTest
    likely: HeaderTest | None = None


@dataclass(frozen=True)
class Sheet:
    label: str
    table: pa.Table
    rows: np.ndarray
    is_delimited: bool = False  # If so, a cell may be guarded against a spreadsheet's formulas.

    @property
    def names(self) -> list[str]:
        return list(self.table.column_names)

    def place(self, index: int) -> str:
        return f"{self.label}, row {self.rows[index]}"

    def lacks(self, wanted: str, advice: str = "") -> InputError:
        return InputError(f"{self.label} needs {wanted}. Its header has {self.names[:10]}. {advice}".strip())

    def column(self, name: str) -> int:
        """The only column of this name, apart from case and punctuation."""
        found = [column for column, other in enumerate(self.names) if plain(other) == plain(name)]
        if len(found) != 1:
            raise self.lacks(f"one column named {name!r}")
        return found[0]

    def is_plain(self, column: int) -> bool:
        """Whether it holds single values, and not lists, records or bytes."""
        kind = self.table.column(column).type
        return not (pa.types.is_nested(kind) or kind in (pa.binary(), pa.large_binary()))

    def text(self, column: int) -> pa.ChunkedArray:
        """A column as trimmed text, with an empty string for a missing value."""
        values = self.table.column(column)
        try:
            if pa.types.is_floating(values.type):
                values = pa.chunked_array([[as_text(value) for value in values.to_pylist()]], pa.string())
            return pc.utf8_trim_whitespace(values.cast(pa.string())).fill_null("")
        except pa.ArrowException:
            name = self.names[column]
            raise InputError(f"{self.label}: the column {name!r} holds {values.type}, not text.") from None

    def ids(self, column: int) -> pa.ChunkedArray:
        ids = self.text(column)
        if (blank := pc.index(ids, "").as_py()) >= 0:
            raise InputError(f"{self.place(blank)}: the id is empty.")
        return ids


def is_frame(source: Any) -> bool:
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def read_sheet(source: Any, layout: Layout) -> Sheet:
    parts = list(read_pieces(source, layout))
    table = pa.concat_tables(part.table for part in parts)
    return Sheet(parts[0].label, table, np.concatenate([part.rows for part in parts]), parts[0].is_delimited)


def read_pieces(source: Any, layout: Layout) -> Iterator[Sheet]:
    """A file or a DataFrame in one or more runs of rows, so that a wide table need not be held as text."""
    file = File.at(source) if is_path(source) else source
    if is_frame(source):
        yield from_frame(source)
    elif not isinstance(file, File):
        raise InputError(f"Expected a file or a DataFrame, not a {type(source).__name__}.")
    elif _is_parquet(file):
        yield _from_parquet(file)
    elif file.name.lower().endswith((".jsonl", ".ndjson", ".json")):
        yield _from_json(file)
    else:
        yield from _from_text(file, layout)


def from_columns(label: str, columns: Iterable[tuple[str, Sequence[Any]]]) -> Sheet:
    named = [(name, _as_arrow(values, f"{label}, column {name!r}")) for name, values in columns]
    return _numbered(label, pa.table([array for _, array in named], names=[name for name, _ in named]))


def from_mapping(label: str, tags: Mapping[Any, Any]) -> Sheet:
    return from_columns(label, [("id", list(tags)), ("tags", list(tags.values()))])


def _numbered(label: str, table: pa.Table) -> Sheet:
    return Sheet(label, table, np.arange(1, table.num_rows + 1))


def _as_arrow(values: Sequence[Any], place: str) -> pa.Array:
    """Text, or lists of text if any value is a list. Among lists, a string is a list with semicolons."""
    lists = (list, tuple, set, frozenset, np.ndarray)
    try:
        if not any(isinstance(value, (*lists, Mapping)) for value in values):
            return pa.array([as_text(value) for value in values], pa.string())
        rows = [
            value if isinstance(value, (*lists, Mapping)) else as_text(value).split(";") for value in values
        ]
        if any(isinstance(row, Mapping) or any(isinstance(x, (*lists, dict)) for x in row) for row in rows):
            return pa.nulls(len(rows), pa.struct([("nested values", pa.null())]))  # Refused only if used.
        rows = [sorted(row, key=as_text) if isinstance(row, set | frozenset) else row for row in rows]
        return pa.array([[as_text(item) for item in row] for row in rows], pa.list_(pa.string()))
    except UnicodeError as error:
        raise InputError(f"{place}: some text is not valid Unicode ({error}).") from None


def from_frame(frame: Any) -> Sheet:
    if frame.index.nlevels > 1:
        frame = frame.reset_index(allow_duplicates=True)
    columns = [(str(name), values.tolist()) for name, values in frame.items()]
    # A filtered frame keeps its old row numbers as an index. Those are not ids.
    if frame.index.name is not None or frame.index.dtype.kind not in "iu":
        name = str(frame.index.name)
        columns.append((name if names_id(name) or tag_columns([name]) else "", frame.index.tolist()))
    return from_columns("the DataFrame", columns)


def _is_parquet(file: File) -> bool:
    with file.open() as stream:
        return stream.read(5) == b"PAR1\x15"  # The magic word, and the first byte of a page or of the footer.


def _from_parquet(file: File) -> Sheet:
    import pyarrow.parquet as pq

    with file.open() as stream:
        try:
            parquet = pq.ParquetFile(stream)
            file.check_claim(parquet.metadata.num_rows, parquet.metadata.num_columns)
            return _numbered(file.label, parquet.read())
        except pa.ArrowException as error:
            raise InputError(f"{file.label} is not a whole Parquet file: {error}") from None


def _from_json(file: File) -> Sheet:
    """JSON Lines, one array of records, or one object from ids to tags."""
    with file.text() as stream:
        limit = LONGEST_JSON_LINE if file.name.lower().endswith(".json") else LONGEST_LINE
        text = "".join(file.read_lines(stream, limit))
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)
    values, end = [], 0
    while start := _NOT_SPACE.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", text.count("\n", 0, start.start()) + 1)
            cause = (
                "it is nested too deeply"
                if isinstance(error, RecursionError)
                else getattr(error, "msg", error)
            )
            raise file.error(line, f"not valid JSON ({cause})") from None
        values.append(value)
    if len(values) == 1 and isinstance(whole := values[0], list):
        values = whole
    elif len(values) == 1 and isinstance(whole, dict) and not any(map(names_id, whole)):
        return from_mapping(file.label, whole)
    for number, record in enumerate(values, 1):
        if not isinstance(record, dict):
            raise InputError(
                f'{file.label}, row {number}: expected an object such as {{"id": "a", "tags": []}}.'
            )
    names = dict.fromkeys(name for record in values for name in record)
    return from_columns(file.label, ((name, [record.get(name) for record in values]) for name in names))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is repeated")
    return record


def _from_text(file: File, layout: Layout) -> Iterator[Sheet]:
    head = first_lines(file, file.lines(delimited.LONGEST_ROW))
    header = find_header(head, layout.certain, layout.likely)
    if header is None:
        first = next(text.strip() for _, text in head if text.strip())
        raise NoHeader(
            f"{file.label} needs a header line such as {layout.example!r}. It starts with {first[:80]!r}."
        )
    for table, rows in delimited.read_batches(file, header):
        yield Sheet(file.label, table, rows, is_delimited=True)
