"""Context for an image that has none, borrowed from the training images that look most like it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from cdk_dask.collection.views import Reader, View, add_visual_kernel, rows_of, spans
from cdk_dask.paper.svms.scores import ALL
from cdk_dask.store.array_cache import ArrayCache

NEIGHBOURS = 20  # reference images whose keywords an untagged one borrows


def borrow_keywords(
    arrays: ArrayCache, views: Sequence[View], read: Reader, incidence: sparse.csr_array
) -> sparse.csr_array:
    """`incidence`, with each empty row replaced by the mean of its nearest reference images' rows."""
    lenders = arrays.sparse("references/keywords").astype(np.float32)
    bare, count = np.flatnonzero(np.diff(incidence.indptr) == 0), min(NEIGHBOURS, lenders.shape[0])
    nearest = np.empty((len(bare), count), np.intp)
    for band in spans(len(bare), 4096):
        kernel = np.zeros((len(bare[band]), lenders.shape[0]), np.float32)
        add_visual_kernel(
            kernel,
            views,
            rows_of(read, bare[band]),
            lambda n, bins: arrays.get(f"references/view-{n}", ALL, bins),
        )
        nearest[band] = [np.argpartition(-row, count - 1)[:count] for row in kernel]
    shares = np.full(nearest.size, 1 / count, np.float32)
    shape = (incidence.shape[0], lenders.shape[0])
    return (
        incidence + sparse.csr_array((shares, (bare.repeat(count), nearest.ravel())), shape=shape) @ lenders
    )
