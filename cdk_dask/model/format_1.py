"""All that is needed only to read a model of format 1. A collection of that format needs nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.collection.views import rows_of
from cdk_dask.paper.svms.evidence import FoldSvms
from cdk_dask.paper.svms.scores import Links
from cdk_dask.store import Folder, load, load_sparse
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.evidence import Observed


class FoldTableSvms(FoldSvms, frozen=True):
    """A few added concepts, which kept each fold's tables in place of held-out scores."""

    def held_out_visual(self, arrays: ArrayCache, observed: Observed, rows: np.ndarray) -> np.ndarray:
        folds = ArrayCache(arrays.folder / "folds")
        groups = folds.get("groups")[observed.training_rows[rows]]
        members = [np.flatnonzero(groups == fold) for fold in range(len(folds.get("intercepts")))]
        scorer = self.scorer(arrays, folds, len(observed.concepts))
        return scorer.scores(rows_of(observed.images.read, rows), Links.none(len(rows)), members)


def upgraded(contents: dict[str, Any]) -> dict[str, Any]:
    """The manifest as it would be written today. The arrays stay as they are."""
    renamed = {"calibration": "calibration of visual and keywords"}
    shared = {renamed.get(name, name): values for name, values in contents["shared"].items()}
    return contents | {"sets": list(map(_set_entry, contents["parts"])), "shared": shared, "answers": None}


def answers_by_key(folder: Folder, names: Sequence[str]) -> Iterator[tuple[int, str, bool]]:
    """Each answer in one set's folder: the image's key, the concept, and whether it is there."""
    rows, columns, signs = sparse.find(load_sparse(folder / "held_out" / "corrected"))
    keys = load(folder / "held_out" / "keys")[rows].tolist() if len(rows) else []
    return (
        (key, names[column], bool(sign > 0)) for key, column, sign in zip(keys, columns, signs, strict=True)
    )


def _set_entry(part: dict[str, Any]) -> dict[str, Any]:
    svms = {
        "kind": "FoldTableSvms" if part.get("deferred") else "FoldSvms",
        "terms": [term | {"view": term["source"]} for term in part["channels"] if term["source"] >= 0],
        "compact": part["compact"],
        "exponential": part["channels"][0]["exponential"],
        "keyword_weights": part["context"] == "map",
        "landmarks": part["landmarks"],
    }
    if part["context"] != "keywords":
        return part | {"evidence": [svms], "combination": {"kind": "Margin"}}
    return part | {"evidence": [svms, {"kind": "KeywordModels"}], "combination": _probability(part)}


def _probability(part: dict[str, Any]) -> dict[str, Any]:
    """Its calibration was a table with a row a concept, and its slopes were those of standardised scores."""
    table = np.array(part["calibration"]).T
    means, scales, (base, visual, keywords, untagged_base, untagged_visual, rate, bonus) = np.split(
        table, [2, 4]
    )
    slopes = np.array([[untagged_visual, visual], [0 * keywords, keywords]]) * scales[:, None]
    return {
        "kind": "Probability",
        "base": [untagged_base.tolist(), base.tolist()],
        "centres": dict(zip(("visual", "keywords"), means.tolist(), strict=True)),
        "slopes": dict(zip(("visual", "keywords"), slopes.tolist(), strict=True)),
        "rate": rate.tolist(),
        "bonus": bonus.tolist(),
    }
