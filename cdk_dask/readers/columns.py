"""Which of a table's columns hold the ids and which the tags, going by their names."""

from __future__ import annotations

import re
from collections.abc import Sequence

# In order of preference. The last two are how pandas saves an index that has no name.
_ID = (
    *("id", "ids", "imageid", "imageids", "imgid", "photoid", "iid", "filename", "filenames", "filepath"),
    *("imagepath", "imagename", "imagefile", "sourcefile", "file", "path", "image", "img", "photo", "name"),
    *("indexlevel0", ""),
)
_TAGS = re.compile(r"(user)?(tag|keyword|subject)s?\d*")
_TRUTH = re.compile(r"(true)?(concept|label)s?\d*|(ground)?truth|class(es)?|categor(y|ies)")
_VERDICTS = re.compile(r"(is)?(present|relevant|correct|positive|true|truth|label|value|confidence|keep)")
_CAPTIONS = re.compile(r"(caption|description|title|text|alt|alttext)s?\d*")


def plain(name: object) -> str:
    """A column's name without case, spaces or punctuation: `Image ID` is `imageid`."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def id_column(names: Sequence[str]) -> int | None:
    found = [plain(name) for name in names]
    return next((found.index(name) for name in _ID if name in found), None)


def names_id(name: str) -> bool:
    return bool(plain(name)) and plain(name) in _ID


def tag_columns(names: Sequence[str], truth: bool = False) -> list[int]:
    """Every column of the first kind that the table has: tags, then concepts, then captions."""
    for kind in (_TRUTH, _TAGS, _CAPTIONS) if truth else (_TAGS, _TRUTH, _CAPTIONS):
        if found := [number for number, name in enumerate(names) if kind.fullmatch(plain(name))]:
            return found
    return []


def holds_verdicts(name: str) -> bool:
    return bool(_VERDICTS.fullmatch(plain(name)))


def holds_captions(name: str) -> bool:
    return bool(_CAPTIONS.fullmatch(plain(name)))


def holds_one_tag(name: str) -> bool:
    return plain(name).rstrip("0123456789") in ("tag", "keyword", "concept", "label", "class", "category")
