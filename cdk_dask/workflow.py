"""`run`: the whole job in one folder. The same call resumes it, and does nothing once it is finished."""

from __future__ import annotations

import json
import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

from cdk_dask.cluster import connect
from cdk_dask.errors import InputError
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.sources import is_path
from cdk_dask.readers.tables import read_tags
from cdk_dask.reporting import report
from cdk_dask.stages.annotate import annotate
from cdk_dask.stages.collection import Collection
from cdk_dask.stages.evaluate import Measures, evaluate
from cdk_dask.stages.ingest import ingest
from cdk_dask.stages.model import Model
from cdk_dask.stages.scoring.decision import Decision
from cdk_dask.stages.train import train
from cdk_dask.stages.training.settings import Settings
from cdk_dask.store import Folder, fingerprint
from cdk_dask.writers import check_apart, check_output

log = logging.getLogger("cdk_dask")
Location = str | os.PathLike[str]
_FILES = {
    "csv": "annotations.csv",
    "parquet": "annotations.parquet",
    "imageclef": "annotations.txt",
    "xmp": "xmp",
}
_REPORT, _RECORD = "report.html", "run.json"


@dataclass(frozen=True, repr=False)
class Outcome:
    """What `run` wrote. There are `measures` if it was given the truth."""

    collection: Collection
    model: Model
    annotations: str
    report: str
    measures: Measures | None

    def __repr__(self) -> str:
        places = f"Annotations: {self.annotations}\nModel: {self.model.store}\nReport: {self.report}"
        return places if self.measures is None else f"{self.measures}\n{places}"


def run(
    features: Any = None,
    *,
    concepts: Any,
    out: Location,
    ids: Any = None,
    tags: Any = None,
    images: Location | None = None,
    embed: str | None = None,
    views: str | Sequence[str] | None = None,
    imageclef: Location | None = None,
    split: str | None = None,
    corrections: Any = None,
    top: int | None = None,
    format: str | None = None,
    truth: Any = None,
    compare: bool = False,
    note: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Outcome:
    """Ingest, train, annotate the same images with held-out scores, and write a report, all under `out`.

    `truth` is only measured against. `compare` adds the paper's six runs to the report, and `note` a line.
    `options` are `train`'s settings and `connect`'s arguments. With `overwrite`, what changed is redone.
    """
    settings = {f.name: value for f in fields(Settings) if (value := options.pop(f.name, None)) is not None}
    # Everything that can be refused is, before hours go into the pictures.
    Settings(**settings), Decision(top), read_concepts(concepts)
    known = None if truth is None else read_tags(truth, truth=True)
    if (format or "csv") not in _FILES:
        raise InputError(f"the format must be one of {', '.join(_FILES)}, not {format!r}")
    folder, name = Folder.at(out), _FILES[format or "csv"]
    sources = [
        tags,
        ids,
        truth,
        concepts,
        corrections,
        *(features if isinstance(features, list) else [features]),
    ]
    for output in _FILES.values():
        check_apart(str(folder / output), sources)
    check_output(str(folder / name), format, overwrite=True)
    earlier = _read_record(folder)
    _refuse_existing(
        folder, {name, _REPORT} - ({earlier["annotations"], _REPORT} if earlier else set()), overwrite
    )

    with connect(**options):
        inputs = {"ids": ids, "tags": tags, "images": images, "imageclef": imageclef, "split": split}
        again: dict[str, Any] = {"reuse": True, "overwrite": overwrite}
        collection = ingest(str(folder / "collection"), features, embed=embed, views=views, **inputs, **again)

        def trained(place: Folder, **changes: Any) -> Model:
            train(collection, concepts, str(place), corrections=corrections, **(settings | changes), **again)
            return Model(str(place), remember=False)

        model = trained(folder / "model")
        truth_version = known and [known.ids, known.tags.digest()]
        made_from = fingerprint(model.contents, top, name, truth_version, compare, note)
        if earlier.get("made_from") != made_from:
            _refuse_existing(folder, {name, _REPORT}, overwrite)
            for stale in {name, _REPORT, earlier.get("annotations")} & {*_FILES.values(), _REPORT}:
                (folder / stale).remove()
        elif {name, _REPORT} <= set(folder.names()):
            log.info("%s already holds this job, finished", folder)
        record = {"made_from": made_from, "annotations": name}
        record["truth"] = str(Folder.at(truth)) if is_path(truth) else None  # type: ignore[assignment]
        seconds = collection.contents["seconds"] | model.contents["seconds"]
        folder.write_json(_RECORD, record | {"seconds": seconds})

        started, present = time.perf_counter(), folder.names()
        target = None if name in present else str(folder / name)
        scratch = str(folder / "annotating")
        annotations = annotate(model, collection, out=target, format=format, top=top, scratch=scratch)
        seconds["annotate"] = time.perf_counter() - started
        folder.write_json(_RECORD, record | {"seconds": seconds})
        if _REPORT not in present:
            runs = {model.summary()["recipe"]: annotations}
            for number in (1, 3, 5) if compare else ():
                other = trained(folder / f"run-{number}", run=number, threshold=None)
                for each in (number, number + 1):  # a pair of runs differs only in its cut-off
                    cutoff = Settings(run=each).run_cutoff
                    runs.setdefault(
                        f"run {each}", annotate(other, collection, threshold=cutoff, scratch=scratch)
                    )
            page = str(folder / _REPORT)
            report(runs, page, model=model, collection=collection, truth=truth, seconds=seconds, note=note)
    measures = None if truth is None else evaluate(annotations, truth, partial=True)
    return Outcome(collection, Model(model), str(folder / name), str(folder / _REPORT), measures)


def _read_record(folder: Folder) -> dict[str, Any]:
    """Empty unless an earlier `run` wrote it. A file of that name from elsewhere is never replaced."""
    if (raw := folder.read(_RECORD)) is None:
        return {}
    with suppress(ValueError, TypeError):
        if "made_from" in (record := json.loads(raw)):
            return dict(record)
    raise InputError(f"{folder / _RECORD} was not written by `run`; choose another folder")


def _refuse_existing(folder: Folder, names: set[Any], overwrite: bool) -> None:
    if not overwrite and (found := sorted(names & set(folder.names()))):
        raise InputError(f"{folder / found[0]} exists, from another job; give --overwrite to replace it")
