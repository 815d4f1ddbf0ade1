"""`explain`: why one image has its score for one concept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cdk_dask.annotations import concept_column
from cdk_dask.api.query import open_query, read_inputs, view_order
from cdk_dask.api.search import where_in
from cdk_dask.archive.roots import Folders, each_photo
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.inputs import Inputs, tags_for
from cdk_dask.collection.view_rows import Images
from cdk_dask.collection.views import spans
from cdk_dask.display import as_html, as_text
from cdk_dask.errors import InputError
from cdk_dask.matching import keywords
from cdk_dask.model.decision import Decision
from cdk_dask.model.model import Model, open_model
from cdk_dask.readers.alignment import match_rows
from cdk_dask.readers.features import open_features
from cdk_dask.readers.sources import PathLike
from cdk_dask.readers.tables import TagTable
from cdk_dask.recipe.shared_text import texts_in, without_texts
from cdk_dask.tags import TagLists

_ROUNDING = 1e-5  # a keyword that moves the score by less is unknown to the model
_KEYWORDS_AT_ONCE = 256
_MARKED = 0.5
_NINTHS = ("top left", "top", "top right", "left", "centre", "right", "bottom left", "bottom", "bottom right")


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`parts` sum to the score of a run, and to the default recipe's log odds, unless `note` says otherwise.

    `keywords` has each `keyword` and its `weight`: how far the context part would fall without it.
    `matched` holds the tags that name the concept.
    `where` is a grid over the whole upright picture, from 0 to 1 where the concept was seen; or None.
    """

    id: str
    concept: str
    score: float
    cutoff: float
    assigned: bool
    parts: dict[str, float]
    keywords: pd.DataFrame
    matched: list[str]
    note: str | None
    where: np.ndarray | None = None

    def to_frame(self) -> pd.DataFrame:
        """Each `part` and its `value`."""
        return pd.DataFrame({"part": list(self.parts), "value": list(self.parts.values())})

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        where = None if self.where is None else self.where.astype(float).round(2).tolist()
        return vars(self) | {"where": where, "keywords": dict(self.keywords.to_dict("split")["data"])}

    def _parts(self) -> list[str | pd.DataFrame]:
        verdict = "assigned" if self.assigned else "not assigned"
        parts: list[str | pd.DataFrame] = [
            f"{self.concept} is {verdict} to {self.id}: score {self.score:.3f}, cut-off {self.cutoff:.3f}.",
            *([self.note] if self.note else []),
            *([f"Tags that name it: {', '.join(self.matched)}."] if self.matched else []),
            *([] if self.where is None else [_in_words(self.where)]),
            self.to_frame(),
        ]
        if self.keywords.empty:
            return [*parts, "No keyword weighs on the context part."]
        return [*parts, "What each keyword adds to the context part:", self.keywords]

    def __repr__(self) -> str:
        return as_text(*self._parts())

    def _repr_html_(self) -> str:
        return as_html(*self._parts())


def explain(
    model: Model | PathLike,
    collection: Collection | PathLike | None = None,
    id: str | int | None = None,
    concept: str | None = None,
    *,
    top: int = 10,
    features: Any = None,
    ids: Any = None,
    tags: Any = None,
    captions: Any = None,
    images: Folders | None = None,
    folder_tags: bool = False,
    imageclef: PathLike | None = None,
    split: str | None = None,
    embedded_by: str | Sequence[str] | Mapping[str, str] | None = None,
) -> Explanation:
    """Explain the score that a `model` gives the image `id` for a `concept`.

    `collection`: where the image is. If it holds only one, no `id` is needed.
    `top`: how many keywords to list, those that weighed most.
    `features`, `ids`, `tags`, `captions`, `images`, `imageclef`, `split`, `embedded_by`,
    `folder_tags`: as for `ingest`.
    """
    model = open_model(model)
    if concept is None:
        raise InputError("name the concept to explain")
    if top < 1:
        raise InputError(f"top must be 1 or more, not {top}")
    column = concept_column(model.concepts, concept)
    source = open_query(
        collection, features, ids, tags, images, imageclef, split, embedded_by, captions, folder_tags
    )
    if isinstance(source, Inputs):
        name, image = _from_inputs(model, source, id)
    else:
        row = _row_of(id, source.ids, str(source.store))
        name, image = source.ids[row], source.block(slice(row, row + 1), view_order(model, source))
    scored = model.score(image)
    counted = replace(image, tags=without_texts(image.tags, [text for text, _ in model.shared_texts]))
    words = counted.tags.flattened().vocabulary
    naming = model.matcher.match_tags(words)[:, [column]]
    return Explanation(
        id=name,
        concept=concept,
        score=float(scored.scores[0, column]),
        cutoff=float(scored.cutoffs[0, column]),
        assigned=bool(Decision().assign(model, scored)[0, column]),
        parts={part: float(values[0, column]) for part, values in scored.parts.items()},
        keywords=_keyword_weights(model, counted, column).head(top),
        matched=[words[tag] for tag in naming.nonzero()[0]],
        note=_note(model, image, column),
        where=where_in(model, image, concept),
    )


def _in_words(where: np.ndarray) -> str:
    """Which ninths of the picture hold most of the marks."""
    rows, columns = np.nonzero(where >= _MARKED)
    if not len(rows):
        return "No part of the picture shows it plainly."
    ninths = 3 * (3 * rows // where.shape[0]) + 3 * columns // where.shape[1]
    marked = np.bincount(ninths, where[rows, columns], 9)
    most = [_NINTHS[n] for n in np.argsort(-marked, kind="stable") if marked[n] >= marked.max() / 2]
    place = "all over" if len(most) > 4 else f"at the {', '.join(most)}"
    return f"Seen {place}, in {len(rows) / where.size:.0%} of the picture."


def _keyword_weights(model: Model, image: Images, column: int) -> pd.DataFrame:
    """By leaving each out, which holds for every kernel, additive in the keywords or not."""
    [words] = keywords(image.tags).to_lists()
    left_out, context = [None, *words], []
    for span in spans(len(left_out), _KEYWORDS_AT_ONCE):
        tags = TagLists.from_lists([word for word in words if word != gone] for gone in left_out[span])
        copies = replace(image.take(np.zeros(len(tags), int)), tags=tags)
        # Only the folds' mean can score other tags than the image had in training.
        context += model.score(copies, held_out=False).parts["context"][:, column].tolist()
    table = pd.DataFrame({"keyword": words, "weight": context[0] - np.array(context[1:])})
    table = table[table["weight"].abs() > _ROUNDING]
    return table.sort_values("weight", key=abs, ascending=False, kind="stable", ignore_index=True)


def _note(model: Model, image: Images, column: int) -> str | None:
    if not model.learned[column]:
        return "No training image was tagged with it, so it has the lowest score whatever the parts."
    if answer := model.answers.matrix(image.keys, model.concepts)[0, column]:
        return f"A correction says that it is {'there' if answer > 0 else 'not there'}, and sets the score."
    notes = [model.text_off.get(model.concepts[column], "")]
    if ignored := texts_in(image.tags, [text for text, _ in model.shared_texts]):
        notes.append(f"Its text {ignored[0]!r} counts for nothing, since unrelated pictures share it.")
    return " ".join(notes).strip() or None


def _from_inputs(model: Model, inputs: Inputs, id: str | int | None) -> tuple[str, Images]:
    """Reads that one image alone."""
    photos = list(each_photo(inputs.roots))
    ids = [photo.id for photo in photos] or inputs.feature_ids()
    row = _row_of(id, ids, inputs.label)
    if inputs.table is not None:
        tags = tags_for(inputs.table, ids).take(slice(row, row + 1))
        inputs = replace(inputs, tables={"tags": TagTable(None, tags, inputs.table.label)})
    if not photos:
        sources = zip(model.views, inputs.sources_for(model.views, str(model.store)), strict=True)
        features = {
            view.name: open_features(next(source.blocks(1, row, row + 1))) for view, source in sources
        }
        inputs = replace(inputs, features=features, ids=[ids[row]], embedded_by={})
    return ids[row], read_inputs(model, inputs, photos[row : row + 1])[1]


def _row_of(id: str | int | None, ids: list[str], owner: str) -> int:
    """An id may be spelled as in a tag table, such as without its extension."""
    if id is None:
        if len(ids) != 1:
            raise InputError(f"{owner} has {len(ids):,} images; give the id of the one to explain")
        return 0
    rows = match_rows(TagTable([str(id)], TagLists.empty(1), owner), ids)
    if rows.max() < 0:
        raise InputError(f"{owner} has no image {str(id)!r}; its ids are like {ids[0]!r}")
    return int(rows.argmax())
