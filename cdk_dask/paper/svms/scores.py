"""The decision values of many SVMs at once, slab by slab, from tables or from support images.

A concept has an SVM for each head: the visual head, and in runs 3 to 6 the context head. They are numbered
head by head, so with C concepts the context head's are C to 2C. A sweep has several context heads.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.collection.views import CHUNK_COLUMNS, KERNEL_COLUMNS, Reader, spans
from cdk_dask.kernels.histograms import rounded
from cdk_dask.kernels.lookups import KNOTS, add_lookups
from cdk_dask.paper.context_kernel import spread
from cdk_dask.paper.svms.kernel_terms import ViewTerm, by_view, exponentiated, layer_of, shares_of
from cdk_dask.store.array_cache import ArrayCache

ALL = slice(None)


@dataclass(frozen=True)
class Links:
    """Some images' place in the graph. Only a training image has a link to itself."""

    incidence: sparse.csr_array
    self_links: np.ndarray | None = None

    @classmethod
    def none(cls, images: int) -> Links:
        return cls(sparse.csr_array((images, 0)))

    def powers(
        self, terms: Sequence[Any], values: np.ndarray, tables: ArrayCache, columns: slice
    ) -> Iterator[tuple[Any, np.ndarray]]:
        """Their rows of `P M`, `P^2 M` and so on, each in the place of their rows of `M`."""
        for term in terms:
            collected = tables.get(f"links/{term.name}", ALL, columns)
            spread(self.incidence, collected, self.self_links, values)
            yield term, values


@dataclass(frozen=True)
class SvmScorer:
    """`sets` holds a set of coefficients for each fold, or one for their mean. `shared` holds the rest."""

    terms: Sequence[ViewTerm]
    mix: Sequence[Sequence[float]]
    concepts: int
    compact: bool
    exponential: bool
    shared: ArrayCache
    sets: ArrayCache

    def scores(self, read: Reader, links: Links, members: Sequence[np.ndarray | slice]) -> np.ndarray:
        """Images x SVMs. Set `s` scores the images `members[s]`."""
        intercepts = self.sets.get("intercepts")
        scores = np.empty((links.incidence.shape[0], intercepts.shape[1]), np.float32)
        add = self._add_from_tables if self.compact else self._add_from_support
        sums = [
            np.tile(start, (len(scores[rows]), 1)) for start, rows in zip(intercepts, members, strict=True)
        ]
        add(sums, self._slabs(read, links), members)
        for rows, part in zip(members, sums, strict=True):
            scores[rows] = part
        return scores

    def _slabs(self, read: Reader, links: Links) -> Iterator[tuple[ViewTerm, slice, np.ndarray]]:
        for plain, *mapped in by_view(self.terms):
            mapped = mapped if links.incidence.nnz else []
            for columns in spans(plain.width, CHUNK_COLUMNS if mapped or self.compact else KERNEL_COLUMNS):
                stored = read(plain.view, columns)
                yield plain, columns, stored
                if mapped:
                    values = stored * np.float32(plain.unit(columns))
                    for term, rows in links.powers(mapped, values, self.shared, columns):
                        yield term, columns, rounded(rows, 1 / term.unit(columns))

    def _add_from_tables(self, sums: list[np.ndarray], slabs: Iterator, members: Sequence) -> None:
        for slab in slabs:
            self._add_slab(sums, members, *slab)

    def _add_slab(
        self, sums: list[np.ndarray], members: Sequence, term: ViewTerm, columns: slice, values: np.ndarray
    ) -> None:
        tops, name = self.shared.get(f"tops/{term.name}", columns), f"tables/{term.name}"
        if self.sets.array(name).dtype == np.int16:
            units = self.sets.get(f"units/{term.name}", ALL, columns)
        else:  # a model from before format 3
            units = np.ones((len(members), len(tops)), np.float32)

        def add_set(number: int) -> None:
            if len(out := sums[number][:, term.head * self.concepts :]):
                table = self.sets.get(name, number, columns)
                add_lookups(out, values[members[number]], tops, table, units[number])

        self.sets.folder.each(add_set, range(len(members)))

    def _add_from_support(self, sums: list[np.ndarray], slabs: Iterator, members: Sequence) -> None:
        kernels: dict[int, tuple[ViewTerm, np.ndarray]] = {}
        for term, columns, values in slabs:
            if (layer := layer_of(term, self.mix)) not in kernels:
                support = self.shared.array(f"support/{term.name}").shape[0]
                kernels[layer] = term, np.zeros((len(values), support), np.float32)
            key = (term.name, columns.start, columns.stop)
            self.shared.derived(key, partial(self._against, term, columns))(kernels[layer][1], values)
        stacked = self.sets.sparse("duals/0")
        for number, rows in enumerate(members):
            duals = self.sets.derived(("duals", number), partial(_dense_set, stacked, number, len(members)))
            for term, kernel in kernels.values():
                svms = slice(term.head * self.concepts, None)
                values = exponentiated(self.terms, kernel[rows]) if self.exponential else kernel[rows]
                sums[number][:, svms] += values @ duals[:, svms] * shares_of(term, self.mix, self.concepts)

    def _against(self, term: ViewTerm, columns: slice) -> object:
        return term.against(self.shared.array(f"support/{term.name}")[:, columns], columns)


def _dense_set(stacked: sparse.csr_array, number: int, sets: int) -> np.ndarray:
    """The sets' duals are stored one below another."""
    support = stacked.shape[0] // sets
    return stacked[number * support : (number + 1) * support].toarray()


def scoring_memory(rows: int, support: int, heads: int, svms: int) -> int:
    """The bytes that `SvmScorer.scores` needs. With tables, there are no `support` images."""
    if support:
        kernels, duals = 4 * support * (heads + 1) * rows, 4 * support * svms
        return kernels + duals + 8 * (rows + support) * KERNEL_COLUMNS
    slabs, tables = 8 * rows * heads * CHUNK_COLUMNS, 8 * KNOTS * svms * CHUNK_COLUMNS
    return slabs + tables + 4 * rows * (svms + 64)
