"""From a run folder's collection to its model, annotations and report. What is up to date is kept."""

from __future__ import annotations

import logging
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from cdk_dask.annotations import Blockwise
from cdk_dask.answers.inbox import Inbox
from cdk_dask.api.annotate import annotation_blocks, report_visual_only, work_place
from cdk_dask.api.annotate_tasks import Annotator
from cdk_dask.api.evaluate import Measures, evaluate
from cdk_dask.api.train import train
from cdk_dask.collection.collection import Collection
from cdk_dask.errors import InputError
from cdk_dask.model.decision import Decision
from cdk_dask.model.model import Model
from cdk_dask.paper.sweep import six_runs
from cdk_dask.progress import Progress
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.tables import TagTable
from cdk_dask.reporting import report
from cdk_dask.run_folder.folder import ANNOTATIONS, REPORT, RunFolder
from cdk_dask.run_folder.record import RunOptions, RunRecord
from cdk_dask.settings import Settings
from cdk_dask.store import Folder, fingerprint
from cdk_dask.store.manifest import read_contents
from cdk_dask.writers import Output, open_writer

log = logging.getLogger("cdk_dask")


@dataclass(frozen=True, repr=False)
class Outcome:
    """What `run` wrote. There are `measures` if it was given the truth."""

    collection: Collection
    model: Model
    annotations: str
    report: str
    measures: Measures | None

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        places = {"annotations": self.annotations, "report": self.report}
        places |= {"model": str(self.model.store), "collection": str(self.collection.store)}
        counts = {"images": len(self.collection), "skipped": self.collection.manifest.skipped}
        measures = self.measures and self.measures.to_dict()
        return {**places, **counts, "concepts": self.model.concepts, "measures": measures}

    def __repr__(self) -> str:
        places = f"Annotations: {self.annotations}\nModel: {self.model.store}\nReport: {self.report}"
        return places if self.measures is None else f"{self.measures}\n{places}"


def write_results(
    place: RunFolder,
    options: RunOptions,
    concepts: Any,
    truth: TagTable | None,
    corrections: list[Any],
    forget_answers: bool = False,
    overwrite: bool = False,
) -> Outcome:
    """The arguments are `run`'s. The app's answers are taken in after the `corrections`."""
    collection, listed = Collection(place.path("collection")), read_concepts(concepts)
    name, settings = ANNOTATIONS[options.format], Settings.split(options.settings)[0]
    if not overwrite:
        _check_no_concept_is_lost(place, [concept.name for concept in listed])
    # A model that is here already, with no record of a `run`, is someone's own.
    may_replace = overwrite or place.record is not None or not _model_contents(place)
    if may_replace and place.record is None:
        place.save(RunRecord(name, "", None, {}, options=options))
    inbox = Inbox(place.folder, corrections, place.keys_of, place.record.taken_in if place.record else ())
    said: dict[str, Any] = {"corrections": inbox, "forget_answers": forget_answers}
    said |= Settings.effective(settings)
    Progress("train")
    train(collection, listed, place.path("model"), reuse=not overwrite, overwrite=may_replace, **said)
    model, started = Model(place.path("model"), remember=False), time.perf_counter()

    known = truth and [truth.ids, truth.tags.digest()]
    made_from = fingerprint(
        model.version,
        name,
        known,
        options.top,
        options.compare,
        options.note,
        *filter(None, [options.keep_scores]),
    )
    earlier, identity = place.record, collection.manifest.identity
    record = RunRecord(name, made_from, options.truth, {}, model.version, options, collection=identity)
    is_finished = earlier and earlier.made_from == made_from and {name, REPORT} <= set(place.folder.names())
    if not is_finished:
        place.save(structs.replace(record, made_from=""))
    decision = Decision(options.top)
    origin = Annotator(model, decision, options.keep_scores).origin(run=options.top)
    work = work_place(model, None, place.path("annotating"))
    with closing(annotation_blocks(model, collection, decision, work, {}, options.keep_scores)) as blocks:
        scores = place.commit(origin, inbox.bound_after(blocks))

    if earlier and is_finished:
        log.info("%s already holds this job, finished", place.folder)
        seconds = earlier.seconds
    else:
        report_visual_only(model, decision, len(scores), scores.visual_only)
        if Output(path := place.path(name)).made_from != origin:
            with open_writer(
                path, options.format, model.concepts, True, origin, collection.picture_folders
            ) as out:
                for block in scores.parts("write annotations"):
                    out.write(block)
        seconds = collection.seconds | model.seconds | {"annotate": time.perf_counter() - started}
        runs: dict[str, Blockwise] = {model.summary()["recipe"]: scores}
        if options.compare:
            paper = six_runs(collection, listed, settings, model.answers)
            runs |= {run: found for run, found in paper.items() if run not in runs}
        facts: dict[str, Any] = {"truth": truth, "seconds": seconds, "note": options.note}
        Progress("report")
        report(runs, place.path(REPORT), model=model, collection=collection, overwrite=True, **facts)
        place.remove_other_formats(name)
    place.save(structs.replace(record, seconds=seconds))
    measures = None if truth is None else evaluate(scores, truth, partial=True)
    return Outcome(collection, Model(model), place.path(name), place.path(REPORT), measures)


def _model_contents(place: RunFolder) -> dict[str, Any] | None:
    return read_contents(Folder.at(place.path("model")), Model.kind)


def _check_no_concept_is_lost(place: RunFolder, listed: list[str]) -> None:
    contents = _model_contents(place)
    changed_by_hand = contents is not None and contents["made_from"] is None
    if changed_by_hand and (lost := [c for c in Model(place.path("model")).concepts if c not in listed]):
        raise InputError(
            f"{place.path('model')} was changed by `train --add` or `drop`, and has {lost[0]!r}, which the "
            "concept list lacks. Add it to the list, or drop it from the model"
        )
