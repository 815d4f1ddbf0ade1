"""A job file, read into the arguments of the verbs that it calls."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import YAMLError

from cdk_dask.errors import InputError
from cdk_dask.jobs.schema import faults

_PLACES = {"ids", "tags", "images", "imageclef", "corrections", "directory", "truth", "scheduler_file"}


@dataclass(frozen=True)
class Job:
    """The file's sections, as plain JSON data. Every path is absolute."""

    inputs: dict[str, Any]
    concepts: str
    recipe: dict[str, Any]
    outputs: dict[str, Any]
    annotate: dict[str, dict[str, Any]]
    cluster: dict[str, Any]


def read_job(path: Path) -> Job:
    """Relative paths start at the file's own folder, so a job means the same wherever it is submitted."""
    document = _parse(path)
    if found := faults(document):
        raise InputError(f"{path} is not a valid job:" + "".join(f"\n  {fault}" for fault in found))
    folder = path.absolute().parent
    inputs, recipe, outputs, cluster = (
        _anchored(document.get(name, {}), folder) for name in ("inputs", "recipe", "outputs", "cluster")
    )
    sets = {name: _anchored(each, folder) for name, each in document.get("annotate", {}).items()}
    return Job(inputs, _place(document["concepts"], folder), recipe, outputs, sets, cluster)


def _parse(path: Path) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (YAMLError, ValueError) as error:
        # The parser's own message quotes the file, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}, column {mark.column + 1}" if mark else path
        repeated = isinstance(error, DuplicateKeyError)
        cause = "this key is given twice" if repeated else "not valid YAML; check indents, quotes and UTF-8"
        raise InputError(f"{place}: {cause}") from None


def _anchored(section: dict[str, Any], folder: Path) -> dict[str, Any]:
    anchored = {key: _place(value, folder) if key in _PLACES else value for key, value in section.items()}
    match section.get("features"):
        case dict(named):
            anchored["features"] = {str(name): _place(file, folder) for name, file in named.items()}
        case list(files):
            anchored["features"] = [_place(file, folder) for file in files]
    return anchored


def _place(text: str, folder: Path) -> str:
    return text if "://" in text else str(folder / os.path.expanduser(text))  # noqa: PTH111 (never raises)
