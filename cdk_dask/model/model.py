"""A trained model. It needs nothing outside its store."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

import cdk_dask
from cdk_dask.answers.answers import Answer, Answers
from cdk_dask.collection.stored import Stored
from cdk_dask.collection.view_rows import Images
from cdk_dask.matching import ConceptTree, Matcher
from cdk_dask.model import format_1
from cdk_dask.model.concept_set import ConceptSet, Scored
from cdk_dask.model.model_manifest import ModelManifest
from cdk_dask.paper.svms.evidence import FoldSvms
from cdk_dask.store import Writer

if TYPE_CHECKING:
    import pandas as pd

    from cdk_dask.annotations import Annotations

_TEXT_OFF = "The text model is off for it: that does not see its words in the images that are tagged with it."


class Model(Stored):
    """What `train` wrote at `path`. Its arrays stay in memory once read, unless not `remember`."""

    kind, manifest_type = "model", ModelManifest
    manifest: ModelManifest
    _remember = False  # as in a task

    def __init__(self, path: str | os.PathLike[str], remember: bool = True) -> None:
        super().__init__(path)
        self._remember = remember

    def upgraded(self, contents: dict[str, Any]) -> dict[str, Any]:
        return format_1.upgraded(contents) if self.format == 1 else contents

    @property
    def concepts(self) -> list[str]:
        return [name for name, _ in self.manifest.concepts]

    @property
    def learned(self) -> np.ndarray:
        """Which concepts can be assigned at all."""
        return np.array(self.by_concept("learned"))

    @cached_property
    def tree(self) -> ConceptTree:
        return ConceptTree(self.by_concept("concepts"))

    @cached_property
    def matcher(self) -> Matcher:
        """Tells which tags name each concept."""
        return Matcher.from_json(self.by_concept("forms"))

    @property
    def shared_texts(self) -> list[tuple[str, int]]:
        """The texts that it ignores, since unrelated pictures shared them, with their numbers of images."""
        return list(dict(text for entry in self.manifest.sets for text in entry.shared_texts).items())

    @property
    def text_off(self) -> dict[str, str]:
        """The concepts that it learned from their tags and not from their words, each with the reason."""
        off = {
            (entry.concepts[column].name, entry.folder)
            for entry in self.manifest.sets
            for column in getattr(entry.combination, "text_off", ())
        }
        return {place[0]: _TEXT_OFF for place in self.manifest.concepts if place in off}

    @property
    def svms(self) -> FoldSvms | None:
        """How its first concepts' SVMs were built, if it has any."""
        return next((each for each in self.manifest.sets[0].evidence if isinstance(each, FoldSvms)), None)

    @cached_property
    def sets(self) -> list[ConceptSet]:
        return [ConceptSet(self.store, entry, self.views, self._remember) for entry in self.manifest.sets]

    @cached_property
    def answers(self) -> Answers:
        if self.format > 1:
            return Answers.load(self.store / self.manifest.answers) if self.manifest.answers else Answers()
        old = (row for each in self.sets for row in format_1.answers_by_key(each.arrays.folder, each.names))
        return Answers(Answer("", *row) for row in old)

    def by_concept(self, field: str) -> list[Any]:
        """Each concept's item in the list of that name in its set's entry."""
        values = [value for entry in self.manifest.sets for value in getattr(entry, field)]
        return [values[column] for column in self._columns]

    def score(self, images: Images, neighbours: bool = False, held_out: bool = True) -> Scored:
        """With `held_out`, an answer or the fold that never saw it scores a training image."""
        answers = self._implied if held_out else Answers()
        found = [
            each.score(images, neighbours, held_out, answers.matrix(images.keys, each.names).toarray())
            for each in self.sets
        ]
        scored = self._side_by_side(found)
        if not self.tree.is_flat:
            scored.scores[:] = self.in_tree(scored.scores, self.tree)
        return scored

    def in_tree(self, scores: np.ndarray, tree: ConceptTree) -> np.ndarray:
        """The `scores` of the concepts in a `tree`, made to agree with it."""
        return tree.lifted(scores) if self.manifest.settings.run else tree.consistent(scores)

    @cached_property
    def _implied(self) -> Answers:
        return self.answers.implied(self.tree, self.concepts)

    def _side_by_side(self, found: list[Scored]) -> Scored:
        if len(found) == 1 and self.concepts == self.sets[0].names:
            return found[0]
        parts = dict.fromkeys(name for each in found for name in each.parts)
        return Scored(
            self._joined(each.scores for each in found),
            self._joined(each.cutoffs for each in found),
            np.any([each.has_context for each in found], axis=0),
            {name: self._joined(each.parts.get(name, 0 * each.scores) for each in found) for name in parts},
        )

    def annotate(self, collection: Any = None, **options: Any) -> Annotations:
        """`cdk_dask.annotate` of this `collection` with this model and those `options`."""
        return cdk_dask.annotate(self, collection, **options)

    def to_frame(self) -> pd.DataFrame:
        """Each concept's number of positives and its cut-offs."""
        import pandas as pd

        untagged, tagged = np.array(self.by_concept("cutoffs")).T
        columns = {"positives": self.by_concept("positives"), "cutoff_tagged": tagged}
        return pd.DataFrame(columns | {"cutoff_untagged": untagged}, pd.Index(self.concepts, name="concept"))

    def summary(self) -> dict[str, Any]:
        settings, svms = self.manifest.settings, self.svms
        context = "keyword models" if settings.run is None else "exact" if svms and svms.heads > 1 else "none"
        return super().summary() | {
            "recipe": f"run {settings.run}" if settings.run else "default",
            "concepts": self.concepts,
            "without positives": np.array(self.concepts, object)[~self.learned].tolist(),
            **({"text model off": list(self.text_off)} if self.text_off else {}),
            **({"ignored texts": list(dict(self.shared_texts))} if self.shared_texts else {}),
            "training images": self.manifest.sets[0].images,
            "answers": len(self.answers.all),
            "folds": settings.folds,
            "seed": settings.seed,
            **(
                {"gamma": settings.gamma, "graph": " + ".join(svms.graphs)} if svms and svms.heads > 1 else {}
            ),
            "context": f"approximate ({svms.landmarks:,} landmarks)" if svms and svms.landmarks else context,
            "visual scores": "landmarks" if not svms else "tables" if svms.compact else "support images",
        }

    def _joined(self, by_set: Iterable[np.ndarray]) -> np.ndarray:
        return np.hstack(list(by_set))[:, self._columns]

    @cached_property
    def _columns(self) -> list[int]:
        """Where each concept is when the sets stand side by side. A set may hold some that were dropped."""
        held = [(concept.name, entry.folder) for entry in self.manifest.sets for concept in entry.concepts]
        columns = {place: column for column, place in enumerate(held)}
        return [columns[place] for place in self.manifest.concepts]


def open_model(model: Model | str | os.PathLike[str]) -> Model:
    """A model that is opened for one job need not stay in memory."""
    return model if isinstance(model, Model) else Model(model, remember=False)


def commit_model(writer: Writer, manifest: ModelManifest, answers: Answers) -> None:
    """A set goes when the last of its concepts does. The answers have a folder of their own, and stay."""
    used = {folder for _, folder in manifest.concepts}
    place = f"data/{answers.digest()}/answers" if answers.all or answers.receipts else None
    if place and place != (writer.contents or {}).get("answers"):
        answers.save(writer.store / place)
    replace(manifest, sets=[entry for entry in manifest.sets if entry.folder in used], answers=place).commit(
        writer
    )
