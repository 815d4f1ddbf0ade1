"""Which shards a path or a pattern names, and the folder that their ids start from."""

import os
import re
from functools import lru_cache

import bracex

from cdk_dask.archive.listing import PhotoFile, file_at, is_left_out
from cdk_dask.archive.shards import SHARD_EXTENSIONS
from cdk_dask.errors import InputError
from cdk_dask.readers.parts import WILDCARD, fixed_folder, matching
from cdk_dask.readers.sources import PathLike, label_of, locate, reaching

PACKED_EXTENSIONS = (".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".tar.zst")
MOST_SHARDS = 1_000_000

_BRACES = re.compile(r"\{.*(,|\.\.).*\}")  # as in a shell: {000..099} and {train,test}


def root_of(source: PathLike) -> str:
    """The folder that ids start from. `source` is a folder, a shard, or a pattern of shards."""
    return split_source(source)[0]


def split_source(source: PathLike) -> tuple[str, str]:
    """`root_of` the `source`, and the rest of it with forward slashes, which is empty for a folder."""
    text = os.fspath(source)
    is_shard = text.lower().endswith(SHARD_EXTENSIONS + PACKED_EXTENSIONS)
    if not (is_shard or WILDCARD.search(text) or _BRACES.search(text)):
        return text, ""
    return _split_remote(text) if "://" in text else _split(text)


def _split(text: str) -> tuple[str, str]:
    fs, path = locate(text)
    with reaching(text):
        if fs.isdir(path):
            return text, ""
        folder = fixed_folder(fs, path if fs.isfile(path) else _BRACES.sub("*", path))
    below = path.removeprefix(folder).lstrip("/")
    # By length, since on Windows `text` has backslashes where `path` has slashes.
    above = text[: len(text) - len(below)]
    return above.rstrip("/" + os.sep) or above or ".", below


_split_remote = lru_cache(_split)  # Every picture asks, and each answer would cost requests.


def named_shards(source: PathLike) -> list[PhotoFile]:
    """The shards that the path or pattern `source` names. Each name that braces spell out must exist."""
    root, pattern = split_source(source)
    fs, top = locate(root)
    names = []
    with reaching(source):
        for part in [pattern] if fs.exists(f"{top}/{pattern}") else _expanded(pattern, source):
            if WILDCARD.search(part) and not fs.exists(f"{top}/{part}"):
                names += sorted(path[len(top) :].lstrip("/") for path in matching(fs, top, part))
            else:
                names.append(part)
    shards = []
    for name in dict.fromkeys(names):
        if name.lower().endswith(SHARD_EXTENSIONS + PACKED_EXTENSIONS) and not is_left_out(name):
            with reaching(f"{root}/{name}"):
                shards.append(file_at(root, name))
    if not shards:
        raise InputError(
            f"{label_of(source)}: no such folder of images, and no .tar or .parquet shard fits it"
        )
    return shards


def _expanded(pattern: str, source: PathLike) -> list[str]:
    if re.search(r"\.(tar|parquet)::", pattern):
        raise InputError(f"{label_of(source)}: give each pattern between the :: as an --images of its own")
    try:
        return bracex.expand(pattern, keep_escapes=True, limit=MOST_SHARDS)
    except bracex.ExpansionLimitException:
        raise InputError(f"{label_of(source)}: the limit is {MOST_SHARDS:,} shards") from None
