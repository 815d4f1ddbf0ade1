"""A user's table, whatever its format, as Arrow columns with row numbers for messages."""

from __future__ import annotations

import json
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
from cdk_dask.readers.columns import names_id, tag_columns
from cdk_dask.readers.sources import PathLike, is_path, label_of, name_of, open_bytes, open_text

_JSON = (".jsonl", ".ndjson", ".json")


@dataclass(frozen=True)
class Layout:
    """How to know the header of a text table, and what to tell a user whose table has none."""

    example: str
    certain: delimited.HeaderTest
    likely: delimited.HeaderTest | None = None


@dataclass(frozen=True)
class Sheet:
    label: str
    table: pa.Table
    rows: np.ndarray

    @property
    def names(self) -> list[str]:
        return list(self.table.column_names)

    def place(self, index: int) -> str:
        return f"{self.label}, row {self.rows[index]}"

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


def is_delimited(source: Any) -> bool:
    return is_path(source) and not name_of(source).endswith(_JSON) and not _is_parquet(source)


def as_text(value: Any) -> str:
    """A Python value as its owner would write it: 7.0 is `7`, and a missing value is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value)) if value.is_integer() else str(value)
    return "" if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)


def read_sheet(source: Any, layout: Layout) -> Sheet:
    parts = list(read_parts(source, layout))
    table = pa.concat_tables(part.table for part in parts)
    return Sheet(parts[0].label, table, np.concatenate([part.rows for part in parts]))


def read_parts(source: Any, layout: Layout) -> Iterator[Sheet]:
    """The table in one or more runs of rows, so that a wide one need not be held as text."""
    if is_frame(source):
        yield _from_frame(source)
    elif not is_path(source):
        raise InputError(f"Expected a file or a DataFrame, not a {type(source).__name__}.")
    elif _is_parquet(source):
        yield _from_parquet(source)
    elif name_of(source).endswith(_JSON):
        yield _from_json(source)
    else:
        yield from _from_text(source, layout)


def from_columns(label: str, columns: Iterable[tuple[str, Sequence[Any]]]) -> Sheet:
    names, arrays = [], []
    for name, values in columns:
        names.append(name)
        arrays.append(_as_arrow(values, f"{label}, column {name!r}"))
    return _numbered(label, pa.table(arrays, names=names))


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


def _from_frame(frame: Any) -> Sheet:
    if frame.index.nlevels > 1:
        frame = frame.reset_index(allow_duplicates=True)
    columns = [(str(name), values.tolist()) for name, values in frame.items()]
    # A filtered frame keeps its old row numbers as an index. Those are not ids.
    if frame.index.name is not None or frame.index.dtype.kind not in "iu":
        name = str(frame.index.name)
        columns.append((name if names_id(name) or tag_columns([name]) else "", frame.index.tolist()))
    return from_columns("the DataFrame", columns)


def _is_parquet(path: PathLike) -> bool:
    with open_bytes(path) as file:
        return file.read(5) == b"PAR1\x15"  # The magic word, and the first byte of a page or of the footer.


def _from_parquet(path: PathLike) -> Sheet:
    import pyarrow.parquet as pq

    with open_bytes(path) as file:
        try:
            return _numbered(label_of(path), pq.ParquetFile(file).read())
        except pa.ArrowException as error:
            raise InputError(f"{label_of(path)} is not a whole Parquet file: {error}") from None


def _from_json(path: PathLike) -> Sheet:
    """JSON Lines, one array of records, or one object from ids to tags."""
    label = label_of(path)
    with open_text(path) as file:
        text = file.read()
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)
    values, end = [], 0
    try:
        while (start := json.decoder.WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[attr-defined]
            value, end = decoder.raw_decode(text, start)
            values.append(value)
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", text.count("\n", 0, start) + 1)
        raise InputError(f"{label}, line {line}: not valid JSON ({getattr(error, 'msg', error)}).") from None
    if len(values) == 1 and isinstance(whole := values[0], list):
        values = whole
    elif len(values) == 1 and isinstance(whole, dict) and not any(map(names_id, whole)):
        return from_columns(label, [("id", list(whole)), ("tags", list(whole.values()))])
    for number, record in enumerate(values, 1):
        if not isinstance(record, dict):
            raise InputError(f'{label}, row {number}: expected an object such as {{"id": "a", "tags": []}}.')
    names = dict.fromkeys(name for record in values for name in record)
    return from_columns(label, ((name, [record.get(name) for record in values]) for name in names))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is repeated")
    return record


def _from_text(path: PathLike, layout: Layout) -> Iterator[Sheet]:
    label = label_of(path)
    with open_text(path) as file:
        head = delimited.read_head(file, label)
        header = delimited.find_header(head, layout.certain, layout.likely)
        if header is None:
            first = next(line.strip() for line in head if line.strip())
            raise InputError(
                f"{label} needs a header line such as {layout.example!r}. It starts with {first[:80]!r}."
            )
        yield _numbered(label, pa.table([pa.array([], pa.string())] * len(header.names), names=header.names))
        for table, rows in delimited.read_batches(head, file, header, label):
            yield Sheet(label, table, rows)
