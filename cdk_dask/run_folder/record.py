"""`run.json`: what a run was asked for, and what the folder's annotations and report were made from."""

from __future__ import annotations

import os
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cdk_dask.store import Folder


class RunOptions(Struct):
    """What `run` was asked for. A path is None if that input was given in memory, or not at all."""

    format: str
    top: int | None
    compare: bool
    note: str | None
    settings: dict[str, Any]
    concepts: str | None
    truth: str | None
    sources: list[str | None]  # the kind of input, and the feature files
    keep_scores: int | None = None


class RunRecord(Struct):
    annotations: str  # their name in the folder
    made_from: str  # a digest of the whole job, or empty until its outputs are written
    truth: str | None
    seconds: dict[str, float]
    model: str | None = None  # the version of the model that made the annotations
    options: RunOptions | None = None
    taken_in: list[str] = []  # format 2: a digest of each answer in the last `corrections`
    collection: str | None = None  # the identity of the images and tags that were annotated
    folder: str | None = None  # where the run folder was

    def moved_to(self, folder: Folder) -> RunRecord:
        """The record as it reads in `folder`. An input that was moved or copied along is found there."""
        old, new = self.folder, str(folder)
        if old in (None, new) or self.options is None:
            return self

        def found(path: str | None) -> str | None:
            if not (path and os.path.isabs(path) and os.path.isabs(old) and folder.is_local):  # noqa: PTH117
                return path
            beside = os.path.normpath(f"{new}/{os.path.relpath(path, old)}")
            return beside if os.path.exists(beside) else path  # noqa: PTH110

        truth, concepts, *sources = map(found, [self.truth, self.options.concepts, *self.options.sources])
        options = replace(self.options, truth=truth, concepts=concepts, sources=sources)
        return replace(self, truth=truth, options=options)
