"""What a report is made from: annotation files and `run` folders, with their stores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cdk_dask.annotations import Annotations, Blockwise
from cdk_dask.api.evaluate import origin_of, read_back
from cdk_dask.collection.collection import Collection
from cdk_dask.errors import InputError
from cdk_dask.model.model import Model, open_model
from cdk_dask.readers.sources import PathLike, is_path, label_of, locate
from cdk_dask.run_folder.folder import RECORD, SCORES, RunFolder
from cdk_dask.scores import Scores

Source = Blockwise | PathLike


@dataclass(frozen=True)
class Featured:
    """The featured annotations, and whatever is known of how they were made."""

    annotations: Blockwise
    model: Model | None
    collection: Collection | None
    truth: Any
    seconds: dict[str, float]
    note: str | None = None

    @cached_property
    def tag_matches(self) -> Blockwise | None:
        """What the tags say by themselves."""
        if self.model is None or self.collection is None:
            return None
        rows, matcher = self.collection.rows, self.model.matcher
        found = (matcher.match(rows.tags_at(block)) for block in rows.blocks)
        return Scores.gathered(Annotations([""] * c.shape[0], matcher.names, c, c) for c in found)

    @cached_property
    def changes(self) -> dict[str, np.ndarray]:
        """How many images each concept's tags name, and how many the annotations added and dropped."""
        if self.tag_matches is None:
            return {}
        counts = np.zeros((3, len(self.annotations.concepts)), int)
        for tags, ours in zip(self.tag_matches.parts(), self.annotations.parts("count changes"), strict=True):
            tagged, assigned = tags.assigned.sum(axis=0), ours.assigned.sum(axis=0)
            both = tags.assigned.multiply(ours.assigned).sum(axis=0)
            counts += [tagged, assigned - both, tagged - both]
        return dict(zip(("tagged", "added", "dropped"), counts, strict=True))

    @property
    def picture_folders(self) -> Sequence[str]:
        return [] if self.collection is None else self.collection.picture_folders

    def read(self, source: Source) -> Blockwise:
        """A source to compare with. A bare run file is taken to have this job's concepts."""
        if _run_folder(source):
            return open_job(source).annotations
        return read_back(source, self.annotations.concepts)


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
        if not (isinstance(source, Blockwise) or is_path(source)):
            raise InputError(f"{name}: expected annotations, a file or a folder, not {type(source).__name__}")
    if len(dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise InputError(f"{max(names, key=names.count)} is given twice")
    return dict(pairs)


def open_job(
    source: Source, model: Any = None, collection: Any = None, truth: Any = None, seconds: Any = None
) -> Featured:
    """A run's folder brings whatever is not given."""
    note = None
    if (place := _run_folder(source)) and (record := place.record):
        place.check_current()
        model = place.path("model") if model is None else model
        collection = place.path("collection") if collection is None else collection
        truth = record.truth if truth is None else truth
        seconds, note = seconds or record.seconds, place.options.note if place.options else None
        # People may have edited the annotations, but sidecars hold no scores.
        source = place.open().scores if record.annotations == "xmp" else place.path(record.annotations)
    model = None if model is None else open_model(model)
    collection = None if collection is None else Collection(collection)
    if model is not None and not isinstance(source, Blockwise):
        _check_current(source, model)
    annotations = read_back(source, model.concepts if model else None)
    if not len(annotations):
        raise InputError("these annotations hold no images")
    if model is not None and list(annotations.concepts) != model.concepts:
        raise InputError(
            f"the annotations have other concepts than {model.store}; give the model that made them"
        )
    if collection is not None and not annotations.has_ids(collection.rows):
        raise InputError(
            f"the annotations are not of the {len(collection):,} images of {collection.store}, in its order; "
            "give the collection that was annotated"
        )
    stores = [store for store in (collection, model) if store is not None]
    stored = {stage: s for store in stores for stage, s in store.seconds.items()}
    return Featured(annotations, model, collection, truth, dict(stored if seconds is None else seconds), note)


def paths_of(source: Source) -> list[Any]:
    """What is read for this source."""
    if (place := _run_folder(source)) and (record := place.record):
        return [*map(place.path, (record.annotations, "model", "collection", RECORD, SCORES)), record.truth]
    return [source]


def _name(source: Any, number: int, count: int) -> str:
    if is_path(source):
        return label_of(source).rstrip("/")
    return "annotations" if count == 1 else f"annotations {number}"


def _check_current(annotations: PathLike, model: Model) -> None:
    if origin_of(annotations).get("model", model.version) != model.version:
        raise InputError(
            f"{label_of(annotations)} was not made by {model.store} as it is now: the model has been trained "
            "or changed since. Repeat the `run` or `annotate` command that wrote it"
        )


def _run_folder(source: Source) -> RunFolder | None:
    """None for a file or a folder of annotations."""
    if isinstance(source, Blockwise):
        return None
    fs, path = locate(source)
    if not fs.isdir(path):
        return None
    place = RunFolder(source)
    if place.record is None and not any(name.startswith("part-") for name in place.folder.names()):
        raise InputError(
            f"{place.folder} has no {RECORD} from `cdk-dask run`; name its folder, or a file of annotations"
        )
    return place if place.record else None
