"""Evidence from a concept's own words, by an image-text model.

The score is the cosine between the picture and the concept's direction: its text, less the mean text of a
fixed list of everyday things. That takes away what makes a picture suit any text, and it leaves each concept
independent of the others. Only the client runs the text tower; tasks read its vectors.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import CHUNK_ROWS, View, spans
from cdk_dask.descriptors import embedding
from cdk_dask.matching import Concept, ConceptTree
from cdk_dask.recipe.embeddings import unit_rows
from cdk_dask.store import Array, load, save
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.evidence import Evidence, Observed
from cdk_dask.training.steps import Step, Training

# A concept counts wherever it is in the picture, so some prompts speak of the background.
PROMPTS = (
    "this is a photo of {}.",
    "{}",
    "a photo containing {}.",
    "a scene with {} somewhere in it.",
    "{} in the background.",
)
MAX_NAMES = 6  # of a concept's name and synonyms, since each costs a text for every prompt
SCALE = 30.0  # makes one unit of the score about one unit of log odds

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
BLANK_LEAD = (0.2, 0.8)  # a picture turns blank as its best blank's lead rises through this range
BLANK_PENALTY = 2.0  # what a concept then loses for each unit by which it trails that blank

Embedder = Callable[[Sequence[str]], np.ndarray]  # texts to unit rows


class TextScores(Evidence, frozen=True):
    """Gives the score "text", from the embeddings in view number `view`."""

    view: int

    def scores(self, arrays: ArrayCache, observed: Observed) -> dict[str, np.ndarray]:
        scores = text_scores(observed.images.vectors(self.view), arrays.get("text_directions"))
        return {"text": observed.tree.lifted(scores)}

    def memory(self, arrays: ArrayCache, rows: int, concepts: int) -> int:
        return 12 * rows * sum(arrays.array("text_directions").shape)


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


def text_view(views: Sequence[View]) -> int | None:
    """The number of the first of these `views` that came from an image-text model, if any did."""
    known = (
        n for n, view in enumerate(views) if view.model and embedding.reads_text(view.model, view.weights)
    )
    return next(known, None)


def score_texts(view: int, concepts: Sequence[Concept]) -> Step:
    """Scores the words of these `concepts` against the embeddings in this `view`."""
    return Step(partial(_run, view, concepts), partial(_costs, view))


def stored_text_scores(job: Training) -> Array:
    chunks = (min(job.images, job.sizes.rows), job.concept_batch)
    return Array.planned(job.scratch / "text", (job.images, job.concepts), np.float16, chunks)


def _costs(view: int, job: Training) -> Iterator[Cost]:
    rows = min(job.images, job.sizes.rows)
    band = 12 * min(rows, CHUNK_ROWS) * (job.views[view].columns + job.concepts + len(REFERENCE))
    parts, written = {"band": band, "scores": 4 * rows * job.concepts}, 2 * job.images * job.concepts
    yield Cost("text scores", -(-job.images // rows), parts, written, shrinks_with="rows")


def _run(view: int, concepts: Sequence[Concept], cluster: Cluster, job: Training) -> Training:
    job.work.once(
        "text directions", lambda: save(job.data / "text_directions", _read(job.views[view], concepts))
    )
    stored_text_scores(job).declare()
    cluster.run(
        "text scores",
        _score,
        list(spans(job.images, job.sizes.rows)),
        job.work,
        job,
        view,
        ConceptTree(concepts),
    )
    return replace(job, evidence=(*job.evidence, TextScores(view)))


def _read(view: View, concepts: Sequence[Concept]) -> np.ndarray:
    words = [(each.phrases, each.description) for each in concepts]
    return text_directions(words, partial(embedding.embed_texts, view.model or "", weights=view.weights))


def _score(job: Training, view: int, tree: ConceptTree, span: slice) -> None:
    """A parent has the best score in its branch, since any of its children shows it."""
    directions, rows = load(job.data / "text_directions"), np.arange(span.start, span.stop)
    bands = (job.arrays[view].vectors(rows[band]) for band in spans(len(rows), CHUNK_ROWS))
    stored_text_scores(job)[span] = np.vstack(
        [np.float16(tree.lifted(text_scores(band, directions))) for band in bands]
    )
