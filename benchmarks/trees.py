"""The structure that the real sets' concepts have, and boilerplate for their captions."""

from dataclasses import replace

import numpy as np

from benchmarks.real_data import DataSet
from cdk_dask.matching import Concept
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


def with_boilerplate(data: DataSet, share: float = 0.15, texts: list[str] = BOILERPLATE) -> DataSet:
    random, tags = np.random.default_rng(0), list(data.images.tags)
    for turn, row in enumerate(random.permutation(len(tags))[: round(share * len(tags))]):
        tags[row] = [texts[turn % len(texts)].format(n=random.integers(1000))]
    return replace(data, images=replace(data.images, tags=tags))
