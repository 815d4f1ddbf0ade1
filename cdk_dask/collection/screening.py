"""Features that would train without complaint, and give nonsense."""

from __future__ import annotations

import logging

import numpy as np

from cdk_dask.collection.collection import Collection
from cdk_dask.collection.view_rows import ViewArray
from cdk_dask.collection.views import CHUNK_ROWS, View, spans
from cdk_dask.errors import InputError

log = logging.getLogger("cdk_dask")
_SAMPLE = 256
# Up to four columns drown the others if they hold this share of a row, each this many times the others' mean.
_MOST_HUGE, _HUGE_SHARE, _HUGE_RATIO = 4, 0.8, 100


def screen_features(source: Collection) -> None:
    """Refuse a view that a few huge columns drown, and a collection whose views all say nothing."""
    blank = []
    for view, array in zip(source.views, source.arrays(), strict=True):
        # The first rows clear nearly every view. Only a suspect costs a look at the whole collection.
        first = array.histograms(slice(_SAMPLE))
        if source.manifest.pixels is None and not view.model and _huge_columns(view, first):
            spread = np.linspace(0, len(source) - 1, _SAMPLE).astype(int)
            if huge := _huge_columns(view, array.histograms(spread)):
                raise InputError(
                    f"{source.store}: in the view {view.name!r}, {' and '.join(huge)} would drown the "
                    "other columns, as a time stamp or an id does. Take that out of the features or scale it "
                    "down, and ingest them again"
                )
        if _is_constant(array, first[:1]):
            blank.append(view.name)
    cause = f"every image has the same {' and '.join(map(repr, blank))} once its row is scaled to sum 1"
    if len(blank) == len(source.views):
        raise InputError(f"{source.store}: the features carry nothing to learn from, since {cause}")
    if blank:
        log.warning("%s: %s, so that view carries nothing", source.store, cause)


def _huge_columns(view: View, rows: np.ndarray) -> list[str]:
    shares = (rows * view.unit).reshape(len(rows), -1, view.columns).sum(axis=1)
    shares = shares[shares.any(axis=1)]
    means = shares.sum(axis=0) / max(len(shares), 1)
    order = np.argsort(-means)
    for count in range(1, min(_MOST_HUGE, view.columns // 2) + 1):
        top, rest = order[:count], order[count:]
        if means[top].sum() >= _HUGE_SHARE and means[top[-1]] >= _HUGE_RATIO * means[rest].mean():
            if (shares[:, top] > 0).mean() < 0.9:  # common words of a sparse histogram
                break
            names = view.headings.split("\t")
            return [
                f"the column {names[c]!r}" if view.headings else f"column {c + 1:,} (from 1)" for c in top
            ]
    return []


def _is_constant(array: ViewArray, first: np.ndarray) -> bool:
    bands = [slice(0, _SAMPLE), *spans(len(array), CHUNK_ROWS)]
    return all(np.allclose(array.histograms(band), first, rtol=1e-4) for band in bands)
