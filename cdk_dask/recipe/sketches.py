"""The default recipe's folds, which keep each family of images together."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cdk_dask.collection.view_rows import ViewArray
from cdk_dask.collection.views import CHUNK_COLUMNS, CHUNK_ROWS, spans
from cdk_dask.recipe.embedding_kernel import unit_rows
from cdk_dask.recipe.families import find_families, find_repeats
from cdk_dask.settings import Settings
from cdk_dask.training.evidence import keyword_keys
from cdk_dask.training.folds import draw_groups
from cdk_dask.training.labelling import Labelling

SKETCH_COLUMNS = 128
BINS_READ = 1024  # over all the histograms: enough to know a copy by, and far less than a pass


def with_families(labelling: Labelling, settings: Settings) -> Labelling:
    """The `labelling` with its groups drawn again, by the `settings`, so that none splits a family."""
    known = labelling.groups >= 0
    rows, families = np.flatnonzero(known), np.zeros(len(known), int)
    words = labelling.keywords.incidence[rows]
    # Images that show the same concepts have the same words for them. Bulk tags come with a further word.
    in_bulk = np.diff(words.indptr) > np.maximum(np.diff(labelling.matches.indptr)[rows], 1)
    tag_sets = np.where(in_bulk, keyword_keys(words), rows.astype(np.uint64))
    sketches = _sketches(labelling.source.arrays(), rows)
    families[rows] = find_families(sketches, tag_sets, labelling.labels[rows])
    groups = draw_groups(known, settings.folds, settings.seed, families)
    repeats = np.zeros(len(known), bool)
    if not labelling.given and any(view.signed for view in labelling.source.views):  # some bins prove no copy
        repeats[rows] = find_repeats(sketches, families[rows], labelling.labels[rows])
    typical = labelling.typical & ~repeats
    return replace(labelling, groups=groups, families=families, repeats=repeats, typical=typical)


def _sketches(arrays: list[ViewArray], rows: np.ndarray) -> np.ndarray:
    """A random projection of the embeddings or, if there is none, of the roots of some bins."""
    arrays = [array for array in arrays if array.view.signed] or arrays
    bins = slice(CHUNK_COLUMNS * max(BINS_READ // CHUNK_COLUMNS // len(arrays), 1))
    sketches, random = np.zeros((len(rows), SKETCH_COLUMNS), np.float32), np.random.default_rng(0)
    for array in arrays:
        width = array.view.columns if array.view.signed else min(array.view.width, bins.stop)
        projection = random.standard_normal((width, SKETCH_COLUMNS), np.float32)
        for band in spans(len(rows), CHUNK_ROWS):
            if array.view.signed:
                values = array.vectors(rows[band])
            else:
                values = unit_rows(np.sqrt(array.histograms(rows[band], bins), dtype=np.float32))
            sketches[band] += values @ projection
    return sketches
