"""A job file, read into the arguments of the verbs that it calls."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import DuplicateKeyError

from cdk_dask.errors import InputError
from cdk_dask.jobs.schema import faults

_LONGEST, _DEEPEST = 100_000, 10
_PLACES = {"features", "ids", "tags", "captions", "images", "imageclef"}
_PLACES |= {"corrections", "directory", "truth", "scheduler_file"}


@dataclass(frozen=True)
class JobFile:
    """The file's sections, as plain JSON data. Every path is absolute."""

    inputs: dict[str, Any]
    concepts: str
    recipe: dict[str, Any]
    outputs: dict[str, Any]
    annotate: dict[str, dict[str, Any]]
    cluster: dict[str, Any]


def read_job(path: Path) -> JobFile:
    """Relative paths start at the file's own folder, so a job means the same wherever it is submitted."""
    document = _parse(path)
    if found := faults(document):
        raise InputError(f"{path} is not a valid job:" + "".join(f"\n  {fault}" for fault in found))
    folder = path.absolute().parent
    inputs, recipe, outputs, cluster = (
        _anchored(document.get(name, {}), folder) for name in ("inputs", "recipe", "outputs", "cluster")
    )
    sets = {name: _anchored(each, folder) for name, each in document.get("annotate", {}).items()}
    return JobFile(inputs, _place(document["concepts"], folder), recipe, outputs, sets, cluster)


def _parse(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            text = file.read(_LONGEST + 1)
        _check_size(path, text)
        return YAML(typ="safe", pure=True).load(text)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError:
        raise
    except Exception as error:  # a value with a wrong YAML tag raises whatever its constructor does
        # The parser's own message quotes the file, which may hold a secret.
        repeated = isinstance(error, DuplicateKeyError)
        cause = "this key is given twice" if repeated else "not valid YAML; check indents, quotes and UTF-8"
        raise InputError(f"{_at(path, getattr(error, 'problem_mark', None))}: {cause}") from None


def _check_size(path: Path, text: bytes) -> None:
    """Measure the document as if its aliases were written out, without building it."""
    limits = f"a job file may be at most {_LONGEST:,} bytes long and {_DEEPEST} levels deep"
    if len(text) > _LONGEST:
        raise InputError(f"{path}: {limits}")
    total = 0
    anchors: dict[str | None, tuple[int, int]] = {}  # the size and depth of what each stands for
    opened: list[list[Any]] = [[None, 0, 0]]  # each collection's anchor, `total` at its start, and depth
    for event in YAML(typ="safe", pure=True).parse(text):
        depth = 0
        if isinstance(event, events.AliasEvent):
            size, depth = anchors.get(event.anchor, (0, 0))
            total += size
        elif isinstance(event, events.ScalarEvent):
            anchors[event.anchor] = 1 + len(event.value), 0
            total += 1 + len(event.value)
        elif isinstance(event, events.CollectionStartEvent):
            anchors[event.anchor] = _LONGEST, 0  # an alias inside its own anchor would be endless
            opened.append([event.anchor, total, 0])
            total += 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start, depth = opened.pop()
            anchors[anchor] = total - start, (depth := depth + 1)
        opened[-1][2] = max(opened[-1][2], depth)
        if total > _LONGEST or len(opened) - 1 + depth > _DEEPEST:
            raise InputError(f"{_at(path, event.start_mark)}: {limits}, with its aliases written out")


def _at(path: Path, mark: Any) -> str:
    return f"{path}, line {mark.line + 1}, column {mark.column + 1}" if mark else str(path)


def _anchored(section: dict[str, Any], folder: Path) -> dict[str, Any]:
    return {key: _place(value, folder) if key in _PLACES else value for key, value in section.items()}


def _place(value: Any, folder: Path) -> Any:
    """A path or URL, or a list or mapping of them, made absolute."""
    if isinstance(value, dict):
        return {str(name): _place(each, folder) for name, each in value.items()}
    if isinstance(value, list):
        return [_place(each, folder) for each in value]
    return value if "://" in value else str(folder / os.path.expanduser(value))  # noqa: PTH111 (never raises)
