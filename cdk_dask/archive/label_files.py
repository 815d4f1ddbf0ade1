"""What a data set or an export says about a picture in the files beside it, such as `.txt` and `.json`."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from cdk_dask.archive.embedded import decoded
from cdk_dask.archive.listing import LABEL_EXTENSIONS
from cdk_dask.archive.metadata_tables import is_metadata, metadata_labels
from cdk_dask.archive.photos import CLASS_NAMES, PhotoFile, read_small, root_of
from cdk_dask.errors import InputError
from cdk_dask.readers.bookkeeping import is_filler
from cdk_dask.readers.catalogues import keyword_columns, record_keywords
from cdk_dask.readers.columns import as_text, holds_captions, holds_one_tag, label_field, plain, tag_columns
from cdk_dask.readers.sources import PathLike, label_of, locate

MAX_LABEL_BYTES = 2**20

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_BOXES = re.compile(r"(\d+( +-?[\d.]+(e-\d+)?){4,} *(\r?\n|$))+")  # YOLO's lines: a class, then its outline
_BITS = re.compile(r"\[?-?[01]([\s,;]+-?[01])+\]?")
_PEOPLE = ("personinimage", "people", "persons", "regionname", "regionpersondisplayname")
_PLACES = (
    "city",
    "state",
    "provincestate",
    "country",
    "countryprimarylocationname",
    "location",
    "sublocation",
)

Record = dict[str, Any]
log = logging.getLogger("cdk_dask")


class Labels:
    """What the files beside the `photo` below `folder` hold. A broken or oversized file gives nothing."""

    def __init__(self, folder: PathLike, photo: PhotoFile) -> None:
        self.tags: list[str] = []
        self.paths: list[tuple[str, ...]] = []
        self.captions: list[str] = []
        self.people: list[str] = []
        self.places: list[str] = []
        self._codes: list[str] = []
        for file in photo.companions:
            if is_metadata(file):
                tags, captions = metadata_labels(root_of(folder), file, photo)
                self.tags += tags
                self.captions += captions
            elif file.is_a(LABEL_EXTENSIONS):
                content = read_small(folder, file, MAX_LABEL_BYTES)
                if content and len(content) <= MAX_LABEL_BYTES:
                    for record in _records(file, decoded(content).removeprefix("\ufeff").strip()):
                        self._add(record)
        self.tags += _class_names(folder, photo, self._codes, needed=not (self.tags or self.captions))

    def _add(self, record: Record) -> None:
        names = list(record)
        # An export repeats what the camera wrote. In a data set, `Canon 5D` may be a product's true title.
        is_export = not {"SourceFile", "photoTakenTime", "creationTime"}.isdisjoint(names)
        for name in filter(holds_captions, names):
            is_suspect = is_export or name in ("title", "description")
            self.captions += [text for text in _texts(record[name]) if not (is_suspect and is_filler(text))]
        self.people += [text for name in names if plain(name) in _PEOPLE for text in _texts(record[name])]
        self.places += [text for name in names if plain(name) in _PLACES for text in _texts(record[name])]
        if exported := [names[at] for at in keyword_columns(names)]:
            flat, paths = record_keywords((name, _texts(record[name])) for name in exported) or ([], [])
            self.tags += flat
            self.paths += paths
            return
        for name in (names[at] for at in tag_columns(names) if not holds_captions(names[at])):
            listed = isinstance(record[name], str) and not holds_one_tag(name)
            for word in _texts(re.split("[,;\n]", record[name]) if listed else record[name]):
                is_code = _NUMBER.fullmatch(word) and not plain(name).startswith(("tag", "keyword"))
                (self._codes if is_code else self.tags).append(word)


def _records(file: PhotoFile, text: str) -> Iterator[Record]:
    if file.is_a(".json"):
        try:
            yield from _json_records(json.loads(text))
        except (ValueError, RecursionError):
            log.warning("%s is not valid JSON, so no labels are read from it", file.id)
    elif _BITS.fullmatch(text):
        raise InputError(
            f"{file.id} holds a row of 0 and 1, and no names for them. Give --tags: a table with a column "
            "of ids and a column for each concept."
        )
    elif _BOXES.fullmatch(text):
        yield {"class": [line.split()[0] for line in text.splitlines()]}
    else:
        field = file.id.rpartition("/")[2].partition(".")[2]
        yield {label_field(field) or "caption": text}


def _json_records(value: Any) -> Iterator[Record]:
    """exiftool and osxphotos write a list of one record, with or without a group before each name."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(record := value[0] if isinstance(value, list) and len(value) == 1 else value, dict):
        merged: Record = {}
        for name, field in record.items():
            if label_field(name) == "json":  # A converted shard has a column for each file of a sample.
                yield from _json_records(field)
            else:
                name = label_field(bare := name.rpartition(":")[2]) or bare
                merged[name] = _texts(merged[name]) + _texts(field) if name in merged else field
        yield merged


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    values = [one.get("name") if isinstance(one, dict) else one for one in values]  # as Takeout lists people
    texts = (as_text(one).strip() for one in values if isinstance(one, str | int | float))
    return [text.encode(errors="replace").decode() for text in texts if text]


def _class_names(folder: PathLike, photo: PhotoFile, codes: list[str], needed: bool) -> list[str]:
    """A class number is no tag. -1 means that there is no class."""
    if not (codes := [code for code in codes if code != "-1"]):
        return []
    names = _numbered_names(root_of(folder))
    if needed and (unknown := [code for code in codes if code not in names]):
        raise InputError(
            f"{photo.id} has the class number {unknown[0]}, and no name for it. Put the names in "
            f"{label_of(root_of(folder))}/{CLASS_NAMES[0]}, one a line from class 0, or give --tags."
        )
    return [names[code] for code in codes if code in names]


def _numbered_names(root: str) -> dict[str, str]:
    fs, path = locate(root)
    for name in CLASS_NAMES:
        with suppress(FileNotFoundError):
            return _read_names(root, name, fs.checksum(f"{path}/{name}"))
    return {}


@lru_cache(maxsize=1)
def _read_names(root: str, name: str, version: int) -> dict[str, str]:
    lines = (read_small(root, name, 16 * MAX_LABEL_BYTES) or b"").decode("utf-8-sig", "replace").splitlines()
    return {str(number): line.strip() for number, line in enumerate(lines) if line.strip()}
