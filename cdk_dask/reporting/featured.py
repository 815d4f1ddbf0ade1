"""What a report is made from: annotation files and `run` folders, with their stores."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from cdk_dask.annotations import Annotations
from cdk_dask.api.long_annotations import AnyAnnotations, each_block, gathered, have_ids, open_annotations
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.rows import row_blocks
from cdk_dask.errors import CdkError, InputError
from cdk_dask.model.model import Model, open_model
from cdk_dask.readers.sources import PathLike, is_path, label_of, locate
from cdk_dask.run_folder.folder import RECORD, SCORES, RunFolder
from cdk_dask.writers import Output

Source = AnyAnnotations | PathLike
Held = TypeVar("Held", bound=AnyAnnotations)


@dataclass(frozen=True)
class Featured(Generic[Held]):
    """The featured annotations, and whatever is known of how they were made."""

    annotations: Held
    model: Model | None
    collection: Collection | None
    truth: Any
    seconds: dict[str, float]
    note: str | None = None
    concept_file: str | None = None  # the list that a `run` follows

    @cached_property
    def tag_matches(self) -> AnyAnnotations | None:
        """What the tags say by themselves."""
        if self.model is None or self.collection is None:
            return None
        rows, matcher = self.collection.rows, self.model.matcher
        found = ((rows.ids_at(b), matcher.match(rows.tags_at(b)).toarray()) for b in row_blocks(len(rows)))
        return gathered((Annotations(ids, matcher.names, cells, cells) for ids, cells in found), len(rows))

    @cached_property
    def changes(self) -> dict[str, np.ndarray]:
        """How many images each concept's tags name, and how many the annotations added and dropped."""
        if self.tag_matches is None:
            return {}
        counts = np.zeros((3, len(self.annotations.concepts)), int)
        for tags, ours in zip(each_block(self.tag_matches), each_block(self.annotations), strict=True):
            tagged, assigned = tags.assigned, ours.assigned
            counts += [cells.sum(axis=0) for cells in (tagged, assigned > tagged, tagged > assigned)]
        return dict(zip(("tagged", "added", "dropped"), counts, strict=True))

    @property
    def picture_folders(self) -> list[str]:
        return [] if self.collection is None else self.collection.picture_folders

    def read(self, source: Source) -> AnyAnnotations:
        """A source to compare with. A bare run file is taken to have this job's concepts."""
        if _parts(source):
            return open_job(source, None, None, None, None).annotations
        return open_annotations(source, self.annotations.concepts)


def named_sources(given: Any) -> dict[str, Source]:
    """A source without a name is called by its path."""
    if isinstance(given, Mapping):
        pairs = [(str(name), source) for name, source in given.items()]
    else:
        sources = given if isinstance(given, list | tuple) else [given]
        pairs = [(_name(source, number, len(sources)), source) for number, source in enumerate(sources, 1)]
    if not pairs:
        raise InputError("a report needs annotations, and was given none")
    for name, source in pairs:
        if not (isinstance(source, AnyAnnotations) or is_path(source)):
            raise InputError(f"{name}: expected annotations, a file or a folder, not {type(source).__name__}")
    if len(dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise InputError(f"{max(names, key=names.count)} is given twice")
    return dict(pairs)


def open_run(folder: PathLike) -> Featured[Annotations]:
    """The results in a `folder` that `run` wrote, with the annotations as it made them."""
    return open_job(folder, None, None, None, None, as_made=True)


def open_job(
    source: Source,
    model: Any,
    collection: Any,
    truth: Any,
    seconds: Mapping[str, float] | None,
    as_made: bool = False,
) -> Featured:
    given = {"model": model, "collection": collection, "truth": truth, "seconds": seconds}
    facts = _parts(source, as_made) | {name: value for name, value in given.items() if value is not None}
    model = open_model(facts["model"]) if "model" in facts else None
    collection = Collection(facts["collection"]) if "collection" in facts else None
    source = facts.get("annotations", source)
    if model is not None and is_path(source):
        _check_current(source, model, facts.get("version"))
    scores = facts.get("scores")
    annotations = scores()[0] if scores else open_annotations(source, model.concepts if model else None)
    if not len(annotations):
        raise InputError("these annotations hold no images")
    if model is not None and list(annotations.concepts) != model.concepts:
        raise InputError(
            f"the annotations have other concepts than {model.store}; give the model that made them"
        )
    if collection is not None and not have_ids(annotations, collection.rows):
        raise InputError(
            f"the annotations are not of the {len(collection):,} images of {collection.store}, in its order; "
            "give the collection that was annotated"
        )
    stores = [store for store in (collection, model) if store is not None]
    stored = {stage: s for store in stores for stage, s in store.seconds.items()}
    return Featured(
        annotations,
        model,
        collection,
        facts.get("truth"),
        dict(facts.get("seconds", stored)),
        facts.get("note"),
        facts.get("concept_file"),
    )


def paths_of(source: Source) -> list[Any]:
    """What is read for this source."""
    parts = _parts(source)
    return (
        [parts[name] for name in ("annotations", "model", "collection", "record", "truth")]
        if parts
        else [source]
    )


def _name(source: Any, number: int, count: int) -> str:
    if is_path(source):
        return label_of(source).rstrip("/")
    return "annotations" if count == 1 else f"annotations {number}"


def _check_current(annotations: PathLike, model: Model, recorded: str | None) -> None:
    """`recorded` is the version of the model that `run` annotated with, if it did."""
    version = recorded
    with suppress(CdkError):  # an address that can be read need not have a folder that can
        version = Output(annotations).made_from.get("model", recorded)
    if version not in (None, model.version):
        raise InputError(
            f"{label_of(annotations)} was not made by {model.store} as it is now: the model has been trained "
            "or changed since. Repeat the `run` or `annotate` command that wrote it"
        )


def _parts(source: Source, as_made: bool = False) -> dict[str, Any]:
    """Where the parts of a `run` folder are, and what its record says. Empty for any other source."""
    if isinstance(source, AnyAnnotations):
        return {}
    fs, path = locate(source)
    if not (as_made or fs.isdir(path)):
        return {}
    run = RunFolder(source)
    if (record := run.record) is None:
        if not as_made and any(name.startswith("part-") for name in run.folder.names()):
            return {}
        raise InputError(
            f"{run.folder} has no {RECORD} from `cdk-dask run`; name its folder, or a file of annotations"
        )
    as_made = as_made or record.annotations == "xmp"  # sidecars hold no scores
    name = SCORES if as_made else record.annotations
    places = {"annotations": name, "model": "model", "collection": "collection", "record": RECORD}
    facts: dict[str, Any] = {"truth": record.truth, "seconds": record.seconds, "version": record.model}
    facts |= {"note": record.options and record.options.note, "concept_file": run.concept_file}
    facts |= {"scores": run.read_scores} if as_made else {}
    return {part: run.path(name) for part, name in places.items()} | facts
