"""`train` and `drop_concepts`: the verbs that change a model."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import asdict
from functools import partial
from typing import Any

from msgspec.structs import replace

from cdk_dask.answers.answers import Answers
from cdk_dask.answers.inbox import Inbox
from cdk_dask.answers.tables import read_corrections
from cdk_dask.api.asking import with_questions_marked
from cdk_dask.cluster import check_keywords, connect
from cdk_dask.cluster.plan import Plan
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.screening import screen_features
from cdk_dask.collection.stored import is_finished
from cdk_dask.display import some_of
from cdk_dask.errors import DamagedStoreError, InputError
from cdk_dask.matching import Concept, ConceptTree
from cdk_dask.model.correcting import as_labels, corrected
from cdk_dask.model.groups import with_groups_fitted
from cdk_dask.model.known_images import KnownImages
from cdk_dask.model.model import Model, commit_model
from cdk_dask.model.model_manifest import ModelManifest, SetEntry
from cdk_dask.paper.linking import chosen_graphs, graphs_digest
from cdk_dask.paper.runs import paper_run
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.sources import PathLike
from cdk_dask.recipe import sample
from cdk_dask.recipe.course import recipe
from cdk_dask.recipe.shared_text import without_shared_text
from cdk_dask.settings import Settings
from cdk_dask.store import Folder, fingerprint, writing
from cdk_dask.training.labelling import Labelling, label
from cdk_dask.training.steps import Training, plan_course, run_course

log = logging.getLogger("cdk_dask")


def train(
    collection: Collection | PathLike,
    concepts: Any,
    model: PathLike,
    *,
    truth: Any = None,
    corrections: Any = None,
    forget_answers: bool = False,
    labels: Any = None,
    graph: Any = None,
    add: bool = False,
    dry_run: bool = False,
    overwrite: bool = False,
    reuse: bool = False,
    **options: Any,
) -> Model | Plan:
    """Learn the `concepts` (a file, or its lines) from a `collection`'s tags, and store them at `model`.

    `truth`: a table of a few images' true concepts. It moves only the cut-offs.
    `corrections`: a reviewed table, or a list of them. Their answers join those that the model holds.
    `forget_answers`: start without the answers that the model holds. Nothing else loses them.
    `labels`: 0 or 1 for every image x concept, in place of the tag match.
    `graph`: the context of runs 3 to 6: "tags" (the default), "folder", "nearest", a table or a sparse
        matrix, or a list of these.
    `add`: train, with the model's settings, only the concepts that it lacks or that have new answers.
    `dry_run`: return the plan, and train nothing.
    `overwrite`: replace the model; or with `add`, the concepts whose definitions changed.
    `reuse`: keep a model that was made from the same inputs and settings.
    `options`: the arguments of `connect`, and these settings.
    """
    started, (chosen, cluster) = time.perf_counter(), Settings.split(options)
    check_keywords(cluster)
    if add and forget_answers:
        raise InputError("--add keeps concepts that learned from the answers; leave out --forget-answers")
    source, store, listed = Collection(collection), Folder.at(model), read_concepts(concepts)
    base = Model(model) if add else None
    settings = _settings_of(base, source, chosen) if base else Settings.chosen(chosen)
    graphs = chosen_graphs(graph, source, settings, base)
    if truth is not None and (settings.run or settings.threshold is not None):
        raise InputError("--truth refines the default recipe's cut-offs; leave out --run and --threshold")
    if labels is None:
        screen_features(source)
        _refuse_idle(chosen, settings, source)
    with nullcontext() if dry_run else writing(store, Model.kind) as writer, ExitStack() as stack:
        if base and base.version != Model(model).version:
            raise InputError(f"{store} changed while this command was starting; run it again")
        keeps = not forget_answers and bool(base or (writer and writer.contents))
        every = list(
            {each.name: each for each in [*(base.by_concept("concepts") if base else ()), *listed]}.values()
        )
        names = [concept.name for concept in every]
        answers = _answers(store if keeps else None, source, names, corrections, forget_answers)
        implied = answers.implied(ConceptTree(every), names)
        if base and not (listed := _to_train(base, listed, implied, overwrite)):
            log.info("%s already has these concepts", store)
            if writer:
                commit_model(writer, base.manifest, answers)
            return Model(model)

        known = None if truth is None else KnownImages(truth, source, [concept.name for concept in listed])
        taught = implied if settings.run or labels is not None else as_labels(implied, source, listed)
        learned, typical = source, None
        if len(source) > sample.LARGEST_WHOLE and not settings.run and labels is None:
            workers, cluster = stack.enter_context(connect(**cluster)), {}
            place = Folder.at(f"{store}-{fingerprint('sample', dry_run)}.work")
            drawn = sample.draw_sample(workers, source, listed, taught, settings.seed, place)
            learned, typical = stack.enter_context(drawn)
        labelling = label(learned, listed, settings, taught, labels, typical)
        inputs = [labelling.digest(), asdict(settings) | {"threshold": None}, graphs_digest(graphs)]
        made_from = fingerprint(inputs, settings.threshold, answers.digest(), known and known.digest())
        if writer and not base and is_finished(writer, made_from, overwrite, reuse):
            return Model(model)
        learned_from = None if base or known else fingerprint(inputs, settings.threshold)
        if writer and reuse and learned_from and learned_from == (writer.contents or {}).get("learned_from"):
            manifest = Model(model).manifest
            sets = manifest.sets if settings.run else [corrected(store, manifest.sets[0], source, implied)]
            commit_model(writer, replace(manifest, sets=sets, made_from=made_from), answers)
            return Model(model)
        if not (settings.run or labelling.given or dry_run):
            labelling = without_shared_text(labelling)
        course = (
            partial(paper_run, labelling.required(), settings, graphs=graphs)
            if settings.run
            else recipe(labelling, settings, dry_run)
        )
        with connect(**cluster) as workers:
            if writer:
                workers.require(store / "zarr.json", learned.store / "zarr.json")
            (job, steps), plan = plan_course(course, len(learned), workers.task_memory(), store)
            if writer is None:
                return plan
            plan.check()
            work = writer.begin(inputs, asdict(job.sizes), add)
            job = run_course(workers, job, steps, work, base.manifest.shared if base else {})
        entry = with_groups_fitted(store, _entry(job, labelling), labelling)
        if implied.all and not settings.run:
            entry = corrected(store, entry, source, implied)
        if known:
            entry = replace(entry, cutoffs=known.refined_cutoffs(store, entry))
        seconds = workers.seconds | {"other": time.perf_counter() - started - sum(workers.seconds.values())}
        manifest = _with_set(base.manifest if base else _empty_manifest(job, source), entry)
        origin = {"made_from": None if base else made_from, "learned_from": learned_from}
        commit_model(writer, replace(manifest, seconds=seconds, **origin), answers)
    return _with_warning(Model(model), listed, source)


train.__doc__ = f"{train.__doc__}\n{Settings.describe()}"


def drop_concepts(model: Model | PathLike, names: str | Iterable[str]) -> Model:
    """Take the concepts with these `names` out of a `model`. The other scores and all answers stay."""
    dropped = {names} if isinstance(names, str) else set(names)
    with writing(Model(model).store, Model.kind) as writer:
        old = Model(model)
        if unknown := sorted(dropped - set(old.concepts)):
            raise InputError(f"{old.store} has no concept {unknown[0]!r}")
        kept = [place for place in old.manifest.concepts if place[0] not in dropped]
        if not kept:
            raise InputError(f"{old.store} would have no concept left")
        commit_model(
            writer, replace(old.manifest, concepts=kept, made_from=None, learned_from=None), old.answers
        )
    return Model(model)


def _settings_of(base: Model, source: Collection, chosen: dict[str, Any]) -> Settings:
    settings = base.manifest.settings
    for name, value in chosen.items():
        if value not in ("auto", stored := getattr(settings, name)):
            raise InputError(f"{base.store} was trained with {name} {stored}; added concepts must be too")
    if source.views != base.views:
        views = [", ".join(map(str, store.views)) for store in (source, base)]
        raise InputError(f"{source.store} has the views {views[0]}, but {base.store} has {views[1]}")
    base.check_same_pixels(source)
    return settings


def _refuse_idle(chosen: dict[str, Any], settings: Settings, source: Collection) -> None:
    idle = [name for name in ("pool", "positives", "compact") if name in chosen]
    if idle and not settings.run and all(view.signed for view in source.views):
        raise InputError(
            f"--{idle[0]} has no effect on the default recipe, since {source.store} holds only embeddings; "
            "leave it out"
        )


def _answers(
    store: Folder | None, source: Collection, names: list[str], corrections: Any, forget: bool
) -> Answers:
    """Those of the model in `store`, if they are kept, and then the new ones."""
    held = Answers() if store is None else _held_answers(store)
    if isinstance(corrections, Inbox):
        answers = corrections.emptied_into(held, source, names, forget)
    else:
        answers = held.updated(source, read_corrections(corrections, source.rows, names), held.receipts)
    _report_answers(answers, names)
    return (
        answers
        if store is None
        else with_questions_marked(answers, Model(str(store), remember=False), source)
    )


def _held_answers(store: Folder) -> Answers:
    try:
        return Model(str(store)).answers
    except DamagedStoreError as error:
        raise DamagedStoreError(
            f"{error}. Its answers cannot be read; --forget-answers does without"
        ) from None


def _report_answers(answers: Answers, concepts: Sequence[str]) -> None:
    if answers.all:
        log.info("The model holds %s answers", f"{len(answers.all):,}")
    if others := sorted({each.concept for each in answers.all} - set(concepts)):
        log.warning("The answers about other concepts are kept, and not used: %s", some_of(others))


def _to_train(base: Model, listed: Sequence[Concept], answers: Answers, overwrite: bool) -> list[Concept]:
    present = {concept.name: concept for concept in base.by_concept("concepts")}
    for concept in listed:
        if present.get(concept.name, concept) != concept and not overwrite:
            raise InputError(
                f"{base.store} has {concept.name!r} with another definition; --overwrite retrains it"
            )
    sides = answers, base.answers.implied(base.tree, base.concepts)
    said = [{(each.concept, each.key, each.present, each.asked) for each in side.all} for side in sides]
    answered = {concept for concept, *_ in said[0] ^ said[1]}
    return [c for c in listed if present.get(c.name) != c or c.name in answered]


def _entry(job: Training, labelling: Labelling) -> SetEntry:
    threshold = job.settings.threshold
    return SetEntry(
        folder=job.data.inside,
        images=job.images,
        concepts=list(labelling.concepts),
        forms=labelling.matcher.to_json(),
        positives=labelling.positives.tolist(),
        evidence=list(job.evidence),
        combination=job.combination,
        cutoffs=list(job.cutoffs) if threshold is None else [(threshold, threshold)] * job.concepts,
        eased=job.eased and threshold is None,
        shared_texts=list(labelling.shared_texts),
    )


def _empty_manifest(job: Training, source: Collection) -> ModelManifest:
    pixels = source.manifest.pixels and source.manifest.pixels.with_codebooks(source.codebooks, job.data)
    return ModelManifest(views=source.views, pixels=pixels, settings=job.settings, shared=job.shared)


def _with_set(manifest: ModelManifest, entry: SetEntry) -> ModelManifest:
    """A concept that is trained again keeps its place in the list."""
    places = dict(manifest.concepts) | {concept.name: entry.folder for concept in entry.concepts}
    return replace(manifest, concepts=list(places.items()), sets=[*manifest.sets, entry])


def _with_warning(model: Model, listed: Sequence[Concept], source: Collection) -> Model:
    learned = dict(zip(model.concepts, model.learned, strict=True))
    if empty := [concept.name for concept in listed if not learned[concept.name]]:
        message = "No tag in %s matches %d of the %d concepts, which will never be assigned: %s"
        log.warning(message, source.store, len(empty), len(listed), some_of(empty))
    if off := sorted(model.text_off.keys() & {concept.name for concept in listed}):
        log.info("The text model disagrees with their tags, and is off, for: %s", some_of(off))
    return model
