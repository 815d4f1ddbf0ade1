"""A concept's score from its own words, by an image-text model.

The score is the cosine between the picture and the concept's direction: its text, less the mean text of a
fixed list of everyday things. That takes away what makes a picture suit any text, and it leaves each concept
independent of the others.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np

from cdk_dask.recipe.embedding_kernel import unit_rows

# A concept counts wherever it is in the picture, so some prompts speak of the background.
PROMPTS = (
    "this is a photo of {}.",
    "{}",
    "a photo containing {}.",
    "a scene with {} somewhere in it.",
    "{} in the background.",
)
MAX_NAMES = 6  # of a concept's name and synonyms, since each costs a text for every prompt
# One unit of the score is then about one unit of log odds.
SCALE = 30.0

_REFERENCE = """
    person child crowd face hand animal bird insect fish pet plant tree flower field forest mountain desert
    beach river sky weather night street city village house room kitchen office shop church bridge ruin garden
    farm factory vehicle boat aircraft machine tool furniture clothing toy food drink fruit book artwork
    statue sport concert party ceremony game sign screen pattern shadow light wall valley harbour nothing
    basket ladder hammer lamp pillow towel mirror curtain shelf drawer plate kettle bucket rope wheel helmet
    glove shoe jacket hat wallet camera guitar drum candle coin envelope pencil newspaper box fence bread
    cheese egg onion lemon rabbit goat duck frog spider tractor van scooter canoe tent balloon fountain
"""
REFERENCE = tuple(_REFERENCE.split())
# A picture that suits one of these better than any everyday thing shows only concepts that suit it as well.
BLANKS = ("a blank image.", "a completely black image.", "a scanned document.", "random noise.")
BLANK_LEAD, BLANK_PENALTY = (0.2, 0.8), 2.0

Embedder = Callable[[Sequence[str]], np.ndarray]  # texts to unit rows


def text_directions(concepts: Sequence[tuple[Sequence[str], str]], embed: Embedder) -> np.ndarray:
    """The unit rows that `text_scores` takes: one for each concept, then the reference's and the blanks'.

    Each of the `concepts` is its name and synonyms, and a description. That counts as much as they do
    together, unless it is empty. `embed` is the model's text tower.
    """
    meanings = []
    for names, description in concepts:
        phrases = [[name.replace("_", " ") for name in names[:MAX_NAMES]], [description.rstrip(".")]]
        meanings.append(unit_rows(np.sum([_meaning(some, embed) for some in phrases if some[0]], axis=0)))
    reference = embed([prompt.format(word) for word, prompt in zip(REFERENCE, cycle(PROMPTS))])
    return unit_rows(np.vstack([meanings, reference, embed(BLANKS)]) - reference.mean(axis=0))


def text_scores(vectors: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Images x concepts, from the images' unit `vectors` and the `directions` of `text_directions`."""
    ends = [-len(REFERENCE) - len(BLANKS), -len(BLANKS)]
    scores, everyday, blanks = np.hsplit(vectors @ (SCALE * directions.T), ends)
    blank = blanks.max(axis=1, keepdims=True)
    shows_nothing = np.interp(blank - everyday.max(axis=1, keepdims=True), BLANK_LEAD, (0, 1))
    return scores - np.float32(BLANK_PENALTY * shows_nothing) * (blank - scores).clip(0)


def _meaning(phrases: Sequence[str], embed: Embedder) -> np.ndarray:
    return unit_rows(embed([prompt.format(phrase) for phrase in phrases for prompt in PROMPTS]).mean(axis=0))
