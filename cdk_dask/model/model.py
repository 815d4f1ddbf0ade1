"""A trained model: a list of concepts, each in one of its parts. It needs nothing outside its store."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

import cdk_dask
from cdk_dask.collection.stored import Stored
from cdk_dask.collection.views import Images
from cdk_dask.errors import InputError
from cdk_dask.matching import Matcher
from cdk_dask.model.part import Part, Scored
from cdk_dask.store import Writer, writing

if TYPE_CHECKING:
    import pandas as pd

    from cdk_dask.annotations import Annotations


class Model(Stored):
    """`Model(path)` opens what `train` wrote. Its arrays stay in memory once read, unless not `remember`."""

    kind = "model"
    _remember = False  # as in a task

    def __init__(self, path: str | os.PathLike[str], remember: bool = True) -> None:
        super().__init__(path)
        self._remember = remember

    @property
    def concepts(self) -> list[str]:
        return [name for name, _ in self.contents["concepts"]]

    @cached_property
    def parts(self) -> dict[str, Part]:
        entries = self.contents["parts"]
        return {entry["folder"]: Part(self.store, entry, self.views, self._remember) for entry in entries}

    @property
    def matcher(self) -> Matcher:
        """Tells which tags name each concept."""
        return Matcher.from_json(self.each("forms"))

    def each(self, field: str) -> list[Any]:
        """What the parts' entries say of each concept."""
        return [self.parts[folder].entry[field][column] for folder, column in self._places]

    def score(self, images: Images, neighbours: bool = False, held_out: bool = True) -> Scored:
        found = {folder: part.score(images, neighbours, held_out) for folder, part in self.parts.items()}
        first = next(iter(found.values()))
        if len(found) == 1 and self.concepts == next(iter(self.parts.values())).names:
            return first
        return Scored(
            self._joined(part.scores for part in found.values()),
            self._joined(part.cutoffs for part in found.values()),
            np.any([part.has_context for part in found.values()], axis=0),
            {name: self._joined(part.terms[name] for part in found.values()) for name in first.terms},
        )

    def corrections(self, keys: np.ndarray) -> np.ndarray:
        """Images x concepts: +1 or -1 where a reviewer said that it is there or not, and 0 elsewhere."""
        return self._joined(part.corrections(keys) for part in self.parts.values())

    def annotate(self, collection: Any = None, **options: Any) -> Annotations:
        """`cdk_dask.annotate` with this model."""
        return cdk_dask.annotate(self, collection, **options)

    def to_frame(self) -> pd.DataFrame:
        """Each concept's number of positives and its cut-offs."""
        import pandas as pd

        untagged, tagged = np.array(self.each("cutoffs")).T
        columns = {"positives": self.each("positives"), "cutoff_tagged": tagged, "cutoff_untagged": untagged}
        return pd.DataFrame(columns, pd.Index(self.concepts, name="concept"))

    def summary(self) -> dict[str, Any]:
        settings, entry = self.contents["settings"], self.contents["parts"][0]
        context = {None: "none", "keywords": "keyword models"}.get(entry["context"], "exact")
        return super().summary() | {
            "recipe": f"run {settings['run']}" if settings["run"] else "default",
            "concepts": self.concepts,
            "without positives": [
                n for n, count in zip(self.concepts, self.each("positives"), strict=True) if not count
            ],
            "training images": entry["images"],
            "folds": settings["folds"],
            "seed": settings["seed"],
            "context": f"approximate ({entry['landmarks']:,} landmarks)" if entry["landmarks"] else context,
            "visual scores": "tables" if entry["compact"] else "support images",
        }

    def _joined(self, by_part: Iterable[np.ndarray]) -> np.ndarray:
        """The parts' columns, in the order of `concepts`."""
        sizes = [len(part.names) for part in self.parts.values()]
        starts = dict(zip(self.parts, np.cumsum([0, *sizes]), strict=False))
        return np.hstack(list(by_part))[:, [starts[folder] + column for folder, column in self._places]]

    @cached_property
    def _places(self) -> list[tuple[str, int]]:
        columns = {(f, name): n for f, part in self.parts.items() for n, name in enumerate(part.names)}
        return [(folder, columns[folder, name]) for name, folder in self.contents["concepts"]]


def open_model(model: Model | str | os.PathLike[str]) -> Model:
    """A model that is opened for one job need not stay in memory."""
    return model if isinstance(model, Model) else Model(model, remember=False)


def drop_concepts(model: Model | str | os.PathLike[str], names: str | Iterable[str]) -> Model:
    """Take concepts out of a model. The others' scores do not change."""
    dropped = {names} if isinstance(names, str) else set(names)
    with writing(Model(model).store, Model.kind) as writer:
        old = Model(model)
        if unknown := sorted(dropped - set(old.concepts)):
            raise InputError(f"{old.store} has no concept {unknown[0]!r}")
        kept = [place for place in old.contents["concepts"] if place[0] not in dropped]
        if not kept:
            raise InputError(f"{old.store} would have no concept left")
        commit_model(writer, {**old.contents, "concepts": kept, "made_from": None})
    return Model(model)


def commit_model(writer: Writer, contents: dict[str, Any]) -> None:
    """A part goes when the last of its concepts does."""
    used = {folder for _, folder in contents["concepts"]}
    parts = [entry for entry in contents["parts"] if entry["folder"] in used]
    codebooks = contents["pixels"]["codebooks"].values() if contents["pixels"] else ()
    writer.commit({**contents, "parts": parts}, [*used, *codebooks])
