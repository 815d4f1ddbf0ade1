"""Evidence that a picture shows nothing, such as a black frame or a scanned page: it fills few bins.

Such a picture lies far from all photos, where a visual score is only a guess.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cdk_dask.collection.views import KERNEL_COLUMNS, Reader, View, spans
from cdk_dask.store.array_cache import ArrayCache
from cdk_dask.training.evidence import Evidence, Observed

# Doubt starts this far below the usual fullness, in logs or else in deviations, and is whole after `_RAMP`.
_LEAST_GAP, _DEVIATIONS, _RAMP = 1.2, 4, 0.4


class PlainPictures(Evidence, frozen=True):
    """Gives "plain", images x 1, which rises from 0 to 1 as an image's fullness falls below `limit`."""

    limit: float

    def scores(self, arrays: ArrayCache, observed: Observed) -> dict[str, np.ndarray]:
        shortfall = self.limit - fullness(observed.views, observed.images.read)
        return {"plain": (shortfall / _RAMP).clip(0, 1)[:, None]}

    def memory(self, arrays: ArrayCache, rows: int, concepts: int) -> int:
        return 5 * rows * KERNEL_COLUMNS


def plain_limit(fullnesses: np.ndarray) -> float:
    """From the `fullnesses` of some training images."""
    low, usual = np.quantile(fullnesses, [0.16, 0.5]).tolist()
    return usual - max(_LEAST_GAP, _DEVIATIONS * (usual - low))


def fullness(views: Sequence[View], read: Reader) -> np.ndarray:
    """The log of each image's number of filled bins, averaged over the histogram `views` that we `read`."""
    filled = [
        sum(np.count_nonzero(read(number, bins), axis=1) for bins in spans(view.width, KERNEL_COLUMNS))
        for number, view in enumerate(views)
        if not view.signed
    ]
    return np.log1p(filled).mean(axis=0)
