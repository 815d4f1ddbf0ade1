"""Evidence from a concept's own words, by an image-text model.

The score is the cosine between the picture and the concept's direction: its text, less the mean text of a
fixed list of everyday things. That takes away what makes a picture suit any text, and it leaves each concept
independent of the others. Regions add to it. Only the client runs the text tower; tasks read its vectors.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, cycle

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.view_rows import RegionReader, region_reader
from cdk_dask.collection.views import CHUNK_ROWS, REGION_ROWS, View, spans
from cdk_dask.descriptors import embedding
from cdk_dask.descriptors.regions import MOST_REGIONS
from cdk_dask.matching import Concept, ConceptTree
from cdk_dask.recipe import regions as regional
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
_SAMPLED_CHUNKS, _SAMPLED_IMAGES = 32, 320  # from which regions are fitted

Embedder = Callable[[Sequence[str]], np.ndarray]  # texts to unit rows


class TextScores(Evidence, frozen=True):
    """Gives the score "text", from the embeddings in view number `view`.

    If it was trained with regions, `usual_excess` is what says nothing there. Images that have regions
    then also get "regions": their excess beyond that, of which "text" holds the usual weight.
    """

    view: int
    usual_excess: float | None = None

    def scores(self, arrays: ArrayCache, observed: Observed) -> dict[str, np.ndarray]:
        return self.of(observed.images.vectors(self.view), observed.images.regions, arrays.get, observed.tree)

    def of(
        self,
        vectors: np.ndarray,
        regions: RegionReader | None,
        stored: Callable[[str], np.ndarray],
        tree: ConceptTree,
    ) -> dict[str, np.ndarray]:
        """`stored` gives training's arrays. A parent has the best score in its branch: any child shows it."""
        directions = stored("text_directions")
        pooled = text_scores(vectors, directions)
        if regions is None or self.usual_excess is None:
            return {"text": tree.lifted(pooled)}
        excess = (
            regional_excess(vectors, regions, directions, stored("region_directions")) - self.usual_excess
        )
        return {"text": tree.lifted(pooled + regional.WEIGHT * excess), "regions": excess}

    def memory(self, arrays: ArrayCache, rows: int, concepts: int) -> int:
        directions, columns = arrays.array("text_directions").shape
        regions = (
            0 if self.usual_excess is None else regional.memory(columns, concepts) + 12 * rows * concepts
        )
        return 12 * rows * (directions + columns) + regions


def text_directions(concepts: Sequence[tuple[Sequence[str], str]], embed: Embedder) -> np.ndarray:
    """The unit rows that `text_scores` takes: one for each concept, then the reference's and the blanks'.

    Each of the `concepts` is its name and synonyms, and a description. That counts as much as they do
    together, unless it is empty. `embed` is the model's text tower.
    """
    wanted = [
        [
            _prompted([name.replace("_", " ") for name in names[:MAX_NAMES]]),
            _prompted([description.rstrip(".")]),
        ]
        for names, description in concepts
    ]
    common = [*(prompt.format(word) for word, prompt in zip(REFERENCE, cycle(PROMPTS))), *BLANKS]
    # In one call, which uses every core and shows its progress.
    texts = list(dict.fromkeys(chain(common, *chain(*wanted))))
    row_of = dict(zip(texts, embed(texts), strict=True))

    def meaning(texts: list[str]) -> np.ndarray:
        return unit_rows(np.mean([row_of[text] for text in texts], axis=0))

    meanings = [unit_rows(np.sum([meaning(some) for some in pair if some], axis=0)) for pair in wanted]
    rows = np.array([row_of[text] for text in common])
    return unit_rows(np.vstack([meanings, rows]) - rows[: len(REFERENCE)].mean(axis=0))


def text_scores(vectors: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Images x concepts, from the images' unit `vectors` and the `directions` of `text_directions`."""
    ends = [-len(REFERENCE) - len(BLANKS), -len(BLANKS)]
    scores, everyday, blanks = np.hsplit(vectors @ (SCALE * directions.T), ends)
    blank = blanks.max(axis=1, keepdims=True)
    shows_nothing = np.interp(blank - everyday.max(axis=1, keepdims=True), BLANK_LEAD, (0, 1))
    return scores - np.float32(BLANK_PENALTY * shows_nothing) * (blank - scores).clip(0)


def regional_excess(
    vectors: np.ndarray, regions: RegionReader, directions: np.ndarray, for_regions: np.ndarray
) -> np.ndarray:
    """Images x `for_regions`, which are the first of the `directions` in the basis of stored regions."""
    pooled = vectors @ (SCALE * directions[: len(for_regions)].T)
    return regional.regional_scores(regions, len(vectors), SCALE * for_regions) - pooled


def _prompted(phrases: Sequence[str]) -> list[str]:
    return [prompt.format(phrase) for phrase in phrases if phrase for prompt in PROMPTS]


def text_view(views: Sequence[View]) -> int | None:
    """The number of the first of these `views` that came from an image-text model, if any did."""
    known = (
        n for n, view in enumerate(views) if view.model and embedding.reads_text(view.model, view.weights)
    )
    return next(known, None)


def score_texts(view: int, concepts: Sequence[Concept], regions: Array | None) -> Step:
    """Scores the words of these `concepts` against the embeddings in this `view`, and any `regions`."""
    return Step(partial(_run, view, concepts, regions), partial(_costs, view, regions is not None))


def stored_text_scores(job: Training) -> Array:
    chunks = (min(job.images, job.sizes.rows), job.concept_batch)
    return Array.planned(job.scratch / "text", (job.images, job.concepts), np.float16, chunks)


def _costs(view: int, has_regions: bool, job: Training) -> Iterator[Cost]:
    rows = min(job.images, job.sizes.rows)
    band = 12 * min(rows, CHUNK_ROWS) * (job.views[view].columns + job.concepts + len(REFERENCE))
    if has_regions:
        columns = job.views[view].columns
        yield Cost(
            "region directions", 1, {"sample": 8 * min(job.images, _SAMPLED_IMAGES) * MOST_REGIONS * columns}
        )
        band = 2 * band + regional.memory(columns, job.concepts)
    parts, written = {"band": band, "scores": 4 * rows * job.concepts}, 2 * job.images * job.concepts
    yield Cost("text scores", -(-job.images // rows), parts, written, shrinks_with="rows")


def _run(
    view: int, concepts: Sequence[Concept], regions: Array | None, cluster: Cluster, job: Training
) -> Training:
    job.work.once(
        "text directions", lambda: save(job.data / "text_directions", _read(job.views[view], concepts))
    )
    [usual] = (
        cluster.run("region directions", _fit_regions, [regions], job.work, job, view) if regions else [None]
    )
    evidence, blocks = TextScores(view, usual), list(spans(job.images, job.sizes.rows))
    stored_text_scores(job).declare()
    cluster.run("text scores", _score, blocks, job.work, job, evidence, regions, ConceptTree(concepts))
    return replace(job, evidence=(*job.evidence, evidence))


def _fit_regions(job: Training, view: int, regions: Array) -> float:
    """Store the concepts' directions for regions. Returns the usual excess, which varies by collection."""
    chunks = np.unique(np.linspace(0, (job.images - 1) // REGION_ROWS, _SAMPLED_CHUNKS).astype(int))
    rows = (chunks[:, None] * REGION_ROWS + np.arange(REGION_ROWS)).ravel()
    rows = np.sort(np.random.default_rng(0).permutation(rows[rows < job.images])[:_SAMPLED_IMAGES])
    sample, directions = regions.take(rows, slice(None)), load(job.data / "text_directions")[: -len(BLANKS)]
    for_regions = regional.filtered(directions, sample)
    save(job.data / "region_directions", for_regions[: job.concepts])
    excess = regional_excess(job.arrays[view].vectors(rows), sample.__getitem__, directions, for_regions)
    # In a collection of one kind, such as aerial views, every region suits all its concepts a little.
    return float(max(map(np.median, np.hsplit(excess, [job.concepts]))))


def _read(view: View, concepts: Sequence[Concept]) -> np.ndarray:
    words = [(each.phrases, each.description) for each in concepts]
    return text_directions(words, partial(embedding.embed_texts, view.model or "", weights=view.weights))


def _score(
    job: Training, evidence: TextScores, regions: Array | None, tree: ConceptTree, span: slice
) -> None:
    stored, rows, scores = ArrayCache(job.data, True).get, np.arange(span.start, span.stop), []
    for band in (rows[band] for band in spans(len(rows), CHUNK_ROWS)):
        vectors = job.arrays[evidence.view].vectors(band)
        scores.append(np.float16(evidence.of(vectors, region_reader(regions, band), stored, tree)["text"]))
    stored_text_scores(job)[span] = np.vstack(scores)
