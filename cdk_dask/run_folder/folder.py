"""The folder that `run` writes, as one object.

Replacing `scores.npz` is its one commit. That file holds the manifests of the collection and the model that
were scored, and their data stays until the next commit, however far a later run gets. The annotations and
the report are then written from the scores, and count as current only once `run.json` says so.
"""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import msgspec
import numpy as np

from cdk_dask.annotations import Annotations
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.stored import Snapshot
from cdk_dask.errors import InputError, StoreError
from cdk_dask.model.model import Model
from cdk_dask.readers.sources import PathLike, reaching
from cdk_dask.run_folder.record import RunRecord
from cdk_dask.scores import Scores, write_scores
from cdk_dask.store import Folder, read_manifest, writing
from cdk_dask.store.claim import Claim
from cdk_dask.store.disk import is_partial
from cdk_dask.store.writing import RETAINED
from cdk_dask.writers import Output, check_apart
from cdk_dask.writers.atomic import LEDGER, naming

REPORT, RECORD, CONCEPTS, SCORES = "report.html", "run.json", "concepts.txt", "scores.npz"
ANNOTATIONS = {
    "csv": "annotations.csv",
    "parquet": "annotations.parquet",
    "parquet-parts": "annotations",
    "imageclef": "annotations.txt",
    "xmp": "xmp",
}
_STORES = (Collection.kind, Model.kind)  # each lies in the folder under its kind's name
_OWN = {REPORT, RECORD, CONCEPTS, SCORES, LEDGER, *ANNOTATIONS.values()}


@dataclass(frozen=True)
class Run:
    """The run on show: scores, and the model and the collection as they were when those were made."""

    scores: Scores
    model: Model
    collection: Collection
    truth: str | None
    note: str | None
    concept_file: str | None


class RunFolder:
    """`record` is None until `run` has begun to write its outputs here."""

    def __init__(self, path: PathLike) -> None:
        self.folder, self.record = Folder.at(path), None
        if (text := self.folder.read(RECORD)) is not None:
            with suppress(ValueError, RecursionError):
                self.record = msgspec.json.decode(text, type=RunRecord).moved_to(self.folder)
            if self.record is None or self.record.annotations not in ANNOTATIONS.values():
                raise InputError(f"{self.path(RECORD)} was not written by `run`; choose another folder")
        self.options = self.record.options if self.record else None

    def path(self, name: str) -> str:
        return str(self.folder / name)

    @property
    def concept_file(self) -> str | None:
        """The list that the run follows."""
        path = self.options.concepts if self.options else None
        return self.path(CONCEPTS) if path == CONCEPTS else path

    @property
    def stamp(self) -> Any:
        """Changes with each commit, and again when the outputs are written."""
        fs, path = self.folder.located()
        return [fs.ukey(f"{path}/{name}") for name in (SCORES, RECORD) if fs.exists(f"{path}/{name}")]

    @property
    def is_current(self) -> bool:
        """Whether the last run finished, and neither the collection nor the model has changed since."""
        return bool(
            (record := self.record)
            and record.made_from
            and record.model in (None, Model(self.path("model")).version)
            and record.collection in (None, Collection(self.path("collection")).manifest.identity)
        )

    def check_current(self) -> None:
        if not self.is_current:
            raise self._outdated()

    def open(self) -> Run:
        if self.record is None:
            raise InputError(f"{self.folder} has no {RECORD} from `cdk-dask run`; name the folder of a run")
        if (scores := self.scores()) is None:
            raise InputError(f"{self.path(SCORES)} is missing; repeat the `run`")
        collection, model = (self._as_scored(scores, kind) for kind in _STORES)
        facts = self.record.truth, self.options.note if self.options else None, self.concept_file
        return Run(scores, Model(model, remember=False), Collection(collection), *facts)

    def scores(self) -> Scores | None:
        """Those of the last commit. Their `facts` have the `origin` and the stores' manifests."""
        fs, path = (self.folder / SCORES).located()
        if self.record is None or SCORES not in self.folder.names():
            return None
        with reaching(self.path(SCORES)):
            # Windows would not let a run replace a file that the app holds open.
            file = io.BytesIO(fs.cat_file(path)) if os.name == "nt" else fs.open(path, "rb")
            with suppress(KeyError, ValueError, BadZipFile):
                if "names.jsonl" in ZipFile(file).namelist():
                    return self._of_format_2(file, self.record)
            return Scores(file, self.path(SCORES))

    def keys_of(self, names: set[str]) -> dict[str, int]:
        """The keys of the pictures that have these names in the run on show."""
        if (scores := self.scores()) is None:
            return {}
        blocks = (zip(scores.ids_at(b), scores.keys_at(b).tolist(), strict=True) for b in scores.row_blocks())
        return {name: key for block in blocks for name, key in block if name in names}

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

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Keep other runs out, and the run on show whole. At the end, what it alone needed is removed."""
        with Claim(Folder(self.path(".cdk-dask-running"))):
            for name in filter(is_partial, self.folder.names()):
                if name[1:].rsplit(".", 2)[0] in _OWN:  # a draft that a killed run left
                    (self.folder / name).remove()
            facts = self._facts()
            if facts.pop("format", None) and (old := self.scores()):
                self._write_scores(old.parts(), old.keys, facts)
            held = [(kind, name) for kind in _STORES if kind in facts for name in facts[kind]["folders"]]
            before = RETAINED.set({self.path(f"{kind}/{name}") for kind, name in held})
            try:
                yield
            finally:
                RETAINED.reset(before)
            for kind in _STORES:
                with writing(self.folder / kind, kind) as writer:
                    writer.discard()

    def commit(self, origin: dict[str, Any], annotate: Iterable[Annotations]) -> Scores:
        """Put the stores as they are now on show. `annotate` is read unless the scores have this `origin`."""
        shown, facts = self._facts(), {"origin": origin, **self._manifests()}
        if shown != facts:
            blocks = old.parts() if shown.get("origin") == origin and (old := self.scores()) else annotate
            self._write_scores(blocks, Collection(self.path("collection")).rows.keys, facts)
        return self.open().scores

    def save(self, record: RunRecord) -> None:
        record = msgspec.structs.replace(record, folder=str(self.folder))
        if record != self.record:
            self.folder.write(RECORD, msgspec.json.format(msgspec.json.encode(record)), synced=True)
        self.record, self.options = record, record.options

    def remove_other_formats(self, kept: str) -> None:
        for name in set(ANNOTATIONS.values()).intersection(self.folder.names()) - {kept}:
            if "run" in (output := Output(self.path(name))).made_from:
                output.remove_if_unedited()

    def _write_scores(self, blocks: Iterable[Annotations], keys: Any, facts: dict[str, Any]) -> None:
        with Output(self.path(SCORES)).open(True, facts["origin"]) as file, naming(self.path(SCORES)):
            write_scores(file, blocks, keys, facts)

    def _facts(self) -> dict[str, Any]:
        with suppress(InputError):  # damaged scores are made again
            return scores.facts if (scores := self.scores()) else {}
        return {}

    def _manifests(self) -> dict[str, Any]:
        return {kind: read_manifest(self.folder / kind, kind) for kind in _STORES}

    def _as_scored(self, scores: Scores, kind: str) -> Snapshot:
        manifest = scores.facts.get(kind)
        if not (manifest and all((self.folder / kind / name).names() for name in manifest["folders"])):
            raise self._outdated()
        return Snapshot(self.path(kind), manifest)

    def _outdated(self) -> InputError:
        return InputError(
            f"{self.folder} is not up to date: its last run did not finish, or its model or collection has "
            "been trained or changed since. Repeat the `run` that wrote it"
        )

    def _of_format_2(self, file: IO[bytes], record: RunRecord) -> Scores:
        """Those were whole arrays, which belong to the stores as long as the model and the keys agree."""
        with file:
            file.seek(0)
            arrays = dict(np.load(file))
        concepts, *runs = map(json.loads, arrays["names.jsonl"].splitlines())
        facts = {"origin": Output(self.path(SCORES)).made_from, "format": 2}
        with suppress(StoreError):
            model, collection = Model(self.path("model")), Collection(self.path("collection"))
            if record.model == model.version and np.array_equal(arrays["keys"], collection.keys):
                facts |= self._manifests()
        whole = Annotations(list(chain(*runs)), concepts, arrays["scores"], arrays["assigned"])
        return Scores.gathered([whole], arrays["keys"], facts)
