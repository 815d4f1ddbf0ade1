"""`run`: the whole job in one folder. The same call resumes it, and does nothing once it is finished."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from cdk_dask.api.annotate import annotate
from cdk_dask.api.evaluate import Measures, evaluate
from cdk_dask.api.ingest import ingest
from cdk_dask.api.train import train
from cdk_dask.cluster import connect
from cdk_dask.collection.collection import Collection
from cdk_dask.model.decision import Decision
from cdk_dask.model.model import Model
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.sources import PathLike, is_path
from cdk_dask.readers.tables import read_tags
from cdk_dask.reporting import report
from cdk_dask.settings import Settings
from cdk_dask.store import Folder, fingerprint
from cdk_dask.writers.run_folder import REPORT, RunFolder

log = logging.getLogger("cdk_dask")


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
    out: PathLike,
    ids: Any = None,
    tags: Any = None,
    images: PathLike | None = None,
    embed: str | None = None,
    views: str | Sequence[str] | None = None,
    imageclef: PathLike | None = None,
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
    files = (
        features.values()
        if isinstance(features, dict)
        else features
        if isinstance(features, list)
        else [features]
    )
    place = RunFolder(
        Folder.at(out), format or "csv", overwrite, [tags, ids, truth, concepts, corrections, *files]
    )
    again: dict[str, Any] = {"reuse": True, "overwrite": overwrite}

    def trained(name: str, **changes: Any) -> Model:
        train(
            collection, concepts, place.path(name), corrections=corrections, **(settings | changes), **again
        )
        return Model(place.path(name), remember=False)

    with connect(**options):
        inputs = {"ids": ids, "tags": tags, "images": images, "imageclef": imageclef, "split": split}
        collection = ingest(place.path("collection"), features, embed=embed, views=views, **inputs, **again)
        model = trained("model")
        seconds = collection.seconds | model.seconds
        truth_version = known and [known.ids, known.tags.digest()]
        made_from = fingerprint(model.version, top, place.annotations, truth_version, compare, note)
        place.begin(made_from, truth=str(Folder.at(truth)) if is_path(truth) else None, seconds=seconds)

        started, scratch = time.perf_counter(), place.path("annotating")
        target = None if place.has(place.annotations) else place.path(place.annotations)
        annotations = annotate(model, collection, out=target, format=format, top=top, scratch=scratch)
        if target is None and place.has(REPORT):
            log.info("%s already holds this job, finished", place.folder)
        if not place.has(REPORT):
            seconds["annotate"] = time.perf_counter() - started
            place.note(seconds=seconds)
            runs = {model.summary()["recipe"]: annotations}
            for odd in (1, 3, 5) if compare else ():
                found = annotate(trained(f"run-{odd}", run=odd, threshold=None), collection, scratch=scratch)
                even = replace(found, assigned=found.scores >= Settings(run=odd + 1).run_cutoff)
                runs.setdefault(f"run {odd}", found)
                runs.setdefault(f"run {odd + 1}", even)
            page = place.path(REPORT)
            report(runs, page, model=model, collection=collection, truth=truth, seconds=seconds, note=note)
    measures = None if truth is None else evaluate(annotations, truth, partial=True)
    return Outcome(collection, Model(model), place.path(place.annotations), place.path(REPORT), measures)
