"""The folder that `run` writes, and its record, `run.json`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec

from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike
from cdk_dask.store import Folder
from cdk_dask.writers import Output, check_apart

REPORT, RECORD = "report.html", "run.json"
ANNOTATIONS = {
    "csv": "annotations.csv",
    "parquet": "annotations.parquet",
    "imageclef": "annotations.txt",
    "xmp": "xmp",
}


class RunRecord(msgspec.Struct):
    """What the folder's annotations and report were made from."""

    annotations: str  # their name in the folder
    made_from: str  # a digest of the whole job, or empty until that has finished
    truth: str | None
    seconds: dict[str, float]
    model: str | None = None  # the version of the model that made the annotations
    note: str | None = None


class RunFolder:
    """`record` is None until `run` has begun to write its outputs here."""

    def __init__(self, path: PathLike) -> None:
        self.folder = Folder.at(path)
        text = self.folder.read(RECORD)
        try:
            self.record = None if text is None else msgspec.json.decode(text, type=RunRecord)
            if self.record and self.record.annotations not in ANNOTATIONS.values():
                raise ValueError
        except (ValueError, RecursionError):
            raise InputError(f"{self.path(RECORD)} was not written by `run`; choose another folder") from None

    def path(self, name: str) -> str:
        return str(self.folder / name)

    def check(self, format: str, overwrite: bool, inputs: Sequence[Any]) -> None:
        """Refuse to write over an input, or unasked over a file that no `run` wrote."""
        if format not in ANNOTATIONS:
            raise InputError(f"the format must be one of {', '.join(ANNOTATIONS)}, not {format!r}")
        earlier = {self.record.annotations, REPORT} if self.record else set()
        for name in earlier | {ANNOTATIONS[format], REPORT}:
            check_apart(self.path(name), inputs)
        for name in (ANNOTATIONS[format], REPORT):
            output = Output(self.path(name))
            output.check_place() if name == "xmp" else output.check_file(overwrite=True)
            if not (overwrite or name in earlier or output.made_from) and output.exists():
                raise InputError(f"{output.label} exists, from another job; give --overwrite to replace it")

    def is_finished(self, made_from: str) -> bool:
        """Whether the outputs of this very job are here, edited or not."""
        record = self.record
        names = set(self.folder.names())
        return record is not None and record.made_from == made_from and {record.annotations, REPORT} <= names

    def save(self, record: RunRecord) -> None:
        self.folder.write(RECORD, msgspec.json.format(msgspec.json.encode(record)))
        self.record = record

    def remove_other_formats(self, kept: str) -> None:
        for name in set(ANNOTATIONS.values()).intersection(self.folder.names()) - {kept}:
            if "run" in (output := Output(self.path(name))).made_from:
                output.remove_if_unedited()
