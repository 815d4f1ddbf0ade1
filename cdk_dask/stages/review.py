"""Each concept's best images, and the tags that are likely to be missing or wrong."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from cdk_dask.annotations import Annotations
from cdk_dask.concepts import Matcher
from cdk_dask.errors import InputError
from cdk_dask.stages.collection import Collection
from cdk_dask.stages.model import Model
from cdk_dask.stages.views import spans

_SIGNS = {"top": 1, "missing": 1, "wrong": -1}  # the lower its score, the likelier that a tag is wrong
_BLOCK_ROWS = 16_384


def shortlists(
    annotations: Annotations, model: Model, collection: Collection, k: int
) -> dict[str, pd.DataFrame]:
    """The `concept`, `id` and `score` of each concept's `k` "top" images and "missing" and "wrong" tags.

    `annotations` are the model's, of the whole collection. Each list has the most confident first. A tag can
    be missing only from an image that has others, and a pair that was corrected is not doubted again.
    """
    if list(annotations.ids) != collection.ids or list(annotations.concepts) != model.concepts:
        raise InputError(f"these are not the annotations of {collection.store} by {model.store}")
    blocks = (annotations[rows] for rows in spans(len(annotations), _BLOCK_ROWS))
    return _shortlists(blocks, model, collection, k)


def _shortlists(
    blocks: Iterable[Annotations], model: Model, collection: Collection, k: int
) -> dict[str, pd.DataFrame]:
    if k < 1:
        raise InputError(f"a list must have 1 row or more, not {k}")
    matches = Matcher.from_json(model.each("forms")).match(collection.tags)
    tagged, learned = collection.tags.tagged, np.array(model.each("positives")) > 0
    best: dict[str, pd.DataFrame] = {}
    rows = slice(0, 0)
    for block in blocks:
        rows = slice(rows.stop, rows.stop + len(block))
        match, doubted = matches[rows].toarray(), learned & ~_corrected(model, collection.keys[rows])
        eligible = {
            "top": learned,
            "missing": doubted & tagged[rows, None] & ~match,
            "wrong": doubted & match,
        }
        for name, sign in _SIGNS.items():
            found = _candidates(np.where(eligible[name], sign * block.scores, -np.inf), rows.start, k)
            merged = pd.concat([best.get(name), found]).sort_values("merit", ascending=False, kind="stable")
            best[name] = merged.groupby("column").head(k)
    return {
        name: pd.DataFrame(
            {
                "concept": pd.Series(np.array(model.concepts, object)[found["column"]], dtype=str),
                "id": pd.Series([collection.ids[row] for row in found["row"]], dtype=str),
                "score": _SIGNS[name] * found["merit"].to_numpy(),
            }
        )
        for name, found in best.items()
    }


def _candidates(merit: np.ndarray, first_row: int, k: int) -> pd.DataFrame:
    """Each column's `k` greatest finite cells, and any that tie with them."""
    place = max(len(merit) - k, 0)
    least = np.partition(merit, place, axis=0)[place]
    rows, columns = np.nonzero((merit >= least) & np.isfinite(merit))
    return pd.DataFrame({"row": rows + first_row, "column": columns, "merit": merit[rows, columns]})


def _corrected(model: Model, keys: np.ndarray) -> np.ndarray:
    found = {folder: part._corrections(part._training_rows(keys)) for folder, part in model.parts.items()}
    return np.column_stack([found[folder][:, column] != 0 for folder, column in model._places])
