"""Precision and recall of the tag match against clean labels, beside exact matching; and its cost.

python -m benchmarks.matching DATA

DATA holds `nuswide` and `flickr-tags`, each with `tags.csv`, `truth.csv` and `concepts.txt`; and `coco`, with
`captions.csv` in place of the tags.
"""

import argparse
import csv
import re
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

from cdk_dask.matching import Concept, Matcher, keywords
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.tables import read_tags
from cdk_dask.tags import TagLists


def read_lists(path: Path) -> dict[str, list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return {image: list(filter(None, items.split(";"))) for image, items in list(csv.reader(file))[1:]}


def words_and_pairs(caption: str) -> list[str]:
    words = re.findall(r"\w+", caption.lower())
    return words + [" ".join(pair) for pair in pairwise(words)]


def exact_match(lists: list[list[str]], concepts: list[Concept]) -> np.ndarray:
    terms = [{concept.name, *concept.synonyms} for concept in concepts]
    return np.array([[not wanted.isdisjoint(tags) for wanted in terms] for tags in lists])


def print_quality(folder: Path) -> None:
    concepts = read_concepts(folder / "concepts.txt")
    table = read_tags(folder / ("tags.csv" if (folder / "tags.csv").exists() else "captions.csv"))
    true_concepts, lists = read_lists(folder / "truth.csv"), table.tags.to_lists()
    truth = np.array([[concept.name in true_concepts[image] for concept in concepts] for image in table.ids])
    if table.tags.captions:
        lists = list(map(words_and_pairs, table.tags.captions))
    matches = {
        "exact": exact_match(lists, concepts),
        "cdk-dask": Matcher.from_concepts(concepts).match(table.tags).toarray(),
    }
    for method, found in matches.items():
        right = (found & truth).sum()
        figures = right / found.sum(), right / truth.sum(), 2 * right / (found.sum() + truth.sum())
        print(f"| {folder.name} | {method} |", " | ".join(f"{100 * figure:.1f}" for figure in figures), "|")


def synthetic_tags(names: list[str], images: int, distinct: int) -> TagLists:
    """Ten tags an image. A fifth of the distinct tags are phrases that hold a concept."""
    vocabulary = [f"Tag{at}" if at % 5 else f"{names[at % len(names)]} no {at}" for at in range(distinct)]
    drawn = np.random.default_rng(0).integers(distinct, size=(images, 10))
    return TagLists.from_lists([vocabulary[at] for at in row] for row in drawn.tolist())


def print_cost(concepts: list[Concept]) -> None:
    matcher = Matcher.from_concepts(concepts)
    tags = synthetic_tags(matcher.names, images=250_000, distinct=100_000)
    lists, one_image = tags.to_lists(), tags.take(slice(1))
    jobs = {
        "exact match, image by image": (1, lambda: exact_match(lists, concepts)),
        "match": (1, lambda: matcher.match(tags)),
        "keywords": (1, lambda: keywords(tags)),
        "match, one image": (1000, lambda: matcher.match(one_image)),
    }
    print("\n| 250,000 images, 100,000 synthetic tags | CPU ms | ratio to exact |\n|---|---|---|")
    baseline = None
    for name, (repeats, job) in jobs.items():
        start = time.process_time()
        for _ in range(repeats):
            job()
        seconds = (time.process_time() - start) / repeats
        baseline = baseline or seconds
        print(f"| {name} | {1000 * seconds:.2f} | {seconds / baseline:.2g} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print("| data | match | precision | recall | F1 |\n|---|---|---|---|---|")
    for name in ("nuswide", "flickr-tags", "coco"):
        print_quality(data / name)
    print_cost(read_concepts(data / "nuswide" / "concepts.txt"))


if __name__ == "__main__":
    main()
