"""The folder that `run` writes, and its record, `run.json`."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from itertools import chain
from typing import Any
from zipfile import BadZipFile, ZipFile

import msgspec
import numpy as np

from cdk_dask.annotations import Annotations
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike
from cdk_dask.store import Array, Folder
from cdk_dask.writers import Output, check_apart
from cdk_dask.writers.atomic import naming

REPORT, RECORD, CONCEPTS = "report.html", "run.json", "concepts.txt"
SCORES = "scores.npz"  # the annotations once more, quick to read whatever their format
ANNOTATIONS = {
    "csv": "annotations.csv",
    "parquet": "annotations.parquet",
    "parquet-parts": "annotations",
    "imageclef": "annotations.txt",
    "xmp": "xmp",
}
_BLOCK_ROWS = 2**16


class RunOptions(msgspec.Struct):
    """What `run` was asked for. A path is None if that input was given in memory, or not at all."""

    format: str
    top: int | None
    compare: bool
    note: str | None
    settings: dict[str, Any]
    concepts: str | None
    truth: str | None
    sources: list[str | None]  # the kind of input, and the feature files


class RunRecord(msgspec.Struct):
    """What the folder's annotations and report were made from."""

    annotations: str  # their name in the folder
    made_from: str  # a digest of the whole job, or empty until that has finished
    truth: str | None
    seconds: dict[str, float]
    model: str | None = None  # the version of the model that made the annotations
    options: RunOptions | None = None
    taken_in: list[str] = []  # a digest of each answer in the last `corrections` that this model was given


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

    @property
    def concept_file(self) -> str | None:
        """The list that the run follows. One that lay in the folder has moved with it."""
        path = self.record.options.concepts if self.record and self.record.options else None
        return self.path(CONCEPTS) if path == CONCEPTS else path

    def check(self, format: str, overwrite: bool, inputs: Sequence[Any]) -> None:
        """Refuse to write over an input, or unasked over a file that no `run` wrote."""
        if format not in ANNOTATIONS:
            raise InputError(f"the format must be one of {', '.join(ANNOTATIONS)}, not {format!r}")
        earlier = {self.record.annotations, REPORT, SCORES} if self.record else set()
        for name in earlier | {ANNOTATIONS[format], REPORT, SCORES}:
            check_apart(self.path(name), inputs)
        for name in (ANNOTATIONS[format], REPORT, SCORES):
            output = Output(self.path(name))
            output.check_place() if name in ("xmp", "annotations") else output.check_file(overwrite=True)
            if not (overwrite or name in earlier or output.made_from) and output.exists():
                raise InputError(f"{output.label} exists, from another job; give --overwrite to replace it")

    def is_finished(self, made_from: str) -> bool:
        """Whether the outputs of this very job are here, edited or not."""
        record = self.record
        names = set(self.folder.names())
        return record is not None and record.made_from == made_from and {record.annotations, REPORT} <= names

    def save(self, record: RunRecord) -> None:
        if record != self.record:
            self.folder.write(RECORD, msgspec.json.format(msgspec.json.encode(record)))
        self.record = record

    def write_scores(self, annotations: Any, keys: Array, made_from: Any) -> None:
        """`annotations` are read a slice at a time. Images that move are recognised by `keys`."""
        shape = len(annotations), len(annotations.concepts)
        blocks = [slice(first, first + _BLOCK_ROWS) for first in range(0, shape[0], _BLOCK_ROWS)]
        arrays = {
            "keys": ("<u8", shape[:1], (keys[rows] for rows in blocks)),
            "scores": ("<f4", shape, (annotations[rows].scores for rows in blocks)),
            "assigned": ("|b1", shape, (annotations[rows].assigned for rows in blocks)),
        }
        path = self.path(SCORES)
        with Output(path).open(True, made_from) as file, naming(path), ZipFile(file, "w") as archive:
            with archive.open("names.jsonl", "w", force_zip64=True) as member:
                for names in chain([annotations.concepts], (annotations[rows].ids for rows in blocks)):
                    member.write(json.dumps(list(names)).encode() + b"\n")
            for name, (dtype, size, parts) in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    header = {"descr": dtype, "fortran_order": False, "shape": size}
                    np.lib.format.write_array_header_1_0(member, header)
                    member.writelines(part.astype(dtype).tobytes() for part in parts)

    def read_scores(self) -> tuple[Annotations, np.ndarray]:
        try:
            arrays = np.load(io.BytesIO(self.folder.read(SCORES) or b""))
            concepts, *runs = map(json.loads, arrays["names.jsonl"].splitlines())
            ids = list(chain.from_iterable(runs))
            return Annotations(ids, concepts, arrays["scores"], arrays["assigned"]), arrays["keys"]
        except (ValueError, KeyError, EOFError, BadZipFile):
            raise InputError(
                f"{self.path(SCORES)} is missing or damaged; remove it, and repeat the `run`"
            ) from None

    def remove_other_formats(self, kept: str) -> None:
        for name in set(ANNOTATIONS.values()).intersection(self.folder.names()) - {kept}:
            if "run" in (output := Output(self.path(name))).made_from:
                output.remove_if_unedited()
