"""Tables in JSON: lines or an array of records, one object from ids to tags, COCO's or FiftyOne's."""

import json
import re
from collections import Counter
from typing import Any

from cdk_dask.errors import InputError
from cdk_dask.readers.columns import names_id
from cdk_dask.readers.sources import LONGEST_LINE, File

LONGEST_JSON_LINE = 512 << 20  # A .json file is often one line.
_COCO_KEYS = ("annotations", "categories", "licenses", "info")
_NOT_SPACE = re.compile(r"\S")


def json_columns(file: File) -> dict[str, list[Any]]:
    """Each column's values. Numbers stay text, as written."""
    records = _values(file)
    if len(records) == 1 and isinstance(whole := records[0], list):
        records = whole
    elif len(records) == 1 and isinstance(whole, dict):
        if isinstance(notes := whole.get("annotations"), list) and notes and isinstance(notes[0], dict):
            return _coco_columns(file, whole)
        if whole.keys() <= {"classes", "labels"} and isinstance(whole.get("labels"), dict):
            return _fiftyone_columns(whole)
        if isinstance(whole.get("images"), list) and not whole.keys().isdisjoint(_COCO_KEYS):
            raise InputError(f"{file.label} is COCO JSON with no annotations, so it labels no image.")
        if not any(map(names_id, whole)):
            return {"id": list(whole), "tags": list(whole.values())}
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(
                f'{file.label}, row {number}: expected an object such as {{"id": "a", "tags": []}}.'
            )
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def _values(file: File) -> list[Any]:
    with file.text() as stream:
        limit = LONGEST_JSON_LINE if file.name.lower().endswith(".json") else LONGEST_LINE
        text = "".join(file.read_lines(stream, limit))
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_record)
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
    return values


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is repeated")
    if "category_id" in record:  # COCO's outlines would take most of the memory.
        record.pop("segmentation", None)
    return record


def _fiftyone_columns(data: dict[str, Any]) -> dict[str, list[Any]]:
    """A label is a name, a number in `classes`, or a record of one; an image has one, several or none."""
    classes = {str(number): name for number, name in enumerate(data.get("classes") or ())}

    def name(label: Any) -> Any:
        label = label.get("label") if isinstance(label, dict) else label
        return classes.get(label, label) if isinstance(label, str) else label

    rows = (labels if isinstance(labels, list) else [labels] for labels in data["labels"].values())
    return {"id": list(data["labels"]), "labels": [list(map(name, row)) for row in rows]}


def _coco_columns(file: File, data: dict[str, Any]) -> dict[str, list[Any]]:
    """A row an image, so that one with no annotation is known to show nothing."""
    try:
        files = {image["id"]: image.get("file_name") for image in data.get("images", ())}
        files = files or dict.fromkeys(note["image_id"] for note in data["annotations"])
        names = {category["id"]: category["name"] for category in data.get("categories", ())}
        found: dict[str, dict[str, list[str]]] = {}
        for note in data["annotations"]:
            objects = [
                part["category_id"] for part in note.get("segments_info", [note]) if "category_id" in part
            ]
            captions = [note["caption"]] if "caption" in note else []
            for column, values in (
                ("category", [names[number] for number in objects]),
                ("caption", captions),
            ):
                if values:
                    if column not in found:
                        found[column] = {image: [] for image in files}
                    found[column][note["image_id"]] += values
    except (KeyError, TypeError, AttributeError) as error:
        cause = (
            f"{error} is missing: a key, a listed image or a category"
            if isinstance(error, KeyError)
            else error
        )
        raise InputError(f"{file.label} is not whole COCO JSON ({cause}).") from None
    ids = {"image_id": list(files)} | ({"file_name": list(files.values())} if all(files.values()) else {})
    return ids | {column: list(lists.values()) for column, lists in found.items()}
