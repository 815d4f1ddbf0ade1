"""Which of a table's columns hold ids, tags and features, going by their names."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cdk_dask.errors import InputError

# In order of preference.
_ID = (
    *("id", "ids", "imageid", "imageids", "imgid", "photoid", "iid", "filename", "filenames", "filepath"),
    *("imagepath", "imagename", "imagefile", "sourcefile", "file", "path", "image", "img", "photo", "name"),
    *("originalfilename", "sampleid"),
)
_KEY = "key"  # img2dataset's ids. It is also a plain word, so it comes last.
_INDEX = re.compile(r"|index|unnamed\d+|indexlevel\d+")  # how pandas, R or a spreadsheet heads the row names
_TAGS = re.compile(r"(user|xp)?(tag|keyword|subject)s?\d*|hierarchicalsubject|tagslist")
_CLASS_NAMES = re.compile(r"(label|class|category)names?")
_TRUTH = re.compile(r"(true)?(concept|label)s?\d*|(ground)?truth|class(es)?|cls|categor(y|ies)")
_CAPTIONS = re.compile(
    r"(caption|description|title|text|txt|alt|alttext)s?\d*|imagedescription|captionabstract|objectname|headline|xptitle"
)
_ONE_TAG = re.compile(r"(tag|keyword|concept|label|class|cls|category)(name|\d*)")
_NO_FEATURE = re.compile(r"(label|class|target|category)(s|es|id)?|split|fold|tags?|keywords?|caption")


@lru_cache(maxsize=4096, typed=True)  # The same few names come with every sample of a shard.
def plain(name: object) -> str:
    """A column's name without case, spaces or punctuation: `Image ID` is `imageid`."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def as_text(value: Any) -> str:
    """A Python value as its owner would write it: 7.0 is `7`, and a missing value is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value)) if value.is_integer() else str(value)
    return "" if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)


def names_id(name: object) -> bool:
    return plain(name) in _ID


def names_label(name: object) -> bool:
    return bool(_NO_FEATURE.fullmatch(plain(name)))


def names_index(name: object) -> bool:
    return bool(_INDEX.fullmatch(plain(name)))


def holds_captions(name: str) -> bool:
    return bool(_CAPTIONS.fullmatch(plain(name)))


def holds_one_tag(name: str) -> bool:
    return bool(_ONE_TAG.fullmatch(plain(name)))


@lru_cache(maxsize=4096)
def label_field(name: str) -> str:
    """What a sample's file or column of this `name` holds: a name for labels, `json`, or nothing.

    >>> [label_field(name) for name in ("txt", "tags.txt", "blip.caption", "info.json", "url.txt", "width")]
    ['txt', 'tags', 'caption', 'json', '', '']
    """
    *inner, last = name.split(".")
    if last.lower() == "json":
        return "json"
    part = inner[-1] if inner and last.lower() in ("txt", "text") else last
    return part if tag_columns([part]) else ""


def id_columns(names: Sequence[object]) -> list[int]:
    """The columns that are named like ids, the likeliest first; or else pandas' unnamed index."""
    found = [plain(name) for name in names]
    named = [found.index(name) for name in (*_ID, _KEY) if name in found]
    return named or [found.index(name) for name in ("indexlevel0", "") if name in found][:1]


def tag_columns(names: Sequence[str], truth: bool = False) -> list[int]:
    """Every column of the first kind that the table has: tags, then concepts, then captions."""
    for kind in (
        (_CLASS_NAMES, _TRUTH, _TAGS, _CAPTIONS) if truth else (_TAGS, _CLASS_NAMES, _TRUTH, _CAPTIONS)
    ):
        if found := [number for number, name in enumerate(names) if kind.fullmatch(plain(name))]:
            return found
    return []


def feature_id_column(names: Sequence[object], is_text: Sequence[bool]) -> int | None:
    """Of a table of features: a column named like ids; else an index, a key or a first column of text."""
    if any(map(names_id, names)):
        return id_columns(names)[0]
    indexes = [column for column, name in enumerate(names) if names_index(name)]
    keys = [column for column, name in enumerate(names) if plain(name) == _KEY]
    first = [0] if names and not names_label(names[0]) else []
    return next((column for column in indexes + keys + first if is_text[column]), next(iter(indexes), None))


def feature_columns(names: Sequence[object], id_column: int | None) -> list[int]:
    others = (names_id(name) or names_label(name) or names_index(name) for name in names)
    return [column for column, is_other in enumerate(others) if column != id_column and not is_other]


def column_ids(label: str, name: object, values: Iterable[Any], first: int = 0) -> list[str] | None:
    """The column `name` of the table `label` as ids, or None for an index that only counts from 0.

    `values` are its cells from row `first` on.
    """
    ids = [as_text(value).strip() for value in values]
    if names_index(name) and ids == [str(row) for row in range(len(ids))]:
        return None
    if "" in ids:
        raise InputError(f"{label}: row {first + ids.index('') + 1:,} has no id.")
    return ids
