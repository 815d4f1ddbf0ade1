"""A kernel as a weighted sum of terms, so that one trainer and one scorer serve every run.

Runs 1 and 2 have a term for each view: its intersection kernel. Runs 5 and 6 add a term for each view `X`
and iteration `k`: the intersection kernel of `P^k X`. The default recipe weighs the views' terms.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from cdk_dask.collection.views import CHUNK_COLUMNS, KERNEL_COLUMNS, View
from cdk_dask.kernels.intersection import add_packed, pack


@dataclass(frozen=True)
class ViewTerm:
    """The intersection kernel of view number `view`, after `power` steps through the tag graph.

    `units` holds what a stored 1 stands for. The rows of `P^k X` do not sum to 1, so each
    `CHUNK_COLUMNS` of them is rounded to a scale of its own.
    """

    view: int
    power: int
    width: int
    weight: float
    units: list[float] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"view-{self.view}-p{self.power}"

    @property
    def head(self) -> int:
        """The first head that uses it: 0 is the visual head, and 1 adds the context."""
        return min(self.power, 1)

    def unit(self, columns: slice) -> float:
        """Of the first of these columns."""
        return self.units[columns.start // CHUNK_COLUMNS if self.power else 0]

    def against(self, right: np.ndarray, columns: slice) -> Callable[..., object]:
        """A function `(out, left)` that adds the kernel of these columns, `KERNEL_COLUMNS` at most."""
        step = CHUNK_COLUMNS if self.power else KERNEL_COLUMNS
        weights = [
            self.weight * self.unit(slice(at, None)) for at in range(columns.start, columns.stop, step)
        ]
        return partial(add_packed, panels=pack(right, step), weights=weights)

    def add_square(self, out: np.ndarray, rows: np.ndarray, columns: slice) -> None:
        """Add the kernel of these columns between the rows themselves, to the lower triangle."""
        self.against(rows, columns)(out, rows, lower=True)


def visual_terms(views: Sequence[View], weights: Sequence[float] | None = None) -> list[ViewTerm]:
    """Without `weights`, these sum to the paper's `K0`."""
    weights = [1 / len(views)] * len(views) if weights is None else weights
    return [ViewTerm(n, 0, view.width, float(weights[n]), [view.unit]) for n, view in enumerate(views)]


def layer_of(term: Any, mix: Sequence[Sequence[float]]) -> int:
    """A `mix` is heads x layers: how much of each layer of terms is in each head's kernel."""
    return min(term.power, len(mix[0]) - 1)


def shares_of(term: Any, mix: Sequence[Sequence[float]], concepts: int) -> np.ndarray:
    """How much of the term is in the kernel of each SVM, from its first head on."""
    return np.array(mix, np.float32)[term.head :, layer_of(term, mix)].repeat(concepts)


def by_view(terms: Sequence[ViewTerm]) -> list[list[ViewTerm]]:
    """Each view's terms. They must be listed by rising power."""
    return [[term for term in terms if term.view == first.view] for first in terms if not first.power]


def exponentiated(terms: Sequence[ViewTerm], total: np.ndarray) -> np.ndarray:
    """`exp(-distance)`, from the sum of the terms."""
    return np.exp(total - np.float32(sum(term.weight for term in terms)))
