"""Pictures inside tar and Parquet files, read in place. A shard counts as a folder: `00000.tar/7.jpg`."""

import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import IO

import pyarrow as pa

from cdk_dask.archive.decoding import UnreadableImage
from cdk_dask.archive.left_out import EMPTY_TABLES, LeftOut, note
from cdk_dask.archive.listing import PhotoFile
from cdk_dask.archive.parquet_shards import parquet_member, parquet_photos
from cdk_dask.archive.tar_shards import tar_photos
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import label_of, locate

SHARD_EXTENSIONS = (".tar", ".parquet")
MAX_SAMPLE_BYTES = 256 * 2**20

_IN_SHARD = re.compile(r"(.*?\.(?:tar|parquet))/", re.IGNORECASE | re.DOTALL)
_BLOCK = 2**20


def shard_of(id: str) -> str | None:
    """The part of `id` that is named like a shard, if any."""
    return found[1] if (found := _IN_SHARD.match(id)) else None


def shard_photos(root: str, shard: PhotoFile) -> tuple[list[PhotoFile], LeftOut]:
    """The photos in the `shard` below the folder `root`, and what else. A damaged one is an `InputError`."""
    left_out: LeftOut = {}
    with _opened(root, shard.id) as file:
        photos = (tar_photos if shard.is_a(".tar") else parquet_photos)(file, shard, left_out)
    if photos is None:
        fs, path = locate(root)
        if not fs.exists(f"{path}/{shard.stem}.tar"):  # img2dataset keeps a table of notes beside each tar.
            note(left_out, EMPTY_TABLES, shard.id)
    return photos or [], left_out


@lru_cache(maxsize=32)
def shard_index(root: str, shard: PhotoFile) -> dict[str, PhotoFile]:
    """`shard_photos` by id, kept for a program that asks for one picture at a time."""
    return {photo.id: photo for photo in shard_photos(root, shard)[0]}


def read_member(root: str, member: PhotoFile) -> bytes:
    """The content of a photo or companion, `member`, that `shard_photos` listed below the folder `root`."""
    shard, start = shard_of(member.id), member.offset
    assert shard is not None and start is not None
    if shard.lower().endswith(".parquet"):
        return parquet_member(partial(_opened, root, shard), (root, shard, member.modified), member)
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


@lru_cache(maxsize=64)
def _block(root: str, shard: str, modified: float, start: int) -> bytes:
    """Neighbours share a read, which on S3 is a request."""
    fs, path = locate(root)
    return bytes(fs.cat_file(f"{path}/{shard}", start=start, end=start + _BLOCK))
