"""Each concept's best images, and the tags that are likely to be missing or wrong."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cdk_dask.annotations import Annotations, concept_column
from cdk_dask.api.annotate import annotation_blocks
from cdk_dask.api.questions import Questions
from cdk_dask.api.review_result import JUDGED, LISTS, QUESTION, Review
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.views import spans
from cdk_dask.errors import InputError
from cdk_dask.model.decision import Decision
from cdk_dask.model.model import Model, open_model
from cdk_dask.readers.corrections import ANSWER
from cdk_dask.readers.sources import PathLike
from cdk_dask.readers.truth import truth_matrix
from cdk_dask.writers import check_apart, check_output, table_format

_SIGNS = {"top": 1, "missing": 1, "wrong": -1}  # the lower its score, the likelier that a tag is wrong
_BLOCK_ROWS = 16_384
_ASKED_CELLS = 30_000_000  # of more images x concepts, the questions come from an even sample of the images


def review(
    model: Model | PathLike,
    collection: Collection | PathLike,
    *,
    limit: int | None = None,
    ask: int | None = None,
    out: PathLike | None = None,
    truth: Any = None,
    overwrite: bool = False,
    **cluster: Any,
) -> Review:
    """The tags of a `collection` that a `model` takes for missing or wrong, over all concepts.

    `limit`: the length of each of the two lists; by default 100.
    `ask`: in place of those lists, this many questions: those whose answers would help most.
    `out`: a CSV or Parquet file for the table, to fill in and give to `train` as `corrections`.
    `truth`: a table of true concepts. It only measures the lists.
    `overwrite`: replace `out`.
    `cluster`: the arguments of `connect`.
    """
    model, source = open_model(model), Collection(collection)
    if ask is not None and (limit is not None or truth is not None):
        raise InputError("--limit and --truth belong to the two lists, and have no effect with --ask")
    limit = 100 if limit is None else limit
    _check_length(*(("limit", limit) if ask is None else ("ask", ask)))
    if out is not None:
        check_apart(out, [model, source, truth])
        check_output(out, table_format(out), overwrite)
    elif overwrite:
        raise InputError("--overwrite has no effect without --out")
    if ask is None and not source.tags.tagged.any():
        raise InputError(f"{source.store} has no tags to review; --ask N chooses questions without any")
    known = None if truth is None else truth_matrix(truth, source.ids, model.concepts)
    with closing(_annotated(model, source, cluster)) as blocks:
        if ask is None:
            cells = _best_cells(blocks, model, source, max(limit, JUDGED), None)
            parts = [cells[name].head(limit).assign(list=name, **{ANSWER: ""}) for name in LISTS]
        else:
            parts = [_questions(blocks, model, source, ask).assign(list=QUESTION, **{ANSWER: ""})]
    table = pd.concat([*parts, _earlier_answers(model, source)], ignore_index=True)
    named = _named(table, model, source).assign(tags=source.tags.take(table["row"].to_numpy()).to_lists())
    counts = {} if known is None else {name: _judged(name, cells[name], *known) for name in LISTS}
    result = Review(named[["list", "id", "concept", "score", ANSWER, "tags"]], counts)
    if out is not None:
        result.write(out, overwrite)
    return result


def search(
    model: Model | PathLike, collection: Collection | PathLike, concept: str, top: int = 20, **cluster: Any
) -> pd.DataFrame:
    """The `top` images of a `collection` for one `concept` of a `model`. `cluster` is as for `connect`.

    Returns each one's `id`, `score`, `assigned` and `tags`, best first.
    """
    model, source = open_model(model), Collection(collection)
    _check_length("top", top)
    column = concept_column(model.concepts, concept)
    if not model.learned[column]:
        raise InputError(f"{model.store} cannot search for {concept!r}: no training image was tagged with it")
    with closing(_annotated(model, source, cluster)) as blocks:
        found = pd.concat(block.top(concept, top) for block in blocks)
    found = found.sort_values("score", ascending=False, kind="stable", ignore_index=True).head(top)
    return found.assign(tags=source.tags.take(pd.Index(source.ids).get_indexer(found["id"])).to_lists())


def shortlists(
    annotations: Annotations, model: Model, collection: Collection, k: int, matches: Any = None
) -> dict[str, pd.DataFrame]:
    """The `concept`, `id` and `score` of each concept's `k` "top" images and "missing" and "wrong" tags.

    `annotations` are the model's, of the whole collection. Each list has the most confident first. A tag can
    be missing only from an image that has others, and a pair that was corrected is not doubted again.
    `matches` spares matching the tags, if the caller has done that.
    """
    _check_length("k", k)
    if list(annotations.ids) != collection.ids or list(annotations.concepts) != model.concepts:
        raise InputError(f"these are not the annotations of {collection.store} by {model.store}")
    blocks = (annotations[rows] for rows in spans(len(annotations), _BLOCK_ROWS))
    return {
        name: _named(cells, model, collection)[["concept", "id", "score"]]
        for name, cells in _best_cells(blocks, model, collection, k, matches).items()
    }


def _check_length(name: str, length: int) -> None:
    if length < 1:
        raise InputError(f"{name} must be 1 or more, not {length}")


def _annotated(model: Model, source: Collection, cluster: dict[str, Any]) -> Generator[Annotations]:
    return annotation_blocks(model, source, Decision(), None, cluster)


def _questions(blocks: Iterable[Annotations], model: Model, source: Collection, count: int) -> pd.DataFrame:
    step, start, kept = -(-len(source) * len(model.concepts) // _ASKED_CELLS), 0, []
    for block in blocks:
        kept.append([part[-start % step :: step].copy() for part in (block.scores, block.assigned)])
        start += len(block)
    scores, assigned = map(np.vstack, zip(*kept, strict=True))
    asked = Questions(model, source, scores, assigned, np.arange(0, len(source), step)).next(count)
    row, column = np.array(asked, int).reshape(-1, 2).T
    return pd.DataFrame({"row": row * step, "column": column, "score": scores[row, column]})


def _best_cells(
    blocks: Iterable[Annotations], model: Model, source: Collection, k: int, matches: Any
) -> dict[str, pd.DataFrame]:
    """Each list's `row`, `column` and `score`, with `k` rows a concept at most."""
    matches = model.matcher.match(source.tags) if matches is None else sparse.csr_array(matches)
    tagged, learned, answered = (
        source.tags.tagged,
        model.learned,
        model.answers.matrix(source.keys, model.concepts),
    )
    best: dict[str, pd.DataFrame] = {}
    rows = slice(0, 0)
    for block in blocks:
        rows = slice(rows.stop, rows.stop + len(block))
        match, doubted = matches[rows].toarray(), learned & (answered[rows].toarray() == 0)
        eligible = {
            "top": learned,
            "missing": doubted & tagged[rows, None] & ~match,
            "wrong": doubted & match,
        }
        for name, sign in _SIGNS.items():
            row, column = _greatest(np.where(eligible[name], sign * block.scores, -np.inf), k)
            found = pd.DataFrame(
                {"row": row + rows.start, "column": column, "score": block.scores[row, column]}
            )
            merged = pd.concat([best.get(name), found]).sort_values(
                "score", ascending=sign < 0, kind="stable"
            )
            best[name] = merged.groupby("column").head(k).reset_index(drop=True)
    return best


def _greatest(merit: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
    """Each column's `k` greatest finite cells, and any that tie with them."""
    place = max(len(merit) - k, 0)
    return np.nonzero((merit >= np.partition(merit, place, axis=0)[place]) & np.isfinite(merit))


def _earlier_answers(model: Model, source: Collection) -> pd.DataFrame:
    row, column, answers = sparse.find(model.answers.matrix(source.keys, model.concepts))
    words = np.where(answers > 0, "yes", "no")
    return pd.DataFrame({"row": row, "column": column, "list": "reviewed", ANSWER: words})


def _named(cells: pd.DataFrame, model: Model, source: Collection) -> pd.DataFrame:
    return cells.assign(
        concept=pd.Series(np.array(model.concepts, object)[cells["column"]], dtype=str),
        id=pd.Series([source.ids[row] for row in cells["row"]], dtype=str),
    )


def _judged(name: str, cells: pd.DataFrame, truth: np.ndarray, listed: np.ndarray) -> tuple[int, int]:
    """Of a list's first rows, how many are right, and how many the truth can speak of."""
    row, column = cells.head(JUDGED)[["row", "column"]].to_numpy().T
    known = listed[row] & (truth.sum(axis=0)[column] > 0)
    return int((known & (truth[row, column] == (name == "missing"))).sum()), int(known.sum())
