"""Which images each fold trains on.

Images fall into as many random groups as folds, and fold `f` draws from outside group `f`. It is a pool
of tagged images, shared by all concepts, and for each concept further positives. One fold is all the images.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Folds:
    """`pools[f]` and `extras[concept][f]` are sorted row numbers. `groups` is -1 for an untagged image."""

    groups: np.ndarray
    pools: list[np.ndarray]
    extras: list[list[np.ndarray]]


def draw_groups(tagged: np.ndarray, folds: int, seed: int, families: np.ndarray | None = None) -> np.ndarray:
    """Each image's group, of `folds` at most, or -1 if it is not `tagged`.

    Images with the same number in `families` share a group, if that leaves a family for each.
    """
    rows = np.random.default_rng([seed, 0]).permutation(np.flatnonzero(tagged))
    turns = np.arange(len(rows))
    if families is not None:
        _, first, family, sizes = np.unique(families[rows], True, True, True)
        if len(sizes) >= folds:
            turns = np.argsort(np.lexsort((first, -sizes)))[family]  # the largest first, for even groups
    groups = np.full(len(tagged), -1, np.int16)
    groups[rows] = turns % folds
    return groups


def draw_folds(
    groups: np.ndarray, labels: sparse.csr_array, names: Sequence[str], seed: int, pool: int, positives: int
) -> Folds:
    """A concept's draw depends on its name and labels alone, not on the other concepts."""
    count = groups.max() + 1
    allowed = [(groups != fold) | (count == 1) for fold in range(count)]
    random = np.random.default_rng([seed, 1])
    size = pool if count > 1 else len(groups)
    pools = [_sample(np.flatnonzero(mask & (groups >= 0)), size, random) for mask in allowed]
    for mask, members in zip(allowed, pools, strict=True):
        mask[members] = False
    by_concept = sparse.csc_array(labels)
    extras = []
    for column, name in enumerate(names):
        rows = by_concept.indices[by_concept.indptr[column] : by_concept.indptr[column + 1]].astype(np.intp)
        random = np.random.default_rng([seed, 2, zlib.crc32(name.encode())])
        wanted = [positives - np.isin(members, rows).sum() for members in pools]
        extras.append([_sample(rows[mask[rows]], n, random) for mask, n in zip(allowed, wanted, strict=True)])
    return Folds(groups, pools, extras)


def _sample(rows: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    return np.sort(random.choice(rows, np.clip(size, 0, len(rows)), replace=False))
