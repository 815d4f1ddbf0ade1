"""Pictures inside tar and Parquet files, read in place. A shard counts as a folder: `00000.tar/7.jpg`."""

import json
import posixpath
import re
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from cdk_dask.archive.decoding import UnreadableImage
from cdk_dask.archive.listing import PHOTO_EXTENSIONS, PhotoFile, as_photos, is_left_out
from cdk_dask.errors import InputError
from cdk_dask.readers.columns import as_text, holds_captions, plain, tag_columns
from cdk_dask.readers.sources import label_of, locate
from cdk_dask.readers.tag_rows import class_names

SHARD_EXTENSIONS = (".tar", ".parquet")
MAX_SAMPLE_BYTES = 256 * 2**20

_IN_SHARD = re.compile(r"(.*?\.(?:tar|parquet))/", re.IGNORECASE | re.DOTALL)
_PICTURE_COLUMNS = ("image", "img", "jpg", "jpeg", "png", "webp", "picture", "photo", "imagebytes", "bytes")
_KEY_COLUMNS = ("key", "id", "imageid", "filename")
_BLOCK = 2**20
_TEXT_SIZE = -1  # A row's tags and captions are read as a JSON companion, which this size marks.
_thread = threading.local()


def shard_of(id: str) -> str | None:
    """The part of `id` that is named like a shard, if any."""
    return found[1] if (found := _IN_SHARD.match(id)) else None


def shard_photos(root: str, shard: PhotoFile) -> list[PhotoFile]:
    """The photos in the `shard` below the folder `root`. A damaged shard is an `InputError`."""
    with _opened(root, shard.id) as file:
        return _tar_photos(file, shard) if shard.is_a(".tar") else _parquet_photos(file, shard)


@lru_cache(maxsize=32)
def shard_index(root: str, shard: PhotoFile) -> dict[str, PhotoFile]:
    """`shard_photos` by id, kept for a program that asks for one picture at a time."""
    return {photo.id: photo for photo in shard_photos(root, shard)}


def read_member(root: str, member: PhotoFile) -> bytes:
    """The content of a photo or companion, `member`, that `shard_photos` listed below the folder `root`."""
    shard, start = shard_of(member.id), member.offset
    assert shard is not None and start is not None
    if shard.lower().endswith(".parquet"):
        return _parquet_member(root, shard, member.modified, start, member.size == _TEXT_SIZE)
    if member.size > MAX_SAMPLE_BYTES:
        raise UnreadableImage(f"too large: the limit inside a shard is {MAX_SAMPLE_BYTES // 2**20} MB")
    stop = start + member.size
    return b"".join(
        _block(root, shard, member.modified, at)[max(0, start - at) : stop - at]
        for at in range(start - start % _BLOCK, stop, _BLOCK)
    )


@contextmanager
def _opened(root: str, shard: str) -> Iterator[IO[bytes]]:
    fs, path = locate(root)
    with fs.open(f"{path}/{shard}", "rb", block_size=_BLOCK) as file:
        try:
            yield file
        except (tarfile.TarError, pa.ArrowException, OSError) as error:
            if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
                raise  # The disk or the network failed. Arrow reports damage as a bare OSError.
            raise InputError(
                f"The shard {label_of(root)}/{shard} is damaged: {' '.join(str(error).split()).rstrip('.')}. "
                "Copy it again, or move it away."
            ) from None


def _tar_photos(file: IO[bytes], shard: PhotoFile) -> list[PhotoFile]:
    members = {}
    with tarfile.open(fileobj=file, mode="r:", errors="replace") as archive:
        for member in archive:
            name = posixpath.normpath(f"/{member.name}").lstrip("/")
            if not member.isdir() and name.lower().endswith(PHOTO_EXTENSIONS) and not is_left_out(name):
                members[name] = PhotoFile(
                    f"{shard.id}/{name}", member.size, shard.modified, (), member.offset_data
                )
        file.seek(archive.offset)
        # tarfile stops silently at a bad header.
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError(f"it is cut short or garbled at byte {archive.offset:,}")
    photos = as_photos(sorted(members.values()))
    # To WebDataset, `7.mask.png` is a part of the sample `7.jpg`.
    samples = {photo.stem for photo in photos}
    return [photo for photo in photos if photo.stem.rpartition(".")[0] not in samples]


@lru_cache(maxsize=64)
def _block(root: str, shard: str, modified: float, start: int) -> bytes:
    """Neighbours share a read, which on S3 is a request."""
    fs, path = locate(root)
    return bytes(fs.cat_file(f"{path}/{shard}", start=start, end=start + _BLOCK))


def _parquet_photos(file: IO[bytes], shard: PhotoFile) -> list[PhotoFile]:
    table = pq.ParquetFile(file)
    if (column := _picture_column(table.schema_arrow)) is None:
        return []  # img2dataset keeps a table of notes beside each tar.
    photos = []
    for row, name in enumerate(_row_names(table, column)):
        text = PhotoFile(f"{shard.id}/{name}.json", _TEXT_SIZE, shard.modified, (), row)
        photos.append(PhotoFile(f"{shard.id}/{name}", 0, shard.modified, (text,), row))
    return photos


def _picture_column(schema: pa.Schema) -> str | None:
    """Hugging Face's `{bytes, path}` under any name, or plain bytes under a picture's name."""
    named = sorted(schema, key=lambda field: plain(field.name) not in _PICTURE_COLUMNS)
    for field in named:
        if pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0:
            return str(field.name)
        if plain(field.name) in _PICTURE_COLUMNS and field.type in (pa.binary(), pa.large_binary()):
            return str(field.name)
    return None


def _row_names(table: pq.ParquetFile, column: str) -> list[str]:
    """The data set's own keys or file names, where each row has a different one, or else row numbers."""
    rows = table.metadata.num_rows
    keys = [name for key in _KEY_COLUMNS for name in table.schema_arrow.names if plain(name) == key]
    for key in (*keys, f"{column}.path"):
        if (found := table.read([key]).flatten()).num_columns == 1:
            names = [as_text(value) for value in found.column(0).to_pylist()]
            if len(set(names) - {""}) == rows:
                return names
    return [str(row) for row in range(rows)]


def _parquet_member(root: str, shard: str, modified: float, row: int, text: bool) -> bytes:
    """Each thread keeps the last row group of pictures, and of text, since a task reads rows in order."""
    kind = "text" if text else "pictures"
    place, rows, values = getattr(_thread, kind, (None, range(0), []))
    if place != (root, shard, modified) or row not in rows:
        rows, values = _row_group(root, shard, row, text)
        setattr(_thread, kind, ((root, shard, modified), rows, values))
    value = values[row - rows.start]
    if text:
        return json.dumps(value, default=str).encode()
    if not value.is_valid:
        raise UnreadableImage("the row holds no picture")
    return bytes(value.as_py())


def _row_group(root: str, shard: str, row: int, text: bool) -> tuple[range, Any]:
    with _opened(root, shard) as file:
        table, rows, group = pq.ParquetFile(file), range(0), -1
        while row not in rows:
            group += 1
            rows = range(rows.stop, rows.stop + table.metadata.row_group(group).num_rows)
        if text:
            return rows, _row_texts(table, group)
        pictures = table.read_row_group(
            group, [_picture_column(table.schema_arrow)], use_threads=False
        ).flatten()
        return rows, pictures[next((n for n in pictures.column_names if n.endswith(".bytes")), 0)]


def _row_texts(table: pq.ParquetFile, group: int) -> list[dict[str, Any]]:
    """The columns of tags and captions, with class numbers turned into their names."""
    names = table.schema_arrow.names
    wanted = {names[at] for at in tag_columns(names)} | set(filter(holds_captions, names))
    rows = table.read_row_group(group, sorted(wanted), use_threads=False).to_pylist()
    for name in wanted:
        if classes := class_names(table.schema_arrow, name):
            for row in rows:
                codes = row[name] if isinstance(row[name], list) else [row[name]]
                row[name] = [classes.get(as_text(code), code) for code in codes]
    return rows or [{}] * table.metadata.row_group(group).num_rows
