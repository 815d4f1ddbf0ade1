"""Variants of the real sets: their concepts as trees, and their text made worse."""

from dataclasses import replace
from itertools import chain

import numpy as np

from benchmarks.real_data import DataSet
from cdk_dask.matching import Concept, Matcher
from cdk_dask.readers.concept_file import read_concepts

MIRFLICKR = {
    "people": "male, female, baby, portrait",
    "water": "sea, lake, river",
    "sky": "clouds, sunset",
    "animals": "dog, bird",
    "plant_life": "tree, flower",
    "transport": "car",
}
FASHION = {
    "wearer": "boys, girls, men, women",
    "colour": "beige, black, blue, brown, gold, green, grey, navy blue, orange, pink, purple, red, silver, "
    "white, yellow",
    "product": "capris, casual shoes, dresses, flats, flip flops, formal shoes, heels, jeans, sandals, "
    "shirts, shorts, sports shoes, tops, tshirts",
}
NUSWIDE = {"animal": "bear, birds, cat, dog, fish, horses, tiger, whales, zebra"}
BOILERPLATE = [
    "Mouse over image to zoom",
    "Click to book your table online today",
    "Photo {n} of 240 from the Orange County Register",
    "Sent from my cell phone",
    "Stock image {n}: use keyboard arrows to browse",
]


def with_tree(data: DataSet, branches: dict[str, str], one_of: bool = False) -> DataSet:
    above = {child: parent for parent, children in branches.items() for child in children.split(", ")}
    placed = [replace(c, path=(above[c.name], c.name)) if c.name in above else c for c in data.concepts]
    headings: list[str | Concept] = [f"{parent} @one-of" for parent in branches if one_of]
    return replace(data, concepts=read_concepts(headings + placed))


def with_simulated_tags(data: DataSet) -> DataSet:
    """Each true label is kept with chance 0.3, and one tag in ten is then replaced by a wrong one."""
    random, names = np.random.default_rng(1), np.array(data.names)
    kept = (names[row & (random.random(len(row)) < 0.3)].tolist() for row in data.truth())
    tags = [[name if random.random() > 0.1 else str(random.choice(names)) for name in row] for row in kept]
    return replace(data, images=replace(data.images, tags=tags, captioned=False))


def with_codes(data: DataSet) -> DataSet:
    """Each concept, and each tag that names it, becomes a code that no text model knows."""
    codes, words = [f"zq{n}x" for n in range(len(data.names))], sorted({*chain(*data.images.tags)})
    naming = Matcher.from_concepts(data.concepts).match_tags(words).nonzero()
    coded = {words[row]: codes[column] for row, column in zip(*naming, strict=True)}
    images = replace(data.images, tags=[[coded.get(tag, tag) for tag in tags] for tags in data.images.tags])
    return replace(data, images=images, concepts=list(map(Concept, codes)), true_names=data.names)


def with_other_words(data: DataSet) -> DataSet:
    """Every image gains three simulated tags that mean nothing."""
    random = np.random.default_rng(0)
    tags = [[*each, *(f"word{n}" for n in random.integers(300, size=3))] for each in data.images.tags]
    return replace(data, images=replace(data.images, tags=tags))


def with_boilerplate(data: DataSet, share: float = 0.15, texts: list[str] = BOILERPLATE) -> DataSet:
    random, tags = np.random.default_rng(0), list(data.images.tags)
    for turn, row in enumerate(random.permutation(len(tags))[: round(share * len(tags))]):
        tags[row] = [texts[turn % len(texts)].format(n=random.integers(1000))]
    return replace(data, images=replace(data.images, tags=tags))
