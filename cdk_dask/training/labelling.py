"""What a training learns from: labels and keywords, from a collection's tags and people's answers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.answers.answers import Answers
from cdk_dask.collection.collection import Collection
from cdk_dask.errors import InputError
from cdk_dask.matching import Concept, ConceptTree, Matcher, keywords
from cdk_dask.settings import Settings
from cdk_dask.store import fingerprint, save, save_sparse
from cdk_dask.tags import TagLists
from cdk_dask.training.evidence import keyword_keys
from cdk_dask.training.folds import draw_groups
from cdk_dask.training.steps import Sizes, Step, Training, on_client

INNER_FOLDS = 10  # the most for embeddings, and what stands in for a single fold, which leaves no image out


@dataclass(frozen=True)
class Labelling:
    """It stays on the client. `save_labels` stores it for the tasks."""

    source: Collection
    concepts: Sequence[Concept]
    matcher: Matcher
    matches: sparse.csr_array  # images x concepts: what the tags say, or the caller
    labels: sparse.csr_array  # the same, as people's answers changed it
    answered: sparse.csr_array  # images x concepts: +1 or -1 where a person's answer set the label
    given: bool  # whether the labels came from the caller and not from the tags, so that none is missing
    keywords: TagLists
    counts: np.ndarray  # each image's number of keywords: at least 1 if it is learned from, else 0
    groups: np.ndarray  # the fold that never sees each image, or -1 if it is not learned from
    typical: np.ndarray  # the images that show how common a concept is: not those that a sample sought out
    families: np.ndarray | None = None  # images with the same number share a fold
    repeats: np.ndarray | None = None  # the copies that would only count an image twice
    sources: np.ndarray | None = None  # images with the same number were tagged together
    shared_texts: Sequence[tuple[str, int]] = ()  # what was taken out of the tags, and from how many images

    @property
    def has_tags(self) -> bool:
        return bool(np.count_nonzero(self.counts) > 1)

    @property
    def positives(self) -> np.ndarray:
        return np.bincount(self.labels.indices, minlength=self.labels.shape[1])

    @property
    def keyword_uses(self) -> np.ndarray:
        return np.bincount(self.keywords.incidence.indices, minlength=len(self.keywords.vocabulary))

    def required(self) -> Labelling:
        """This labelling, for a training that can learn only from tags."""
        if not self.has_tags:
            raise InputError(
                f"{self.source.store} has {np.count_nonzero(self.counts)} tagged images, and training learns "
                "from tags; give it some with `ingest --tags FILE --replace-tags`. The default recipe needs "
                "none with the embeddings of an image-text model (--embed, --embedded-by)"
            )
        return self

    def keeping(self, chosen: np.ndarray) -> Labelling:
        """With only these keywords, given as a mask or by number."""
        words, kept = self.keywords, np.arange(len(self.keywords.vocabulary))[chosen]
        cut = TagLists([words.vocabulary[k] for k in kept], words.incidence[:, kept].sorted_indices())
        return replace(self, keywords=cut)

    def retagged(self, tags: TagLists) -> Labelling:
        """With these `tags`, which are some of the source's."""
        matches, words = self.matcher.match(tags), keywords(tags)
        counts = np.maximum(np.diff(words.incidence.indptr), tags.tagged)
        labels, groups = _answered(matches, self.answered), np.where(counts > 0, self.groups, -1)
        return replace(self, matches=matches, labels=labels, keywords=words, counts=counts, groups=groups)

    def digest(self) -> str:
        cells = [part.tolist() for part in sparse.find(self.answered)]
        given = self.given and TagLists(self.matcher.names, self.labels).digest()
        flat = {"path": (), "write": None, "one_of": ()}.items()  # as a model of format 2 was made from
        stated = [dict(item for item in asdict(each).items() if item not in flat) for each in self.concepts]
        concepts = [stated, self.matcher.to_json()]
        return fingerprint(self.source.manifest.identity, concepts, cells, given)

    def start(self, settings: Settings, sizes: Sizes) -> Training:
        """The state that a list of steps starts from."""
        return Training(
            settings=settings,
            sizes=sizes.for_concepts(len(self.concepts)),
            views=self.source.views,
            arrays=self.source.arrays(),
            concepts=len(self.concepts),
            folds=int(self.groups.max()) + 1,
            keywords=len(self.keywords.vocabulary),
            keyword_uses=self.keywords.incidence.nnz,
        )


def label(
    source: Collection,
    concepts: Sequence[Concept],
    settings: Settings,
    answers: Answers,
    given: Any = None,
    typical: np.ndarray | None = None,
) -> Labelling:
    """`given` labels, 0 or 1 for every image x concept, take the place of the tag match.

    If the `source` is a sample, `typical` marks the images that were drawn evenly.
    """
    tags = source.tags
    if given is None:
        matcher, known = Matcher.from_concepts(concepts), tags.tagged
        matches = matcher.match(tags)
    else:
        matcher = Matcher.from_json({"name": c.name, "forms": [], "excluded": []} for c in concepts)
        matches = ConceptTree(concepts).lifted(_checked(given, (len(source), len(concepts))))
        known = np.ones(len(source), bool)
    answered = answers.matrix(source.keys, matcher.names)
    labels = _answered(matches, answered)
    words = keywords(tags)
    counts = np.maximum(np.diff(words.incidence.indptr), known)
    groups = draw_groups(counts > 0, settings.folds, settings.seed)
    typical = np.ones(len(source), bool) if typical is None else typical
    facts = matches, labels, answered, given is not None
    return Labelling(source, concepts, matcher, *facts, words, counts, groups, typical)


def _answered(matches: sparse.csr_array, answered: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(matches.astype(np.int8) + 2 * answered > 0) if answered.nnz else matches


def save_labels(labelling: Labelling) -> Step:
    return on_client("labels", partial(_save, labelling))


def _save(labelling: Labelling, job: Training) -> None:
    save(job.scratch / "groups", labelling.groups)
    folds = job.settings.folds if 1 < job.settings.folds < INNER_FOLDS else INNER_FOLDS
    inner = draw_groups(labelling.groups >= 0, folds, job.settings.seed, labelling.families)
    save(job.scratch / "inner_groups", inner)
    repeats = np.zeros(len(inner), bool) if labelling.repeats is None else labelling.repeats
    save(job.scratch / "repeats", repeats)
    save(job.scratch / "sources", np.arange(len(inner)) if labelling.sources is None else labelling.sources)
    save_sparse(job.scratch / "matches", labelling.matches)
    save(job.scratch / "typical", labelling.typical)
    save(job.scratch / "counts", labelling.counts)
    save_sparse(job.scratch / "labels", labelling.labels)
    save_sparse(job.scratch / "answered", labelling.answered)
    save_sparse(job.scratch / "incidence", labelling.keywords.incidence)
    save(job.data / "keywords", labelling.keywords.vocabulary)
    save(job.data / "held_out" / "keys", labelling.source.fingerprints)
    save(job.data / "held_out" / "scored", labelling.groups >= 0)
    save(job.data / "held_out" / "keyword_keys", keyword_keys(labelling.keywords.incidence))


def _checked(given: Any, shape: tuple[int, int]) -> sparse.csr_array:
    labels = sparse.csr_array(given)
    if labels.shape != shape or not np.isin(labels.data, (0, 1)).all():
        raise InputError(f"labels must be 0 or 1, for {shape[0]:,} images x {shape[1]:,} concepts")
    return (labels > 0).sorted_indices()
