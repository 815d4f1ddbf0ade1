"""All that a training task is told: addresses and sizes, never data."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from cdk_dask.collection.views import CHUNK_COLUMNS, CHUNK_ROWS, KERNEL_COLUMNS, View
from cdk_dask.kernels.context import TagGraph
from cdk_dask.model.channels import MAP, Channel
from cdk_dask.settings import Settings
from cdk_dask.store import Array, Folder, Work, load_sparse
from cdk_dask.training.layout import FEW_IMAGES, Layout, Members

_UNCOMPRESSED_VALUES = 10**9
MOST_DEFERRED = 4  # concepts; their folds' tables take `folds` times the room of their own


@dataclass(frozen=True)
class Sizes:
    """What shrinks when the workers are short of memory."""

    batch_extras: int
    map_columns: int
    scored_rows: int


@dataclass(frozen=True)
class Job:
    """Of the `linked` images, `references` lend context to untagged ones; the first `landmarks` make the map.

    `adding` says that the concepts join a model, which may hold these pools' Gram blocks as `kept_pools`.
    """

    settings: Settings
    sizes: Sizes
    views: list[View]
    arrays: list[Array]
    channels: list[Channel]
    layout: Layout
    concepts: int
    folds: int
    keywords: int
    keyword_uses: int
    linked: int
    references: int
    landmarks: int
    work: Work
    adding: bool = False
    kept_pools: Folder | None = None

    @property
    def images(self) -> int:
        return self.arrays[0].shape[0]

    @property
    def heads(self) -> int:
        return 1 + max(channel.head for channel in self.channels)

    @property
    def context(self) -> str | None:
        """As the settings ask, unless no two images share a keyword."""
        return self.settings.context if self.heads > 1 else None

    @property
    def approximate(self) -> bool:
        """Whether landmarks stand for more images than themselves."""
        return self.context == "map" and self.landmarks < self.linked

    @property
    def compact(self) -> bool:
        return is_compact(self.settings, self.layout)

    @property
    def deferred(self) -> bool:
        """A few added concepts keep each fold's tables, and spare a second pass over the collection."""
        few = self.adding and self.concepts <= MOST_DEFERRED
        return few and self.compact and self.folds > 1 and not self.context

    @property
    def columns(self) -> int:
        """Of a view, in one task. A deferred job is light, and would make many tiny tasks and files."""
        return KERNEL_COLUMNS if self.deferred else CHUNK_COLUMNS

    @property
    def keeps_pools(self) -> bool:
        """With context, added concepts take the whole collection through the tag graph again anyway."""
        return not (self.adding or self.layout.whole or self.context)

    @property
    def by_fold(self) -> Folder:
        """Where each fold's tables and intercepts go."""
        return self.data / "folds" if self.deferred else self.scratch

    @property
    def pools(self) -> Folder:
        """Where the pools' Gram blocks are."""
        return self.kept_pools or (self.data if self.keeps_pools else self.scratch / "blocks") / "pools"

    @property
    def data(self) -> Folder:
        return self.work.data

    @property
    def scratch(self) -> Folder:
        return self.work.scratch

    def members(self) -> Members:
        return Members.load(self.scratch / "members")

    def graph(self) -> TagGraph:
        return TagGraph(load_sparse(self.scratch / "incidence"))

    def slab(self, source: int) -> int:
        """Columns that one task takes through the tag graph."""
        return self.sizes.map_columns if source == MAP else self.columns

    def source(self, source: int) -> Array:
        if source != MAP:
            return self.arrays[source]
        width = next(channel.width for channel in self.channels if channel.source == MAP)
        return self._slabbed(self.scratch / f"map-{width}", self.images, width, MAP, np.float32)

    def support(self, channel: Channel) -> Array:
        """The gathered rows. A model without tables keeps the views'."""
        home = self.scratch if self.compact or channel.source == MAP else self.data
        dtype = self.views[channel.source].dtype if channel.power == 0 else np.uint16
        folder, rows = home / "support" / channel.name, self.layout.gathered
        array = self._slabbed(
            folder, rows, channel.width, channel.source, np.float32 if channel.source == MAP else dtype
        )
        # Several stages read them again, so they are compressed only where the room matters.
        roomy = home == self.scratch and rows * sum(c.width for c in self.channels) <= _UNCOMPRESSED_VALUES
        return replace(array, compressed=False) if roomy else array

    def links(self, channel: Channel) -> Array:
        """Keywords x columns: `A' D^-1 P^(power-1) M`, from which any image's row of the channel follows."""
        folder = (self.scratch if channel.source == MAP else self.data) / "links" / channel.name
        return self._slabbed(folder, self.keywords, channel.width, channel.source, np.float32)

    def _slabbed(self, folder: Folder, rows: int, width: int, source: int, dtype: object) -> Array:
        band = CHUNK_ROWS * CHUNK_COLUMNS // self.columns  # wider chunks are shorter, to stay in the cache
        return Array.planned(folder, (rows, width), dtype, (min(rows, band), min(width, self.slab(source))))


def is_compact(settings: Settings, layout: Layout) -> bool:
    """Few support images take less room than tables, and are exact."""
    return layout.distinct > FEW_IMAGES if settings.compact is None else settings.compact
