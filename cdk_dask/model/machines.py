"""The decision values of many SVMs at once, slab by slab, from tables or from support images.

Machines are numbered head by head, so with C concepts the context head's are C to 2C.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from cdk_dask.collection.views import CHUNK_COLUMNS, KERNEL_COLUMNS, Reader, spans
from cdk_dask.kernels.context import spread
from cdk_dask.kernels.histograms import rounded
from cdk_dask.kernels.lookups import KNOTS, add_lookups
from cdk_dask.model.channels import MAP, Channel, by_source, finished
from cdk_dask.store import load_sparse
from cdk_dask.store.array_cache import ArrayCache

ALL = slice(None)


@dataclass(frozen=True)
class Links:
    """Some images' place in the tag graph. Only a training image has a link to itself."""

    incidence: sparse.csr_array
    self_links: np.ndarray | None = None

    @classmethod
    def none(cls, images: int) -> Links:
        return cls(sparse.csr_array((images, 0)))

    def powers(
        self, channels: Sequence[Channel], values: np.ndarray, tables: ArrayCache, columns: slice
    ) -> Iterator[tuple[Channel, np.ndarray]]:
        """Their rows of `P M`, `P^2 M` and so on, given their rows of `M`."""
        for channel in channels:
            collected = tables.get(f"links/{channel.name}", ALL, columns)
            values = spread(self.incidence, collected, self.self_links, values)
            yield channel, values


@dataclass(frozen=True)
class Machines:
    """`sets` holds the coefficients of each fold, or of their mean; `shared` what is common to all."""

    channels: Sequence[Channel]
    concepts: int
    compact: bool
    shared: ArrayCache
    sets: ArrayCache

    def scores(self, read: Reader, links: Links, members: Sequence[np.ndarray | slice]) -> np.ndarray:
        """Images x machines over the views' channels. Set `s` scores the images `members[s]`."""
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

    def _slabs(self, read: Reader, links: Links) -> Iterator[tuple[Channel, slice, np.ndarray]]:
        for source, (plain, *mapped) in by_source(self.channels).items():
            if source == MAP:
                continue
            mapped = mapped if links.incidence.nnz else []
            for columns in spans(plain.width, CHUNK_COLUMNS if mapped or self.compact else KERNEL_COLUMNS):
                stored = read(source, columns)
                yield plain, columns, stored
                if mapped:
                    values = stored * np.float32(plain.unit(columns))
                    for channel, rows in links.powers(mapped, values, self.shared, columns):
                        yield channel, columns, rounded(rows, 1 / channel.unit(columns))

    def _add_from_tables(self, sums: list[np.ndarray], slabs: Iterator, members: Sequence) -> None:
        for channel, columns, values in slabs:
            tops, name = self.shared.get(f"tops/{channel.name}", columns), f"tables/{channel.name}"
            if self.sets.array(name).dtype == np.int16:
                units = self.sets.get(f"units/{channel.name}", ALL, columns)
            else:
                units = np.ones((len(members), len(tops)), np.float32)
            for number, rows in enumerate(members):
                if len(out := sums[number][:, channel.head * self.concepts :]):
                    add_lookups(out, values[rows], tops, self.sets.get(name, number, columns), units[number])

    def _add_from_support(self, sums: list[np.ndarray], slabs: Iterator, members: Sequence) -> None:
        kernels: dict[int, np.ndarray] = {}
        for channel, columns, values in slabs:
            if channel.head not in kernels:
                support = self.shared.array(f"support/{channel.name}").shape[0]
                kernels[channel.head] = np.zeros((len(values), support), np.float32)
            key = (channel.name, columns.start, columns.stop)
            self.shared.derived(key, partial(self._against, channel, columns))(kernels[channel.head], values)
        stacked = self.sets.derived("duals", lambda: load_sparse(self.sets.folder / "duals" / "0"))
        for number, rows in enumerate(members):
            duals = self.sets.derived(("duals", number), partial(_dense_set, stacked, number, len(members)))
            for head, kernel in kernels.items():
                machines = slice(head * self.concepts, None)
                sums[number][:, machines] += finished(self.channels, kernel[rows]) @ duals[:, machines]

    def _against(self, channel: Channel, columns: slice) -> object:
        return channel.against(self.shared.array(f"support/{channel.name}")[:, columns], columns)


def _dense_set(stacked: sparse.csr_array, number: int, sets: int) -> np.ndarray:
    """The sets' duals are stored one below another."""
    support = stacked.shape[0] // sets
    return stacked[number * support : (number + 1) * support].toarray()


def scoring_memory(rows: int, support: int, heads: int, machines: int) -> int:
    """For `Machines.scores`; a compact model has no `support`."""
    if support:
        return 4 * support * ((heads + 1) * rows + machines) + 8 * (rows + support) * KERNEL_COLUMNS
    return CHUNK_COLUMNS * (8 * rows * heads + 8 * KNOTS * machines) + 4 * rows * (machines + 64)
