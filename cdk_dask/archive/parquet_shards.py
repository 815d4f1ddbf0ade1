"""The samples of a Parquet file, as Hugging Face and img2dataset write them: a row a sample."""

import json
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cdk_dask.archive.decoding import UnreadableImage
from cdk_dask.archive.left_out import FURTHER_PICTURES, LABEL_FIELDS, NO_PICTURE, LeftOut, note
from cdk_dask.archive.listing import PhotoFile
from cdk_dask.readers.columns import as_text, label_field, plain
from cdk_dask.readers.tag_rows import class_names

_PICTURE_COLUMNS = ("image", "img", "jpg", "jpeg", "png", "webp", "picture", "photo", "imagebytes", "bytes")
_KEY_COLUMNS = ("key", "id", "imageid", "filename")
# A member's `offset` is its row, and its `size` which of the row's pictures it is.
_TEXT = -1  # in place of that: the row's tags and captions, read as a JSON companion
_thread = threading.local()


def parquet_photos(file: IO[bytes], shard: PhotoFile, left_out: LeftOut) -> list[PhotoFile] | None:
    """None if it has no column of pictures. What is passed over is noted in `left_out`."""
    table = pq.ParquetFile(file)
    if not (columns := _picture_columns(table.schema_arrow)):
        return None
    column, names, rows = columns[0], table.schema_arrow.names, table.metadata.num_rows
    for other in columns[1:]:
        note(left_out, FURTHER_PICTURES, f"the column {other!r} of {shard.id}", rows)
    if not any(map(label_field, names)):
        for other in (
            name for name in names if name not in columns and plain(name) not in (*_KEY_COLUMNS, "url")
        ):
            note(left_out, LABEL_FIELDS, f"the column {other!r} of {shard.id}")
    paths, photos = _paths(table, column), []
    for row, name in enumerate(_row_names(table, paths)):
        text = PhotoFile(f"{shard.id}/{name}.json", _TEXT, shard.modified, (), row)
        if not paths[row]:
            note(left_out, NO_PICTURE, f"{shard.id}/{name}")
        for number in range(len(paths[row])):
            id = f"{shard.id}/{name}" + (f"~{number + 1}" if number else "")
            photos.append(PhotoFile(id, number, shard.modified, (text,), row))
    return photos


def parquet_member(
    opened: Callable[[], AbstractContextManager[IO[bytes]]], version: object, member: PhotoFile
) -> bytes:
    """From the shard that `opened` opens, and that `version` identifies.

    Each thread keeps the last row group of pictures, and of text, since a task reads rows in order.
    """
    kind, row = "text" if member.size == _TEXT else "pictures", member.offset or 0
    place, rows, values = getattr(_thread, kind, (None, range(0), []))
    if place != version or row not in rows:
        with opened() as file:
            table, rows, group = pq.ParquetFile(file), range(0), -1
            while row not in rows:
                group += 1
                rows = range(rows.stop, rows.stop + table.metadata.row_group(group).num_rows)
            values = _texts(table, group) if member.size == _TEXT else _pictures(table, group)
        setattr(_thread, kind, (version, rows, values))
    value = values[row - rows.start]
    if member.size == _TEXT:
        return json.dumps(
            value, default=lambda v: v.decode(errors="replace") if type(v) is bytes else str(v)
        ).encode()
    value = value[member.size] if isinstance(value, pa.ListScalar) else value
    picture = value.as_py()
    if content := picture["bytes"] if isinstance(picture, dict) else picture:
        return bytes(content)
    if isinstance(picture, dict) and picture.get("path"):
        raise UnreadableImage(
            "the row holds no picture, only its path; give the pictures' folder as --images"
        )
    raise UnreadableImage("the row holds no picture")


def _picture_columns(schema: pa.Schema) -> list[str]:
    """Hugging Face's `{bytes, path}` or a list of them under any name, or bytes under a picture's name."""

    def holds_pictures(field: pa.Field) -> bool:
        if pa.types.is_struct(kind := getattr(field.type, "value_type", field.type)):
            return bool(kind.get_field_index("bytes") >= 0 and (kind == field.type or "path" in kind.names))
        is_named = plain(field.name.rpartition(".")[2]) in _PICTURE_COLUMNS
        return is_named and field.type in (pa.binary(), pa.large_binary())

    named = sorted(schema, key=lambda field: plain(field.name).removesuffix("s") not in _PICTURE_COLUMNS)
    return [field.name for field in named if holds_pictures(field)]


def _paths(table: pq.ParquetFile, column: str) -> list[list[str]]:
    """For each row, a path for each of its pictures, which may be empty. No picture is read."""
    leaves = (table.schema.column(at).path for at in range(table.metadata.num_columns))
    if not (leaf := [path for path in leaves if path.startswith(f"{column}.") and path.endswith(".path")]):
        return [[""]] * table.metadata.num_rows
    found = table.read(leaf[:1], use_threads=False).column(0)
    if pa.types.is_struct(found.type):
        return [[as_text(path)] for path in pc.struct_field(found, "path").to_pylist()]
    return [[as_text((picture or {}).get("path")) for picture in row or ()] for row in found.to_pylist()]


def _row_names(table: pq.ParquetFile, paths: list[list[str]]) -> list[str]:
    """The data set's own keys or file names, where each row has a different one, or else row numbers."""
    keys = [name for key in _KEY_COLUMNS for name in table.schema_arrow.names if plain(name) == key]
    for key in (*keys, None):
        values = table.read([key]).column(0).to_pylist() if key else ["".join(row[:1]) for row in paths]
        if len(set(names := list(map(as_text, values))) - {""}) == len(paths):
            return names
    return [str(row) for row in range(len(paths))]


def _pictures(table: pq.ParquetFile, group: int) -> pa.ChunkedArray:
    return table.read_row_group(group, _picture_columns(table.schema_arrow)[:1], use_threads=False).column(0)


def _texts(table: pq.ParquetFile, group: int) -> list[dict[str, Any]]:
    """The columns of tags and captions, with class numbers turned into their names."""
    wanted = [name for name in table.schema_arrow.names if label_field(name)]
    rows = table.read_row_group(group, wanted, use_threads=False).to_pylist()
    for name in wanted:
        if classes := class_names(table.schema_arrow, name):
            for row in rows:
                codes = row[name] if isinstance(row[name], list) else [row[name]]
                row[name] = [classes.get(as_text(code), code) for code in codes]
    return rows or [{}] * table.metadata.row_group(group).num_rows
