"""A model's manifest."""

from __future__ import annotations

from msgspec import Struct

from cdk_dask.collection.stored import Manifest
from cdk_dask.matching import Concept
from cdk_dask.model.format_1 import FoldTableSvms
from cdk_dask.paper.svms.evidence import FoldSvms
from cdk_dask.recipe.calibration import Probability
from cdk_dask.recipe.embeddings import EmbeddingRidge
from cdk_dask.recipe.histograms import PlainPictures
from cdk_dask.recipe.keywords import KeywordModels
from cdk_dask.recipe.text import TextScores
from cdk_dask.settings import Settings
from cdk_dask.training.combination import Margin


class SetEntry(Struct, frozen=True):
    """Concepts that were trained together: by the model's first training, or by one `train --add`."""

    folder: str
    images: int
    concepts: list[Concept]
    forms: list[dict]  # each concept's words, for `Matcher.from_json`
    positives: list[int]
    evidence: list[FoldSvms | EmbeddingRidge | TextScores | KeywordModels | PlainPictures | FoldTableSvms]
    combination: Margin | Probability
    cutoffs: list[tuple[float, float]]  # of each concept, for untagged and for tagged images
    eased: bool  # whether an image whose concepts are all in doubt gets lower cut-offs
    corrected: bool = False  # whether it holds a correction of format 2
    correction: str | None = None  # the path of its correction by answers
    shared_texts: list[tuple[str, int]] = []  # those that count for nothing, each with its number of images

    @property
    def learned(self) -> list[bool]:
        """Which concepts can be assigned at all: those with a positive, or all where their words are read."""
        reads = any(isinstance(each, TextScores) for each in self.evidence)
        return [reads or count > 0 for count in self.positives]

    def __post_init__(self) -> None:
        if len({len(each) for each in (self.concepts, self.forms, self.positives, self.cutoffs)}) > 1:
            raise ValueError("its concepts, forms, positives and cut-offs differ in number")


class ModelManifest(Manifest, frozen=True, kw_only=True):
    settings: Settings
    shared: dict[str, list[float]]  # what the first training learned from all its concepts, for later ones
    concepts: list[tuple[str, str]] = []  # each name, and the folder of its set
    sets: list[SetEntry] = []
    answers: str | None = None  # the path of the review answers
    learned_from: str | None = None  # as `made_from`, but without the answers that only correct it

    def __post_init__(self) -> None:
        held = {(concept.name, entry.folder) for entry in self.sets for concept in entry.concepts}
        if not held >= set(self.concepts):
            raise ValueError("it lists a concept that none of its sets holds")

    def paths(self) -> list[str]:
        own = [self.answers, *(path for entry in self.sets for path in (entry.folder, entry.correction))]
        return [*super().paths(), *filter(None, own)]
