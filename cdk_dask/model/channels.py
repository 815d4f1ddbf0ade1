"""A model's kernel, as a weighted sum over channels: each is `P^power` applied to one source.

| kernel | channels |
| `K0` | the intersection of each view |
| CDK | those, and dot products of `P^k F`, where `F` is the landmark map |
| run 5 | the intersection of `P^k X` for each view `X`, from k = 0 |
| default recipe | the views, weighted; with support images, the exponential of their sum |
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from cdk_dask.collection.views import CHUNK_COLUMNS, KERNEL_COLUMNS, View
from cdk_dask.kernels.intersection import add_intersections, add_packed, pack

MAP = -1  # the source number of the landmark map


@dataclass(frozen=True)
class Channel:
    """`units` holds what a stored 1 stands for in each `step` of columns."""

    source: int
    power: int
    width: int
    weight: float
    units: list[float] = field(default_factory=list)
    exponential: bool = False

    @property
    def name(self) -> str:
        return f"{'map' if self.source == MAP else f'view-{self.source}'}-p{self.power}"

    @property
    def is_rescaled(self) -> bool:
        """The rows of `P^k X` do not sum to 1, so each slab is rounded to a scale of its own."""
        return self.source != MAP and self.power > 0

    @property
    def step(self) -> int:
        return CHUNK_COLUMNS if self.is_rescaled else KERNEL_COLUMNS

    @property
    def head(self) -> int:
        """The first head that uses it: 0 is the visual head, and 1 adds the context."""
        return min(self.power, 1)

    def unit(self, columns: slice) -> float:
        return self.units[columns.start // self.step if self.is_rescaled else 0]

    def against(self, right: np.ndarray, columns: slice) -> Callable[..., object]:
        """A function `(out, left)` that adds this slab's kernel."""
        weight = self.weight * self.unit(columns)
        if self.source == MAP:
            scaled = right.T * np.float32(weight)
            return lambda out, left: np.add(out, left @ scaled, out=out)
        panels = pack(right, 0, right.shape[1])
        return lambda out, left: add_packed(out, left, panels, 0, weight)

    def add_square(self, out: np.ndarray, rows: np.ndarray, columns: slice) -> None:
        """Add this slab's kernel between the rows themselves. Only the lower triangle is sure."""
        weight = self.weight * self.unit(columns)
        if self.source == MAP:
            out += np.float32(weight) * (rows @ rows.T)  # NumPy computes one triangle of this
        else:
            add_intersections(out, rows, None, weight)


def finished(channels: Sequence[Channel], kernel: np.ndarray) -> np.ndarray:
    """The kernel, from the sum over its channels. An exponential one is `exp(-distance)`."""
    if not channels[0].exponential:
        return kernel
    return np.exp(kernel - np.float32(sum(channel.weight for channel in channels)))


def visual_channels(views: Sequence[View], weights: Sequence[float] | None = None) -> list[Channel]:
    weights = [1 / len(views)] * len(views) if weights is None else weights
    return [Channel(n, 0, view.width, float(weights[n]), [view.unit]) for n, view in enumerate(views)]


def map_channels(width: int, gamma: float, iterations: int) -> list[Channel]:
    return [Channel(MAP, power, width, gamma**power, [1.0]) for power in range(1, iterations + 1)]


def mapped_view_channels(views: Sequence[View], gamma: float, iterations: int) -> list[Channel]:
    return [
        Channel(n, power, view.width, gamma ** (power / 2) / len(views))
        for n, view in enumerate(views)
        for power in range(1, iterations + 1)
    ]


def by_source(channels: Sequence[Channel]) -> dict[int, list[Channel]]:
    """Each source's channels, by rising power."""
    sources: dict[int, list[Channel]] = {}
    for channel in sorted(channels, key=lambda channel: channel.power):
        sources.setdefault(channel.source, []).append(channel)
    return sources
