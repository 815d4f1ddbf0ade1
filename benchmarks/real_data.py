"""The real sets that the quality benchmarks share, and training and annotating on them."""

import argparse
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import loadmat

import cdk_dask
from benchmarks.truth import truth_matrix
from cdk_dask import Annotations, Collection, Model
from cdk_dask.descriptors.embedding import DEFAULT_MODEL
from cdk_dask.matching import Concept, Matcher
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.tables import read_tags
from cdk_dask.tags import TagLists


@dataclass(frozen=True)
class Images:
    ids: list[str]
    features: dict[str, np.ndarray]
    tags: list[list[str]]
    model: str | None = None  # the image-text model that the features came from
    captioned: bool = False  # whether each image's one tag is a caption

    def take(self, rows: np.ndarray) -> "Images":
        features = {name: values[rows] for name, values in self.features.items()}
        ids, tags = [self.ids[row] for row in rows], [self.tags[row] for row in rows]
        return replace(self, ids=ids, features=features, tags=tags)

    def inputs(self, tagged: bool = True) -> dict[str, Any]:
        tags = dict(zip(self.ids, self.tags, strict=True)) if tagged and any(self.tags) else None
        words = (
            {"captions": {name: each[0] for name, each in tags.items()}}
            if tags and self.captioned
            else {"tags": tags}
        )
        return {"features": self.features, "ids": self.ids, "embedded_by": self.model, **words}


@dataclass(frozen=True)
class DataSet:
    """Each split is the rows to train on and the rows to annotate. Only measures may read `truth`."""

    name: str
    images: Images
    concepts: list[Concept]
    splits: list[tuple[np.ndarray, np.ndarray]]
    truth_file: Path
    true_names: list[str] | None = None  # what that file calls the concepts, if they were renamed

    @property
    def queries(self) -> np.ndarray:
        return np.concatenate([queries for _, queries in self.splits])

    @property
    def names(self) -> list[str]:
        return [concept.name for concept in self.concepts]

    def truth(self) -> np.ndarray:
        """The splits' queries, end to end, x concepts."""
        return truth_matrix(
            self.truth_file, self.images.take(self.queries).ids, self.true_names or self.names
        )[0]

    def matches(self) -> np.ndarray:
        return Matcher.from_concepts(self.concepts).match(TagLists.from_lists(self.images.tags)).toarray()

    def own_images(self) -> "DataSet":
        rows = np.arange(len(self.images.ids))
        return replace(self, splits=[(rows, rows)])

    def keeping_tags(self, share: float) -> "DataSet":
        random = np.random.default_rng(0)
        tags = [[tag for tag in tags if random.random() < share] for tags in self.images.tags]
        return replace(self, images=replace(self.images, tags=tags))

    def half_untagged(self) -> "DataSet":
        keep = np.random.default_rng(0).permutation(len(self.images.ids)) % 2
        tags = [tags if kept else [] for tags, kept in zip(self.images.tags, keep, strict=True)]
        return replace(self, images=replace(self.images, tags=tags))


def nuswide(data: Path, embedding: bool = False) -> DataSet:
    folder = data / "nuswide"
    images = _read_images(folder, _views(folder, embedding))
    split = pd.read_csv(folder / "splits.csv", dtype=str, index_col="id")["split"][images.ids].to_numpy()
    splits = [(np.flatnonzero(split != name), np.flatnonzero(split == name)) for name in np.unique(split)]
    name = "nuswide + DINOv2" if embedding else "nuswide"
    return DataSet(name, images, read_concepts(folder / "concepts.txt"), splits, folder / "truth.csv")


def corel5k(data: Path, embedding: bool = False) -> DataSet:
    folder = data / "corel5k"
    train, test = (
        _read_images(folder / part, _views(folder / part, embedding)) for part in ("train", "test")
    )
    features = {name: np.vstack([rows, test.features[name]]) for name, rows in train.features.items()}
    images = Images(train.ids + test.ids, features, train.tags + test.tags)
    split = np.arange(len(train.ids)), np.arange(len(train.ids), len(images.ids))
    name = "corel5k + DINOv2" if embedding else "corel5k"
    return DataSet(name, images, read_concepts(folder / "concepts.txt"), [split], folder / "test/truth.csv")


def embedded(data: Path, name: str, captions: bool = True) -> DataSet:
    """A set's own images with their SigLIP 2 embedding or, failing that, DINOv2's.

    Of a set that has both `captions` and tags, one is used.
    """
    folder = data / name
    siglip = (folder / "siglip2.npy").exists()
    images = _read_images(folder, [folder / ("siglip2.npy" if siglip else "dinov2.npy")], captions)
    rows = scored = np.arange(len(images.ids))
    if (folder / "score-on.txt").exists():  # the others were chosen by their labels
        scored = np.flatnonzero(np.isin(images.ids, (folder / "score-on.txt").read_text().split()))
    images = replace(images, model=DEFAULT_MODEL if siglip else None)
    return DataSet(
        name, images, read_concepts(folder / "concepts.txt"), [(rows, scored)], folder / "truth.csv"
    )


def _views(folder: Path, embedding: bool) -> list[Path]:
    return sorted((folder / "features").iterdir()) + [folder / "dinov2.npy"] * embedding


def _read_images(folder: Path, files: list[Path], captions: bool = True) -> Images:
    ids = (folder / "ids.txt").read_text().split()
    tags, captioned = {}, captions and (folder / "captions.csv").exists()
    if captioned:
        tags = {name: [text] for name, text in pd.read_csv(folder / "captions.csv").to_numpy()}
    elif (folder / "tags.csv").exists():
        table = read_tags(folder / "tags.csv")
        tags = dict(zip(table.ids, table.tags.to_lists(), strict=True))
    return Images(
        ids,
        {file.stem: _read_view(file) for file in files},
        [tags.get(name, []) for name in ids],
        captioned=captioned,
    )


def _read_view(file: Path) -> np.ndarray:
    if file.suffix == ".npy":
        return np.load(file)
    [matrix] = [values for name, values in loadmat(file).items() if not name.startswith("__")]
    return np.ascontiguousarray(matrix)


@contextmanager
def trained(images: Images, concepts: list[Concept], **settings: Any) -> Iterator[tuple[Model, Collection]]:
    with tempfile.TemporaryDirectory() as folder:
        collection = cdk_dask.ingest(f"{folder}/collection", **images.inputs())
        yield cdk_dask.train(collection, concepts, f"{folder}/model", **settings), collection


def annotate_splits(data: DataSet, only: Sequence[str] = (), **settings: Any) -> dict[str, Annotations]:
    """Every split's queries, pooled: "tagged" as they are, "untagged", and untagged with "neighbours".

    `only` names those that are wanted, if not all.
    """
    ways = {"tagged": (True, "visual"), "untagged": (False, "visual"), "neighbours": (False, "neighbours")}
    ways = {way: ways[way] for way in only or ways}
    found: dict[str, list[Annotations]] = {way: [] for way in ways}
    for training, queries in data.splits:
        with trained(data.images.take(training), data.concepts, **settings) as (model, _):
            for way, (tagged, untagged) in ways.items():
                inputs = data.images.take(queries).inputs(tagged)
                found[way].append(cdk_dask.annotate(model, **inputs, untagged=untagged))
    return {
        way: pooled(data, [part.scores for part in parts], [part.assigned for part in parts])
        for way, parts in found.items()
    }


def pooled(data: DataSet, scores: list[np.ndarray], assigned: list[np.ndarray]) -> Annotations:
    return Annotations(data.images.take(data.queries).ids, data.names, np.vstack(scores), np.vstack(assigned))


def print_heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    print_row(*columns)
    print("|" + "---|" * len(columns))


def print_row(*cells: object) -> None:
    """Fractions are printed as percentages."""
    texts = [f"{100 * cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)


def run_sections(description: str | None, sections: Iterable[Callable[[Path], None]]) -> None:
    by_name = {section.__name__.replace("_", "-"): section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--only", choices=by_name, action="append", help="a section to run (repeatable)")
    arguments = parser.parse_args()
    with cdk_dask.connect():
        for name in arguments.only or by_name:
            by_name[name](arguments.data)
