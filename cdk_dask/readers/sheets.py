"""A user's table, whatever its format, as Arrow columns with row numbers for messages."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdk_dask.errors import InputError
from cdk_dask.readers import delimited
from cdk_dask.readers.columns import as_text, names_id, plain, tag_columns
from cdk_dask.readers.dialects import HeaderTest, find_header, first_lines
from cdk_dask.readers.json_tables import json_columns
from cdk_dask.readers.parts import TABLE_SUFFIXES, find_parts
from cdk_dask.readers.sources import File, is_path

_PICTURE_COLUMNS = ("image", "img", "jpg", "jpeg", "png", "webp", "bytes")
_PARQUET_ROWS, _PARQUET_CELLS = 2**16, 2**23  # read at a time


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
    origins: Sequence[tuple[int, str]] = ()  # of several files: where each one's rows start, and its label
    notes: set[str] = field(default_factory=set)  # how it was read, where that depends on all its rows

    @property
    def names(self) -> list[str]:
        return list(self.table.column_names)

    def take(self, indices: np.ndarray) -> "Sheet":
        """These rows, which are in order."""
        origins = [(int(np.searchsorted(indices, start)), label) for start, label in self.origins]
        return replace(self, table=self.table.take(indices), rows=self.rows[indices], origins=origins)

    def place(self, index: int) -> str:
        label = next((label for start, label in reversed(self.origins) if start <= index), self.label)
        return f"{label}, row {self.rows[index]}"

    def places(self, one: int, other: int) -> str:
        first, second = (self.place(index).rpartition(", row ") for index in (one, other))
        if first[0] == second[0]:
            return f"{first[0]}, rows {first[2]} and {second[2]}"
        return f"{self.place(one)} and {self.place(other)}"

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
            raise self.not_text(column) from None

    def not_text(self, column: int) -> InputError:
        kind, name = str(self.table.column(column).type), self.names[column]
        held = "nested records" if re.search("struct|map", kind) else "lists" if "list" in kind else "bytes"
        return InputError(
            f"{self.label}: the column {name!r} holds {held}, not text. Give an image a row of plain "
            'values or lists of them, such as {"id": "a.jpg", "tags": ["cat"]}.'
        )

    def ids(self, column: int) -> pa.ChunkedArray:
        ids = self.text(column)
        if (blank := pc.index(ids, "").as_py()) >= 0:
            raise InputError(f"{self.place(blank)}: the id is empty.")
        return ids


def is_frame(source: Any) -> bool:
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def read_sheet(source: Any, layout: Layout) -> Sheet:
    """A DataFrame, a file, or a folder or pattern of files, as one table."""
    pieces = list(read_pieces(source, layout))
    return joined(pieces, pieces[0].label if is_frame(source) else _as_file(source).label)


def joined(pieces: Sequence[Sheet], label: str) -> Sheet:
    """The `pieces` end to end, under this `label`. A message still names a row's own file."""
    pieces = [piece for piece in pieces if piece.table.num_rows] or pieces[:1]
    first, starts = pieces[0], np.cumsum([0, *(piece.table.num_rows for piece in pieces)]).tolist()
    for piece in pieces:
        if sorted(piece.names) != sorted(first.names):
            raise piece.lacks(f"the same columns as {first.label}, {first.names[:10]}")
    try:
        is_alike = all(piece.table.schema == first.table.schema for piece in pieces)
        table = pa.concat_tables(
            (p.table for p in pieces), promote_options="none" if is_alike else "permissive"
        )
    except pa.ArrowException as error:
        raise InputError(
            f"{first.label} and the other parts hold different kinds of values ({error})."
        ) from None
    origins = [
        (start + row, origin)
        for start, piece in zip(starts, pieces, strict=False)
        for row, origin in piece.origins or [(0, piece.label)]
    ]
    return replace(
        first, label=label, table=table, rows=np.concatenate([p.rows for p in pieces]), origins=origins
    )


def read_pieces(source: Any, layout: Layout) -> Iterator[Sheet]:
    """The same in one or more runs of rows, so that a wide table need not be held as text."""
    if is_frame(source):
        yield from_frame(source)
        return
    for file in find_parts(_as_file(source), TABLE_SUFFIXES) or [_as_file(source)]:
        if _is_parquet(file):
            yield from _from_parquet(file)
        elif file.name.lower().endswith((".jsonl", ".ndjson", ".json")):
            yield from_columns(file.label, json_columns(file).items())
        else:
            yield from _from_text(file, layout)


def _as_file(source: Any) -> File:
    if not (is_path(source) or isinstance(source, File)):
        raise InputError(f"Expected a file or a DataFrame, not a {type(source).__name__}.")
    return source if isinstance(source, File) else File.at(source)


def from_columns(label: str, columns: Iterable[tuple[str, Sequence[Any]]]) -> Sheet:
    named = [(name, _as_arrow(values, f"{label}, column {name!r}")) for name, values in columns]
    return _numbered(label, pa.table([array for _, array in named], names=[name for name, _ in named]))


def from_mapping(label: str, tags: Mapping[Any, Any]) -> Sheet:
    return from_columns(label, [("id", list(tags)), ("tags", list(tags.values()))])


def _numbered(label: str, table: pa.Table, first: int = 0) -> Sheet:
    return Sheet(label, table, first + np.arange(1, table.num_rows + 1))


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


def _from_parquet(file: File) -> Iterator[Sheet]:
    import pyarrow.parquet as pq

    with file.open() as stream:
        try:
            parquet = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
            file.check_claim(parquet.metadata.num_rows, parquet.metadata.num_columns)
            schema, first = parquet.schema_arrow, 0
            pictures = [f.name for f in schema if pa.types.is_struct(f.type) and "bytes" in f.type.names]
            wanted = [f.name for f in schema if f.name not in pictures and not _is_heavy(f)]
            wanted = [*dict.fromkeys(wanted), *(f"{name}.path" for name in pictures[:1])]
            rows = min(_PARQUET_ROWS, 1 + _PARQUET_CELLS // max(len(wanted), 1))
            batches = parquet.iter_batches(rows, columns=wanted, use_threads=False)
            for batch in batches if parquet.metadata.num_rows else [parquet.read(wanted)]:
                table = pa.table(batch).replace_schema_metadata(schema.metadata)
                table = _with_picture_ids(table, pictures[0], file.name, first) if pictures else table
                yield _numbered(file.label, table, first)
                first += len(table)
        except pa.ArrowException as error:
            raise InputError(f"{file.label} is not a whole Parquet file: {error}") from None


def _is_heavy(field: pa.Field) -> bool:
    """Whether the column holds pictures or embeddings, which a table of words can do without."""
    if pa.types.is_floating(getattr(field.type, "value_type", pa.null())):
        return hasattr(field.type, "value_field") and not tag_columns([field.name]) and field.name != "scores"
    return "binary" in str(field.type) and field.name.lower() in _PICTURE_COLUMNS


def _with_picture_ids(table: pa.Table, column: str, shard: str, first: int) -> pa.Table:
    """Hugging Face keeps a picture as its bytes and its path. Read from a shard, its id is `SHARD/ROW`."""
    if column in table.column_names:
        paths, table = pc.struct_field(table[column], "path"), table.drop_columns(column)
        table = table if "path" in table.column_names else table.append_column("path", paths)
    ids = [f"{shard}/{row}" for row in range(first, first + len(table))]
    return table.append_column(column, pa.array(ids, pa.string()))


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
