"""A view, which is one kind of feature, and how its rows are stored."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from cdk_dask.archive.identity import text_digests
from cdk_dask.errors import InputError
from cdk_dask.kernels.histograms import TOTAL, fill_histograms
from cdk_dask.kernels.intersection import SLAB, add_intersections
from cdk_dask.readers.features import FeatureSource

CHUNK_ROWS, CHUNK_COLUMNS = 4096, 256
REGION_ROWS = 256  # in a chunk of pictures' regions
KERNEL_COLUMNS = SLAB  # read at a time for a kernel; more could overflow its 16-bit sums
_WIDEST_ROUNDED = 6000  # rounding errs by sqrt(bins / 12) / TOTAL: wider views keep their floats
Reader = Callable[[int, slice], np.ndarray]  # some images' histograms, by view number and columns


class NegativeValue(InputError):
    """A view that was taken for counts turns out to be signed."""


@dataclass(frozen=True)
class View:
    """A `signed` view is an embedding. As a histogram, it has its positive parts beside its negative ones."""

    name: str
    columns: int
    signed: bool
    headings: str = field(default="", repr=False)  # as a table named its columns
    vectors: bool = field(default=False, compare=False)  # whether its rows are stored as they were given
    model: str | None = field(default=None, compare=False)  # the pretrained model that they came from
    weights: str | None = field(default=None, compare=False)  # identifies that model's files

    @property
    def width(self) -> int:
        """Its bins as a histogram. `dtype` and `unit` speak of that histogram too."""
        return self.columns * (2 if self.signed else 1)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint16 if self.width <= _WIDEST_ROUNDED else np.float32)

    @property
    def unit(self) -> float:
        """The share of a histogram that a stored 1 stands for."""
        return 1 / TOTAL if self.dtype == np.uint16 else 1.0

    def encode(self, raw: np.ndarray, label: str, first_row: int = 0, out: Any = None) -> np.ndarray:
        """Raw rows as histograms. `label` and `first_row` place a bad value for the user."""
        out = np.empty((len(raw), self.width), self.dtype) if out is None else out
        row = fill_histograms(out, raw)
        if row < 0 and self.vectors and not (fits := (np.abs(raw) < 1e38).all(axis=1)).all():
            row = int(fits.argmin())
        if row < 0:
            return out
        finite = np.isfinite(raw[row])
        column = np.argmin(raw[row]) if finite.all() else np.argmin(finite)
        place = f"{label}: row {first_row + row + 1:,}, column {column + 1:,} (from 1) is {raw[row, column]}"
        if finite.all() and raw[row, column] < 0 and not self.signed:
            raise NegativeValue(f"{place}, but the view {self.name!r} was stored with no negative values")
        raise InputError(f"{place}; features must be finite, and so must their sum")

    def unit_vectors(self, rows: np.ndarray) -> np.ndarray:
        """Rows as given, or their histograms, scaled to length 1. An empty row stays empty."""
        vectors = rows[:, : self.columns].astype(np.float32)
        if rows.shape[1] > self.columns:
            vectors -= rows[:, self.columns :]
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=float))
        vectors /= np.where(lengths > 0, lengths, 1)[:, None]
        return vectors

    def label(self, source: FeatureSource) -> str:
        return source.label if source.location else f"the view {self.name!r}"

    def __str__(self) -> str:
        return f"{self.name} ({self.columns:,}{' signed' if self.signed else ''})"


def rows_of(read: Reader, rows: np.ndarray) -> Reader:
    return lambda view, columns: read(view, columns)[rows]


def spans(length: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def row_digests(rows: np.ndarray) -> np.ndarray:
    return np.fromiter(map(xxh3_64_intdigest, rows), np.uint64, len(rows))


def fingerprints_of(ids: Sequence[str], digests: Sequence[np.ndarray]) -> np.ndarray:
    """One number an image, from its id and each view's digest, whatever the order of the views."""
    return text_digests(ids) + np.sum(digests, axis=0, dtype=np.uint64)


def add_visual_kernel(out: np.ndarray, views: Sequence[View], left: Reader, right: Reader | None) -> None:
    """`out += K0(left, right)`; with no `right`, the lower triangle of `K0(left, left)`."""
    for number, view in enumerate(views):
        for columns in spans(view.width, KERNEL_COLUMNS):
            others = None if right is None else right(number, columns)
            add_intersections(out, left(number, columns), others, view.unit / len(views))


def same_weights(one: str | None, other: str | None) -> bool:
    """Unknown weights pass. What follows an @ is the revision that a hub had them under."""
    return not (one and other) or one.partition("@")[0] == other.partition("@")[0]


def check_same_views(given: dict[str, int], expected: Sequence[View], label: str, owner: str) -> None:
    """`given` maps names to columns."""
    if given != {view.name: view.columns for view in expected}:
        listed = ", ".join(f"{name} ({columns:,})" for name, columns in given.items())
        raise InputError(
            f"{label} has the views {listed}, but {owner} has {', '.join(map(str, expected))}. "
            "Names and columns must agree; name a file's view as NAME=FILE"
        )
