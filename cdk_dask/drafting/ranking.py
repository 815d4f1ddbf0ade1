"""Ranks a collection's keywords as concepts, and joins those that mean the same."""

import re

import numpy as np

from cdk_dask.drafting.candidates import FEWEST_IMAGES, Wording, frequent_keywords, is_doubtful
from cdk_dask.drafting.held_back import Judge
from cdk_dask.drafting.kinds import Kind
from cdk_dask.drafting.predictability import areas_under_curve, left_out_scores
from cdk_dask.drafting.things import ImageTextView
from cdk_dask.matching import Concept, Matcher
from cdk_dask.matching.twins import has_word
from cdk_dask.tags import TagLists

_CANDIDATES = 1500
_PLAIN_LEVEL = re.compile(
    r"\w[^:：,;，；、|@#\t\n]{0,99}(?<![\"'])"
)  # with nothing that a concept file reads
_SHORTLIST = 2  # keywords looked at closely, for each concept asked for

# A keyword's merit is its area under the curve beyond a bar, times a weight and the root of its images.
# Praise leans a little towards some subjects, so a word that no dictionary has must do better.
_BAR_AND_WEIGHT = {
    Wording.NOUN: (0.62, 1.0),
    Wording.QUALITY: (0.62, 0.5),
    Wording.OTHER: (0.72, 1.0),
    Wording.RUN_TOGETHER: (0.72, 0.25),
}
_BEYOND_CHANCE = 2  # standard errors
_FEWEST_RUN_TOGETHER = 12  # images; on fewer, an award can lean towards one subject by chance

# The cosine from which two texts mean the same, by how many are English. Words of one language lie closer.
_SAME_MEANING = np.array([0.78, 0.58, 0.88])
_SAME_PICTURES = 0.5  # the least correlation of two such keywords' scores
_ALMOST_ALWAYS = 0.8


def keyword_concepts(
    tags: TagLists, kernel: np.ndarray, count: int, view: ImageTextView | None, judge: Judge
) -> tuple[list[Concept], dict[str, Kind]]:
    """The best `count` concepts in `tags`, or fewer, and the keywords that the `judge` kept from among them.

    `kernel` compares the same images by their pixels, and `view` has them too, if there is one.
    """
    candidates = frequent_keywords(tags, max(_CANDIDATES, count))
    if judge.kinds.writes_english:
        candidates = {
            name: w for name, w in candidates.items() if judge.path_of(name) or not is_doubtful(name, w)
        }
    labels = Matcher.from_concepts(map(Concept, candidates)).match(tags).toarray()
    scores = left_out_scores(kernel, labels)
    areas = areas_under_curve(scores, labels)
    best, held = _shortlist(
        _by_merit(areas, labels, list(candidates.values())), list(candidates), count, judge
    )
    if not best:
        return [], held
    names = np.array(list(candidates))[best].tolist()
    labels, scores, areas = labels[:, best], scores[:, best], areas[best]
    wordings = [candidates[name] for name in names]
    english = np.array([wording in (Wording.NOUN, Wording.QUALITY) for wording in wordings], int)
    if view is None:
        same = _always_together(labels) & (english[:, None] + english < 2)
    else:
        meanings = view.meanings(names)
        same = meanings @ meanings.T >= _SAME_MEANING[english[:, None] + english]
        # The model knows what an English word looks like, even where few images have it to learn from.
        areas = np.where(english, (areas + areas_under_curve(view.pictures @ meanings.T, labels)) / 2, areas)
    paths = list(map(judge.path_of, names))
    filed = np.array(list(map(bool, paths)))
    # What the owner files apart stays apart, and two forms of one word are one whatever the pictures say.
    likeness = (same & ~np.outer(filed, filed)) * np.corrcoef(scores.T)
    likeness[np.array([[has_word([one], other) for one in names] for other in names])] = 1
    synonyms: dict[int, list[str]] = {}
    for keyword in _by_merit(areas, labels, wordings):
        head = max(synonyms, key=likeness[keyword].__getitem__, default=None)
        if head is not None and likeness[keyword, head] >= _SAME_PICTURES:
            if wordings[keyword] != Wording.RUN_TOGETHER:
                synonyms[head].append(names[keyword])
        elif len(synonyms) < count:
            synonyms[keyword] = []
    drafted = []
    for head, others in synonyms.items():
        path = paths[head] if all(map(_PLAIN_LEVEL.fullmatch, paths[head])) else ()
        drafted.append(Concept(names[head], tuple(others), path=path and (*path[:-1], names[head])))
    return drafted, held


def _shortlist(
    ranked: np.ndarray, names: list[str], count: int, judge: Judge
) -> tuple[list[int], dict[str, Kind]]:
    """The first of the `ranked` keywords that can be seen, and why the others among them cannot."""
    kept: list[int] = []
    held: dict[str, Kind] = {}
    wanted = int(_SHORTLIST * count) + 1
    while len(kept) < wanted and len(ranked):
        batch, ranked = np.split(ranked, [wanted - len(kept)])
        for keyword, kind in zip(batch.tolist(), judge.reasons([(names[at],) for at in batch]), strict=True):
            if kind:
                held[names[keyword]] = kind
            else:
                kept.append(keyword)
    return kept, held


def _by_merit(areas: np.ndarray, labels: np.ndarray, wordings: list[Wording]) -> np.ndarray:
    """The numbers of the keywords that the pixels predict, the best first."""
    bars, weights = np.reshape([_BAR_AND_WEIGHT[wording] for wording in wordings], (-1, 2)).T
    images = labels.sum(axis=0)
    fewest = [_FEWEST_RUN_TOGETHER if each is Wording.RUN_TOGETHER else FEWEST_IMAGES for each in wordings]
    # By chance alone, the area for n images has a variance of about 1 / (12 n).
    sound = (areas > bars) & (images >= fewest) & ((areas - 0.5) * np.sqrt(12 * images) >= _BEYOND_CHANCE)
    order = np.argsort((bars - areas) * weights * np.sqrt(images), kind="stable")
    return order[sound[order]]


def _always_together(labels: np.ndarray) -> np.ndarray:
    """Keywords x keywords: as in a catalogue that is kept in two languages."""
    comes_with = labels.T @ labels.astype(np.float32) >= _ALMOST_ALWAYS * labels.sum(axis=0)
    return comes_with & comes_with.T
