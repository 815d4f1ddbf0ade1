"""`run`: the whole job in one folder. The same call resumes it, and does nothing once it is finished."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cdk_dask.api.annotate import annotate
from cdk_dask.api.evaluate import Measures, evaluate
from cdk_dask.api.ingest import ingest
from cdk_dask.api.train import train
from cdk_dask.cluster import connect
from cdk_dask.collection.collection import Collection
from cdk_dask.errors import InputError
from cdk_dask.model.decision import Decision
from cdk_dask.model.model import Model
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.sources import PathLike, is_path
from cdk_dask.readers.tables import read_tags
from cdk_dask.reporting import report
from cdk_dask.settings import Settings
from cdk_dask.store import Folder, fingerprint
from cdk_dask.writers import Output, open_writer
from cdk_dask.writers.run_folder import ANNOTATIONS, REPORT, RunFolder, RunRecord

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
    forget_answers: bool = False,
    top: int | None = None,
    format: str | None = None,
    truth: Any = None,
    compare: bool = False,
    note: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Outcome:
    """Ingest, train, annotate the same images with held-out scores, and write a report, all under `out`.

    `features`, `ids`, `tags`, `images`, `embed`, `views`, `imageclef` and `split` are as for `ingest`.
    `concepts`, `corrections` and `forget_answers` are as for `train`.
    `top`: assign each image its best so many concepts.
    `format`: that of the annotations: csv, parquet, imageclef or xmp.
    `truth`: a table of true concepts, which is only measured against.
    `compare`: add the paper's six runs to the report.
    `note`: a line for the top of the report.
    `overwrite`: do the whole job afresh. Answers and edited files are kept.
    `options`: the settings of `train` and the arguments of `connect`.
    """
    # All that can be refused is refused now, before hours go into the pictures.
    settings, cluster = Settings.split(options)
    Settings.chosen(settings, compare), Decision(top), read_concepts(concepts)
    known = None if truth is None else read_tags(truth, truth=True)
    format, place = format or "csv", RunFolder(out)
    place.check(format, overwrite, [tags, ids, truth, concepts, *_each(corrections), *_each(features)])
    again: dict[str, Any] = {"reuse": not overwrite, "overwrite": overwrite}

    def trained(name: str, **changes: Any) -> Model:
        chosen = Settings.effective(Settings.split(settings | changes)[0])
        train(
            collection,
            concepts,
            place.path(name),
            corrections=corrections,
            forget_answers=forget_answers,
            **chosen,
            **again,
        )
        return Model(place.path(name), remember=False)

    with connect(**cluster):
        inputs = {"ids": ids, "tags": tags, "images": images, "imageclef": imageclef, "split": split}
        collection = ingest(place.path("collection"), features, embed=embed, views=views, **inputs, **again)
        model, name = trained("model"), ANNOTATIONS[format]
        made_from = fingerprint(
            model.version, top, name, known and [known.ids, known.tags.digest()], compare, note
        )
        if not overwrite and place.record and place.record.made_from not in ("", made_from):
            raise InputError(f"{place.folder} holds another job; give --overwrite to replace it")
        started, scratch = time.perf_counter(), place.path("annotating")
        annotations = annotate(model, collection, top=top, scratch=scratch)
        if place.is_finished(made_from):
            log.info("%s already holds this job, finished", place.folder)
        else:
            origin = {"model": model.version, "run": top}
            if Output(place.path(name)).made_from != origin:
                with open_writer(place.path(name), format, model.concepts, True, origin) as writer:
                    writer.write(annotations)
            seconds = collection.seconds | model.seconds | {"annotate": time.perf_counter() - started}
            truth_path = str(Folder.at(truth)) if is_path(truth) else None
            place.save(record := RunRecord(name, "", truth_path, seconds, model.version, note))
            runs = {model.summary()["recipe"]: annotations}
            for odd in (1, 3, 5) if compare else ():
                found = annotate(trained(f"run-{odd}", run=odd, threshold=None), collection, scratch=scratch)
                even = replace(found, assigned=found.scores >= Settings(run=odd + 1).run_cutoff)
                runs.setdefault(f"run {odd}", found)
                runs.setdefault(f"run {odd + 1}", even)
            facts: dict[str, Any] = {"truth": known, "seconds": seconds, "note": note}
            report(runs, place.path(REPORT), model=model, collection=collection, overwrite=True, **facts)
            place.remove_other_formats(name)
            record.made_from = made_from
            place.save(record)
    measures = None if known is None else evaluate(annotations, known, partial=True)
    return Outcome(collection, Model(model), place.path(name), place.path(REPORT), measures)


def _each(given: Any) -> list[Any]:
    """One thing, or a list or dict of them, as a list."""
    return list(given.values()) if isinstance(given, dict) else given if isinstance(given, list) else [given]
