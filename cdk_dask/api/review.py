"""Each concept's best images, and the tags that are likely to be missing or wrong."""

from __future__ import annotations

import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cdk_dask.annotations import Annotations, Blockwise, concept_column
from cdk_dask.answers.tables import ANSWER, QUESTION
from cdk_dask.api.annotate import annotation_blocks
from cdk_dask.api.asking import questions
from cdk_dask.api.best_cells import Eligible, best_cells
from cdk_dask.api.query import view_order
from cdk_dask.api.review_result import JUDGED, LISTS, Review
from cdk_dask.api.search import text_scores_of
from cdk_dask.cluster import check_keywords
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.truth_blocks import TruthBlocks, open_truth
from cdk_dask.collection.views import spans
from cdk_dask.errors import InputError
from cdk_dask.model.decision import Decision
from cdk_dask.model.model import Model, open_model
from cdk_dask.readers.sources import PathLike
from cdk_dask.recipe.text import text_view
from cdk_dask.writers import check_apart, check_output, table_format

log = logging.getLogger("cdk_dask")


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
    check_keywords(cluster)
    if ask is not None and (limit is not None or truth is not None):
        raise InputError("--limit and --truth belong to the two lists, and have no effect with --ask")
    limit = 100 if limit is None else limit
    _check_length(*(("limit", limit) if ask is None else ("ask", ask)))
    if out is not None:
        check_apart(out, [model, source, truth])
        check_output(out, table_format(out), overwrite)
    elif overwrite:
        raise InputError("--overwrite has no effect without --out")
    if ask is None and not source.manifest.tagged:
        raise InputError(f"{source.store} has no tags to review; --ask N chooses questions without any")
    with ExitStack() as stack:
        known = None
        if truth is not None:
            listed = stack.enter_context(open_truth(truth, source.rows.ids_at, len(source)))
            listed.fit.check()
            known = listed.about(model.concepts)
        counts = {}
        if ask is None:
            blocks = stack.enter_context(closing(_annotated(model, source, cluster)))
            cells = best_cells(_doubts(blocks, model, source), max(limit, JUDGED))
            parts = [cells[name].head(limit).assign(list=name, **{ANSWER: ""}) for name in LISTS]
            counts = {name: _judged(name, cells[name], known) for name in LISTS} if known else {}
        else:
            parts = [_questions(model, source, ask).assign(list=QUESTION, **{ANSWER: ""})]
    table = pd.concat([*parts, _earlier_answers(model, source)], ignore_index=True)
    named = _named(table, model, source).assign(tags=source.rows.tags_at(table["row"].to_numpy()).to_lists())
    result = Review(named[["list", "id", "concept", "score", ANSWER, "tags"]], counts)
    if out is not None:
        result.write(out, overwrite)
    return result


def search(
    model: Model | PathLike, collection: Collection | PathLike, concept: str, top: int = 20, **cluster: Any
) -> pd.DataFrame:
    """The `top` images of a `collection` for one `concept` of a `model`, or for any other words.

    Returns each one's `id`, `score` and `tags`, best first, and for a concept whether it is `assigned`. Other
    words need pictures that an image-text model described. `cluster` is as for `connect`.
    """
    model, source = open_model(model), Collection(collection)
    _check_length("top", top)
    if concept not in model.concepts and text_view(source.views) is not None:
        check_keywords(cluster)
        return _by_words(source, concept, top)
    try:
        column = concept_column(model.concepts, concept)
    except InputError as error:
        raise InputError(f"{error} Other words need pictures that an image-text model described.") from None
    if not model.learned[column]:
        raise InputError(f"{model.store} cannot search for {concept!r}: no training image was tagged with it")
    with closing(_annotated(model, source, cluster)) as blocks:
        wanted = np.arange(len(model.concepts)) == column
        found = best_cells(((block, {"top": wanted}) for block in blocks), top)["top"]
    tags = source.rows.tags_at(found["row"].to_numpy()).to_lists()
    return found[["id", "score", "assigned"]].assign(tags=tags)


def _by_words(source: Collection, text: str, top: int) -> pd.DataFrame:
    log.info("%r is not one of the model's concepts, so the pictures are compared with these words", text)
    scores = text_scores_of(source, text)
    rows = np.argsort(-scores, kind="stable")[:top]
    tags = source.rows.tags_at(rows).to_lists()
    return pd.DataFrame({"id": source.rows.ids_at(rows), "score": scores[rows], "tags": tags})


def shortlists(
    annotations: Blockwise, model: Model, collection: Collection, k: int
) -> dict[str, pd.DataFrame]:
    """Each concept's `k` "top" images and "missing" and "wrong" tags, as `best_cells` gives them.

    `annotations` are the `model`'s, of the whole `collection`. A tag can be missing only from an image that
    has others, and a pair that was corrected is not doubted again.
    """
    _check_length("k", k)
    if list(annotations.concepts) != model.concepts or not annotations.has_ids(collection.rows):
        raise InputError(f"these are not the annotations of {collection.store} by {model.store}")
    return best_cells(_doubts(annotations.blocks("choose images"), model, collection), k)


def _check_length(name: str, length: int) -> None:
    if length < 1:
        raise InputError(f"{name} must be 1 or more, not {length}")


def _annotated(model: Model, source: Collection, cluster: dict[str, Any]) -> Generator[Annotations]:
    return annotation_blocks(model, source, Decision(), None, cluster)


def _questions(model: Model, source: Collection, count: int) -> pd.DataFrame:
    (rows, columns), order, scores = questions(model, source, count), view_order(model, source), []
    for span in spans(len(rows), 1024):
        scores += (
            model.score(source.images(rows[span], order))
            .scores[range(len(rows[span])), columns[span]]
            .tolist()
        )
    return pd.DataFrame({"row": rows, "column": columns, "score": np.array(scores, np.float32)})


def _doubts(blocks: Iterable[Annotations], model: Model, source: Collection) -> Iterator[Eligible]:
    rows, matcher, learned = slice(0, 0), model.matcher, model.learned
    for block in blocks:
        rows = slice(rows.stop, rows.stop + len(block))
        tags, answered = (
            source.rows.tags_at(rows),
            model.answers.matrix(source.rows.keys[rows], model.concepts),
        )
        match, doubted = matcher.match(tags).toarray(), learned & (answered.toarray() == 0)
        yield (
            block,
            {"top": learned, "missing": doubted & tags.tagged[:, None] & ~match, "wrong": doubted & match},
        )


def _earlier_answers(model: Model, source: Collection) -> pd.DataFrame:
    keys, found = source.rows.keys, []
    for block in source.rows.blocks:
        row, column, answers = sparse.find(model.answers.matrix(keys[block], model.concepts))
        found.append((block.start + row.astype(int), column, answers))
    row, column, answers = map(np.concatenate, zip(*found, strict=True))
    words = np.where(answers > 0, "yes", "no")
    return pd.DataFrame({"row": row, "column": column, "list": "reviewed", ANSWER: words})


def _named(cells: pd.DataFrame, model: Model, source: Collection) -> pd.DataFrame:
    return cells.assign(
        concept=pd.Series(np.array(model.concepts, object)[cells["column"]], dtype=str),
        id=pd.Series(source.rows.ids_at(cells["row"].to_numpy()), dtype=str),
    )


def _judged(name: str, cells: pd.DataFrame, truth: TruthBlocks) -> tuple[int, int]:
    """Of a list's first rows, how many are right, and how many the truth can speak of."""
    true, known = truth.says(*cells.head(JUDGED)[["row", "column"]].to_numpy().T)
    return int((known & (true == (name == "missing"))).sum()), int(known.sum())
