"""Matching a table's feature columns, by name, to those that a view was stored with."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers.features.source import FeatureSource
from cdk_dask.readers.sources import File


@dataclass(frozen=True, kw_only=True, eq=False)
class _Reordered(FeatureSource):
    source: FeatureSource
    order: np.ndarray

    @property
    def files(self) -> list[File]:
        return self.source.files

    @property
    def longest_stream(self) -> int:
        return self.source.longest_stream

    def id_runs(self) -> Iterator[list[str]]:
        return self.source.id_runs()

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        return (block[:, self.order] for block in self.source.blocks(size, start, stop))


def in_order(source: FeatureSource, headings: str, owner: str) -> FeatureSource:
    """`source` with its columns as `headings` lists them. Unless both sides name them, they stay as given."""
    order = column_order(source.headings, headings, source.label, owner)
    if order is None:
        return source
    facts = {name: getattr(source, name) for name in ("file", "rows", "width", "seekable")}
    return _Reordered(**facts, unread_ids=source.has_ids, headings=headings, source=source, order=order)


def column_order(given: str, expected: str, label: str, owner: str) -> np.ndarray | None:
    """Where each expected column is among the given ones, or None if they need no moving."""
    names, wanted = (text.casefold().split("\t") for text in (given, expected))
    if not (given and expected) or names == wanted:
        return None
    places = {name: column for column, name in enumerate(names)}
    if len(places) == len(names) and places.keys() == set(wanted):
        return np.array([places[name] for name in wanted])
    if _only_counts(names) or _only_counts(wanted):
        return None
    missing = next((name for name in expected.split("\t") if name.casefold() not in places), None)
    cause = "repeats a column's name" if missing is None else f"has no column named {missing!r}"
    raise InputError(f"{label} {cause}, so it does not fit {owner}. Give both the same headings")


def _only_counts(names: list[str]) -> bool:
    return any(names == [str(first + n) for n in range(len(names))] for first in (0, 1))
