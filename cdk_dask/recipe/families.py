"""Copies, bursts and photos that were tagged in bulk. In one fold, they cannot vouch for each other."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

# The cosine that links two images, and the most images that such links may join. Loose links form chains.
LIKENESS = ((0.98, np.inf), (0.9, 200), (0.8, 20))
LARGEST_SHARE = 0.1  # of the collection: more would not fit in a fold
FEW = 4  # a family of this size is always allowed
# Images are compared within the leaves of random trees. A near-copy shares a leaf in most trees.
LEAF, TREES, COMPARED_WHOLE = 512, 4, 2048


def find_families(sketches: np.ndarray, tag_sets: np.ndarray, labels: sparse.csr_array) -> np.ndarray:
    """For each image, the number of the first image of its family.

    `sketches` has a short vector for each image, and is overwritten. Images with one number in `tag_sets`
    were tagged together. No family holds most of a column of `labels`, or no fold could learn that concept.
    """
    count = len(sketches)
    sketches -= sketches.mean(axis=0)
    sketches /= np.sqrt(np.einsum("ij,ij->i", sketches, sketches)).clip(1e-6)[:, None]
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

    `points` are the sketches as `find_families` left them, and `families` is what it returned.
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
