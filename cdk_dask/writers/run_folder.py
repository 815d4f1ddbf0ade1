"""The folder that `run` writes. Its record says which job its outputs belong to."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cdk_dask.errors import InputError
from cdk_dask.store import Folder
from cdk_dask.writers import check_apart, check_output

REPORT, RECORD = "report.html", "run.json"
ANNOTATIONS = {
    "csv": "annotations.csv",
    "parquet": "annotations.parquet",
    "imageclef": "annotations.txt",
    "xmp": "xmp",
}


def read_record(folder: Folder) -> dict[str, Any]:
    """Empty unless `run` wrote one here."""
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        record = json.loads(folder.read(RECORD) or b"")
        if record["annotations"] in ANNOTATIONS.values() and {"made_from", "truth"} <= record.keys():
            return {**record, "seconds": {stage: float(value) for stage, value in record["seconds"].items()}}
    return {}


class RunFolder:
    """Refuses at once to write over an input, or unasked over a file that no `run` wrote."""

    def __init__(self, folder: Folder, format: str, overwrite: bool, inputs: Sequence[Any]) -> None:
        if format not in ANNOTATIONS:
            raise InputError(f"the format must be one of {', '.join(ANNOTATIONS)}, not {format!r}")
        self.folder, self.annotations, self._overwrite = folder, ANNOTATIONS[format], overwrite
        self._record = read_record(folder)
        if not self._record and folder.read(RECORD) is not None:
            raise InputError(f"{folder / RECORD} was not written by `run`; choose another folder")
        self._wanted = {self.annotations, REPORT}
        self._earlier = {self._record["annotations"], REPORT} if self._record else set()
        for name in self._wanted | self._earlier:
            check_apart(self.path(name), inputs)
        check_output(self.path(self.annotations), format, overwrite=True)
        self._refuse(self._wanted - self._earlier)

    def path(self, name: str) -> str:
        return str(self.folder / name)

    def has(self, name: str) -> bool:
        return name in self.folder.names()

    def begin(self, made_from: str, **facts: Any) -> None:
        """From here on, an output that is there belongs to this job."""
        if self._record.get("made_from") != made_from:
            self._refuse(self._wanted | self._earlier)
            for stale in self._wanted | self._earlier:
                (self.folder / stale).remove()
            self.note(made_from=made_from, annotations=self.annotations, **facts)

    def note(self, **facts: Any) -> None:
        self._record |= facts
        self.folder.write_json(RECORD, self._record)

    def _refuse(self, names: set[str]) -> None:
        if not self._overwrite and (found := sorted(names & set(self.folder.names()))):
            raise InputError(
                f"{self.path(found[0])} exists, from another job; give --overwrite to replace it"
            )
