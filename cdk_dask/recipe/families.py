"""Copies, bursts and photos that were tagged in bulk. In one fold, they cannot vouch for each other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cdk_dask.collection.view_rows import ViewArray
from cdk_dask.collection.views import CHUNK_COLUMNS, CHUNK_ROWS, spans
from cdk_dask.recipe.embeddings import unit_rows
from cdk_dask.settings import Settings
from cdk_dask.training.evidence import keyword_keys
from cdk_dask.training.folds import draw_groups
from cdk_dask.training.labelling import Labelling

SKETCH_COLUMNS = 128  # of the random projection by which images are compared
BINS_READ = 1024  # over all the histograms: enough to know a copy by, and far less than a pass
# The cosine that links two images, and the most images that such links may join. Loose links form chains.
LIKENESS = ((0.98, np.inf), (0.9, 200), (0.8, 20))
LARGEST_SHARE = 0.1  # of the collection: more would not fit in a fold
FEW = 4  # a family of this size is always allowed
COMPARED_WHOLE = 2048  # more images than this are compared only within the leaves of random trees
LEAF, TREES = 512, 4  # a leaf's images, and the trees: a near-copy shares a leaf in most


def with_families(labelling: Labelling, settings: Settings) -> Labelling:
    """The `labelling` with its groups drawn again, by the `settings`, so that none splits a family."""
    known = labelling.groups >= 0
    rows, families = np.flatnonzero(known), np.zeros(len(known), int)
    sketches = sketch(labelling.source.arrays(), rows)
    families[rows] = find_families(sketches, _tag_sets(labelling)[rows], labelling.labels[rows])
    groups = draw_groups(known, settings.folds, settings.seed, families)
    repeats = np.zeros(len(known), bool)
    if not labelling.given and any(view.signed for view in labelling.source.views):  # some bins prove no copy
        repeats[rows] = find_repeats(sketches, families[rows], labelling.labels[rows])
    typical = labelling.typical & ~repeats
    sources = np.where(known, rows[families], 0)
    labelling = replace(labelling, groups=groups, families=families, repeats=repeats, typical=typical)
    return replace(labelling, sources=_sources(labelling.keeping(labelling.keyword_uses > 1), sources))


def _tag_sets(labelling: Labelling) -> np.ndarray:
    """A number for each image, which those that were tagged in bulk share."""
    words = labelling.keywords.incidence
    # Images that show the same concepts have the same words for them. Bulk tags come with a further word.
    in_bulk = np.diff(words.indptr) > np.maximum(np.diff(labelling.matches.indptr), 1)
    return np.where(in_bulk, keyword_keys(words), np.arange(len(in_bulk), dtype=np.uint64))


def _sources(labelling: Labelling, families: np.ndarray) -> np.ndarray:
    """The first image of each one's bulk tagging, however large, or else of its family."""
    _, first, same, sizes = np.unique(_tag_sets(labelling), True, True, True)
    return np.where(sizes[same] > 1, first[same], families)


def sketch(arrays: list[ViewArray], rows: np.ndarray) -> np.ndarray:
    """A random projection of the embeddings, or else of the roots of some bins: centred, and of length 1."""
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
    sketches -= sketches.mean(axis=0)
    sketches /= np.sqrt(np.einsum("ij,ij->i", sketches, sketches)).clip(1e-6)[:, None]
    return sketches


def find_families(sketches: np.ndarray, tag_sets: np.ndarray, labels: sparse.csr_array) -> np.ndarray:
    """For each image, the number of the first image of its family.

    `sketches` has a short unit vector for each image. Images with one number in `tag_sets`
    were tagged together. No family holds most of a column of `labels`, or no fold could learn that concept.
    """
    count = len(sketches)
    likeness = _alike(sketches)
    _, first, same = np.unique(tag_sets, return_index=True, return_inverse=True)
    links = [*zip(likeness, (most for _, most in LIKENESS), strict=True), (first[same][None], np.inf)]
    rows, heads = np.arange(count), np.arange(count)
    for targets, most in links:
        ends = np.vstack([targets, heads])
        graph = sparse.coo_array((np.ones(ends.size), (np.tile(rows, len(ends)), ends.ravel())), (count,) * 2)
        _, first, joined, sizes = np.unique(connected_components(graph, directed=False)[1], True, True, True)
        held = sparse.coo_array(sparse.csr_array((np.ones(count), (joined, rows))) @ labels)
        allowed = sizes <= min(most, LARGEST_SHARE * count)
        allowed[held.row[held.data > labels.sum(axis=0)[held.col] / 2]] = False
        heads = np.where((allowed | (sizes <= FEW))[joined], first[joined], heads)
    return heads


def find_repeats(points: np.ndarray, families: np.ndarray, labels: sparse.csr_array) -> np.ndarray:
    """Which images are copies of their family's first, with its `labels`, and so tell nothing new.

    `points` are the sketches, and `families` is what `find_families` made of them.
    """
    repeats = families != np.arange(len(families))
    rows, firsts = np.flatnonzero(repeats), families[repeats]
    alike = np.einsum("ij,ij->i", points[rows], points[firsts]) >= LIKENESS[0][0]
    repeats[rows] = alike & ((labels[rows] != labels[firsts]).sum(axis=1) == 0)
    return repeats


def _alike(points: np.ndarray) -> np.ndarray:
    """Levels of likeness x trees x images: the first image of its leaf that each is so like, or itself."""
    whole, random = len(points) <= COMPARED_WHOLE, np.random.default_rng(0)
    rows = np.arange(len(points))
    found = np.tile(rows, (len(LIKENESS), 1 if whole else TREES, 1))
    for tree in range(found.shape[1]):
        for leaf in [rows] if whole else _leaves(points, rows, random):
            members = points[leaf]
            cosines = members @ members.T
            np.fill_diagonal(cosines, 1)
            for level, (least, _) in enumerate(LIKENESS):
                found[level, tree, leaf] = leaf[(cosines >= least).argmax(axis=1)]
    return found


def _leaves(points: np.ndarray, rows: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Halve the rows along the line between two of them, until they are few."""
    if len(rows) <= LEAF:
        yield np.sort(rows)
        return
    one, other = points[random.choice(rows, 2, replace=False)]
    for half in np.array_split(rows[np.argpartition(points[rows] @ (one - other), len(rows) // 2)], 2):
        yield from _leaves(points, half, random)
