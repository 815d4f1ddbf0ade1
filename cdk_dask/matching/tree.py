"""What the tree of concepts implies: a child brings its parents, and an @one-of group has one member."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit, softmax

from cdk_dask.matching.concept import Concept
from cdk_dask.matching.text import fold

Branch = list[int]  # the concepts at and under one level


class ConceptTree:
    """Concepts are numbered as listed, and every matrix is images x concepts.

    >>> tree = ConceptTree([Concept("bird"), Concept("heron", path=("bird", "heron"))])
    >>> tree.consistent(np.array([[0.2, 0.9]])).tolist()
    [[0.9, 0.9]]
    """

    def __init__(self, concepts: Sequence[Concept]) -> None:
        paths = [tuple(map(fold, concept.levels)) for concept in concepts]
        columns = {path: column for column, path in enumerate(paths)}
        self._above = [
            [columns[path[:end]] for end in range(len(path) - 1, 0, -1) if path[:end] in columns]
            for path in paths
        ]
        self.parents = np.array([above[0] if above else -1 for above in self._above], int)
        self.depths = np.array(list(map(len, self._above)), int)
        self._children: dict[int, list[int]] = {}  # the deepest parents first
        for column in np.argsort(-self.depths, kind="stable")[: np.count_nonzero(self.depths)].tolist():
            self._children.setdefault(self._above[column][0], []).append(column)
        marked = {path[:end] for path, each in zip(paths, concepts, strict=True) for end in each.one_of}
        groups = {name: dict[str, Branch]() for name in sorted(sorted(marked), key=len)}
        for column, path in enumerate(paths):
            for end in (end for end in range(len(path)) if path[:end] in marked):
                groups[path[:end]].setdefault(path[end], []).append(column)
        # The outermost first. Each is the branches that exclude each other.
        self.groups = [list(branches.values()) for branches in groups.values() if len(branches) > 1]

    @property
    def is_flat(self) -> bool:
        return not self._children and not self.groups

    def ancestors(self, concept: int) -> list[int]:
        """The listed ones, the nearest first."""
        return list(self._above[concept])

    def descendants(self, concept: int) -> list[int]:
        return [c for child in self._children.get(concept, ()) for c in (child, *self.descendants(child))]

    def rivals(self, concept: int) -> list[int]:
        """The concepts that an image cannot show beside this one."""
        return sorted(self._rivals_of(incidence([[concept]], len(self.parents))).nonzero()[1].tolist())

    def lifted(self, values: Any) -> Any:
        """Each parent with the highest of the `values` in its branch. Sparse values are true or false."""
        if not self._children:
            return values
        if sparse.issparse(values):
            return sparse.csr_array(values + values @ self._ancestry).sorted_indices()
        values = values.copy()
        for parent, children in self._children.items():
            values[:, parent] = values[:, [parent, *children]].max(axis=1)
        return values

    def narrowest(self, present: sparse.csr_array) -> sparse.csr_array:
        """What is `present`, less the parents that it implies."""
        return present > present @ self._ancestry

    def implied(self, answers: sparse.csr_array) -> sparse.csr_array:
        """These `answers`, of +1 and -1, and those that follow from them. None is overwritten."""
        if self.is_flat or not answers.nnz:
            return answers
        yes, no = self.lifted(answers > 0), answers < 0
        no = no + no @ self._ancestry.T + self._rivals_of(yes)
        follows = yes.astype(answers.dtype) - (no > yes).astype(answers.dtype)
        return sparse.csr_array((follows + 2 * answers).sign())

    def competing(self, probabilities: np.ndarray, nones: Sequence[float] = ()) -> np.ndarray:
        """Independent `probabilities`, given at most one member a group. `nones`: the log odds of none."""
        if self.is_flat:
            return probabilities
        probabilities = self.lifted(probabilities).copy()
        for group, none in zip(self.groups, nones or [0] * len(self.groups), strict=True):
            own = _highest(probabilities, group).astype(float).clip(1e-12, 1 - 1e-12)
            shares = softmax(np.column_stack([logit(own), np.full(len(own), none)]), axis=1)[:, :-1]
            _scale(probabilities, group, shares / own)
        return probabilities

    def totals(self, probabilities: np.ndarray) -> list[np.ndarray]:
        """For each group, each image's sum over the branches."""
        return [_highest(probabilities, group).sum(axis=1) for group in self.groups]

    def consistent(self, probabilities: np.ndarray) -> np.ndarray:
        """No parent below its child, and no group that sums to over 1. Done twice, it changes no more."""
        if self.is_flat:
            return probabilities
        probabilities = self.lifted(probabilities).copy()
        for group in self.groups:
            total = _highest(probabilities, group).sum(axis=1, keepdims=True)
            _scale(probabilities, group, np.repeat(1 / np.maximum(total, 1), len(group), axis=1))
        return probabilities

    def decided(self, assigned: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Of what is `assigned` in a group, only the branch that `scores` best; and then all its parents."""
        if self.is_flat:
            return assigned
        assigned = assigned.copy()
        for group in self.groups:
            best = _highest(np.where(assigned, scores, -np.inf), group).argmax(axis=1)
            _scale(assigned, group, best[:, None] == np.arange(len(group)))
        return self.lifted(assigned)

    def _rivals_of(self, present: sparse.csr_array) -> sparse.csr_array:
        members, groups = self._membership
        branches = (present @ members.T).astype(bool).astype(int)
        return ((branches @ groups) @ groups.T - branches) @ members > 0

    @cached_property
    def _ancestry(self) -> sparse.csr_array:
        return incidence(self._above, len(self.parents))

    @cached_property
    def _membership(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Branches x concepts, and branches x groups."""
        owners = [[number] for number, group in enumerate(self.groups) for _ in group]
        branches = [branch for group in self.groups for branch in group]
        return incidence(branches, len(self.parents)), incidence(owners, len(self.groups))


def incidence(rows: Sequence[Sequence[int]], width: int) -> sparse.csr_array:
    """A matrix of this `width` that is true in the columns that each of the `rows` lists."""
    columns = np.array([column for row in rows for column in row], np.int32)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return sparse.csr_array((np.ones(len(columns), bool), columns, starts), shape=(len(rows), width))


def _highest(values: np.ndarray, group: list[Branch]) -> np.ndarray:
    """Images x branches."""
    starts = np.cumsum([0, *map(len, group[:-1])])
    return np.maximum.reduceat(values[:, np.concatenate(group)], starts, axis=1)


def _scale(values: np.ndarray, group: list[Branch], factors: np.ndarray) -> None:
    values[:, np.concatenate(group)] *= np.repeat(factors, list(map(len, group)), axis=1)
