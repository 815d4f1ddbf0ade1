"""A table of true concepts as one matrix, read as `evaluate` reads it."""

import numpy as np

from cdk_dask.collection.truth_blocks import open_truth


def truth_matrix(truth, ids, concepts):
    """Images x concepts, and which images the truth lists: the others are unknown, not negative."""
    with open_truth(truth, lambda rows: list(ids[rows]), len(ids)) as table:
        _, true, listed = zip(*table.about(concepts).blocks(), strict=True)
    return np.vstack(true), np.concatenate(listed)
