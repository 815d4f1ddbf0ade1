"""What the ingest tests look at in a store."""

from pathlib import Path

import numpy as np


def histograms(collection):
    return {array.view.name: array.histograms() * array.view.unit for array in collection.arrays()}


def assert_same(one, other):
    assert (one.ids, one.views) == (other.ids, other.views)
    assert list(map(set, one.tags.to_lists())) == list(map(set, other.tags.to_lists()))
    np.testing.assert_array_equal(one.fingerprints, other.fingerprints)
    np.testing.assert_equal(histograms(one), histograms(other))


def written(folder, pattern="*"):
    """Each file with its inode and time, which change when it is written again."""
    files = (file for file in Path(folder).rglob(pattern) if file.is_file())
    return {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in files}
