"""Common things that an image-text model finds in a collection, for when its tags say little."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from cdk_dask.collection.collection import Collection
from cdk_dask.descriptors.embedding import embed_texts, reads_text
from cdk_dask.matching.forms import forms

Embedder = Callable[[Sequence[str]], np.ndarray]  # texts to unit rows

_THINGS = """
    people crowd portrait couple wedding party concert dancing parade
    dog cat horse cow sheep goat pig rabbit deer bear monkey elephant giraffe zebra lion tiger squirrel bird
    duck chicken owl fish whale turtle lizard snake frog butterfly insect spider
    flower tree leaf grass plant mushroom forest garden park field mountain rock desert cave beach sea lake
    river waterfall coral snow ice sky cloud sun sunset moon stars rainbow fog rain night fire fireworks
    reflection shadow silhouette
    city street road building house skyscraper tower bridge church temple castle ruins lighthouse statue
    fountain harbour airport stadium playground market shop restaurant museum farm factory cemetery window
    door stairs fence bench graffiti sign flag clock
    kitchen bathroom bedroom living_room office classroom table chair sofa bed lamp mirror shelf toilet sink
    car bus truck motorcycle bicycle train airplane helicopter boat tractor tent
    food fruit vegetables bread cake pizza sandwich salad soup meat ice_cream coffee wine beer bottle cup
    football tennis baseball basketball golf skiing skateboard surfing swimming running hiking kite
    computer phone television book toy doll teddy_bear balloon gift candle christmas_tree umbrella bag shoe
    hat dress glasses jewellery tattoo guitar piano vase machine
    painting drawing map document receipt screenshot poster
"""
THINGS = tuple(word.replace("_", " ") for word in _THINGS.split())

BASELINE = THINGS[::5]  # What texts of any things have in common is measured on these.
_SHARPNESS = 100  # about the factor from cosines to log odds with which these models are trained


@cache
def thing_forms() -> frozenset[str]:
    return frozenset(form for thing in THINGS for form in forms(thing))


def text_tower(collection: Collection) -> tuple[str, Embedder] | None:
    """The name of the `collection`'s view by an image-text model, and that model's embedding of texts."""
    for view in collection.views:
        if view.model and reads_text(view.model, view.weights):
            return view.name, partial(embed_texts, view.model, weights=view.weights)
    return None


@dataclass(frozen=True)
class ImageTextView:
    """Some pictures as unit rows, and the text tower of the model that embedded them."""

    pictures: np.ndarray
    embed: Embedder

    def meanings(self, names: Sequence[str]) -> np.ndarray:
        """A unit row for each of `names`. They get no prompt, whose English would set translations apart."""
        rows = self.embed([*names, *BASELINE])
        return normalize(rows[: len(names)] - rows[len(names) :].mean(axis=0))

    def things(self) -> list[str]:
        """The `THINGS` in the pictures, the commonest first. Each picture shares out one vote."""
        votes = softmax(_SHARPNESS * self.pictures @ self.embed(THINGS).T, axis=1).sum(axis=0)
        # Two pictures must show a thing, but in a small collection one clear picture will do.
        fewest = min(np.clip(len(self.pictures) / 100, 0.7, 2), votes.max())
        return [THINGS[thing] for thing in np.argsort(-votes, kind="stable") if votes[thing] >= fewest]
