"""`train`: a collection and a concept list into a model."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from cdk_dask.cluster import connect
from cdk_dask.cluster.plan import Plan
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.stored import is_finished, keep_codebooks
from cdk_dask.errors import InputError
from cdk_dask.matching import Concept
from cdk_dask.model.model import Model, commit_model
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.sources import PathLike
from cdk_dask.settings import Settings
from cdk_dask.store import Folder, fingerprint, writing
from cdk_dask.training.labelling import Labelling, label
from cdk_dask.training.pipeline import Pipeline
from cdk_dask.training.truth import KnownImages

log = logging.getLogger("cdk_dask")


def train(
    collection: Collection | PathLike,
    concepts: Any,
    model: PathLike,
    *,
    run: int | None = None,
    gamma: float | None = None,
    iterations: int | None = None,
    folds: int | None = None,
    seed: int | None = None,
    threshold: float | None = None,
    landmarks: int | None = None,
    pool: int | None = None,
    positives: int | None = None,
    max_keywords: int | None = None,
    compact: bool | None = None,
    truth: Any = None,
    corrections: Any = None,
    labels: Any = None,
    add: bool = False,
    dry_run: bool = False,
    overwrite: bool = False,
    reuse: bool = False,
    **cluster: Any,
) -> Model | Plan:
    """Train the default recipe, or the paper's `run` 1 to 6. A setting left at None has its default.

    `truth` labels a few of the collection's images, and moves only the cut-offs. `corrections` is a reviewed
    table. `labels`, 0 or 1 for every image x concept, take the place of the tag match. `add` trains these
    concepts into a finished model, with its settings. `dry_run` returns the plan. `reuse` keeps a model that
    was made from the same inputs. `cluster` is passed to `connect`.
    """
    started = time.perf_counter()
    chosen: dict[str, Any] = {
        "run": run,
        "gamma": gamma,
        "iterations": iterations,
        "folds": folds,
        "seed": seed,
    }
    chosen |= {"threshold": threshold, "landmarks": landmarks, "pool": pool, "positives": positives}
    chosen |= {"max_keywords": max_keywords, "compact": compact}
    chosen = {name: np.asarray(value).item() for name, value in chosen.items() if value is not None}
    source, store, listed = Collection(collection), Folder.at(model), read_concepts(concepts)
    base = Model(model) if add else None
    settings = Settings(**chosen)
    if base:
        settings, listed = _settings_of(base, source, chosen), _not_yet_in(base, listed, overwrite)
        if not listed:
            log.info("%s already has these concepts", store)
            return base
    if truth is not None and (settings.run or settings.threshold is not None):
        raise InputError("--truth refines the default recipe's cut-offs; leave out --run and --threshold")
    labelling = label(source, listed, settings, corrections, labels)
    _report_empty(listed, labelling, source)
    known = None if truth is None else KnownImages(truth, source, labelling.matcher.names)
    pipeline = Pipeline(source, listed, labelling, settings, base)
    if dry_run:
        with connect(**cluster) as workers:
            return pipeline.plan(workers.task_memory(), store)[0]

    inputs = [source.contents["identity"], labelling.digest(), asdict(replace(settings, threshold=None))]
    made_from = fingerprint(inputs, settings.threshold, known and known.digest())
    with writing(store, Model.kind) as writer:
        if base and writer.contents != base.contents:
            raise InputError(f"{store} changed while this command was starting; run it again")
        if not base and is_finished(writer, made_from, overwrite, reuse):
            return Model(model)
        with connect(**cluster) as workers:
            workers.require(store / "zarr.json", source.store / "zarr.json")
            plan, sizes = pipeline.plan(workers.task_memory(), store)
            plan.check()
            work = writer.begin(inputs, asdict(sizes), add)
            entry = pipeline.run(workers, work, sizes)
        if settings.threshold is not None:
            entry |= {"cutoffs": [[settings.threshold] * 2] * len(listed), "eased": False}
        if known:
            entry["cutoffs"] = known.refined_cutoffs(store, entry)
        seconds = workers.seconds | {"other": time.perf_counter() - started - sum(workers.seconds.values())}
        pixels = None if base else source.contents["pixels"]
        contents = base.contents if base else {
            "views": source.contents["views"],
            "pixels": pixels and keep_codebooks(pixels, source.codebooks, work.data),
            "settings": asdict(settings),
            "shared": entry.get("shared", {}),
            "concepts": [],
            "parts": [],
        }  # fmt: skip
        places = dict(contents["concepts"]) | {concept.name: entry["folder"] for concept in listed}
        changes = {"concepts": list(places.items()), "parts": [*contents["parts"], entry], "seconds": seconds}
        commit_model(writer, contents | changes | {"made_from": None if base else made_from})
    return Model(model)


def _settings_of(base: Model, source: Collection, chosen: dict[str, Any]) -> Settings:
    stored = base.contents["settings"]
    for name, value in chosen.items():
        if stored[name] != value:
            raise InputError(
                f"{base.store} was trained with {name} {stored[name]}; added concepts must be too"
            )
    if source.views != base.views:
        views = [", ".join(map(str, store.views)) for store in (source, base)]
        raise InputError(f"{source.store} has the views {views[0]}, but {base.store} has {views[1]}")
    base.check_codebooks(source)
    return Settings(**stored)


def _not_yet_in(base: Model, listed: Sequence[Concept], overwrite: bool) -> list[Concept]:
    present = {
        entry["name"]: Concept(entry["name"], tuple(entry["synonyms"]), tuple(entry["excluded"]))
        for entry in base.each("concepts")
    }
    for concept in listed:
        if present.get(concept.name, concept) != concept and not overwrite:
            raise InputError(
                f"{base.store} has {concept.name!r} with other synonyms or exclusions; "
                "--overwrite retrains it"
            )
    return [concept for concept in listed if present.get(concept.name) != concept]


def _report_empty(listed: Sequence[Concept], labelling: Labelling, source: Collection) -> None:
    empty = [concept.name for concept, count in zip(listed, labelling.positives, strict=True) if not count]
    if empty:
        log.warning(
            "No tag in %s matches %d of the %d concepts, which will never be assigned: %s",
            source.store,
            len(empty),
            len(listed),
            ", ".join(empty),
        )
