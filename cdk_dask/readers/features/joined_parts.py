"""Several files as one view, end to end."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers.features.headings import in_order
from cdk_dask.readers.features.source import FeatureSource, NoRows, reblocked
from cdk_dask.readers.parts import WILDCARD
from cdk_dask.readers.sources import File

_PART_NUMBER = re.compile(r"(^|[-_. ]|part|shard|chunk|batch)\d+")


@dataclass(frozen=True, kw_only=True, eq=False)
class PartsSource(FeatureSource):
    """`file` is the folder or the pattern."""

    parts: Sequence[FeatureSource]

    @property
    def name(self) -> str:
        """A folder's name, or a pattern's up to its first wildcard."""
        return WILDCARD.split(super().name)[0].rstrip("-_. 0123456789") or "features"

    @property
    def location(self) -> str | None:
        """The folder or, since a pattern names nothing that exists, the first part."""
        is_pattern = WILDCARD.search(self.label)
        return self.parts[0].location if is_pattern else super().location

    @property
    def files(self) -> list[File]:
        return [file for part in self.parts for file in part.files]

    @property
    def pieces(self) -> Sequence[FeatureSource]:
        return self.parts

    @property
    def longest_stream(self) -> int:
        return max(part.longest_stream for part in self.parts)

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        firsts = np.cumsum([0, *(part.rows for part in self.parts)]).tolist()
        pieces = (
            block
            for part, first in zip(self.parts, firsts, strict=False)
            for block in part.blocks(size, max(start - first, 0), stop - first)
        )
        return reblocked(pieces, start, size, start, stop, is_last=True)


def join_parts(
    whole: File, files: Sequence[File], open_file: Callable[[File], FeatureSource], most_ids: int
) -> FeatureSource:
    parts, rows = [], 0
    for file in files:
        try:
            part = open_file(file)
        except NoRows:  # Spark and Dask write their empty partitions too.
            continue
        except (
            InputError
        ) as error:  # Advice to write FILE#... is for the whole, or one part would stand for it.
            raise InputError(str(error).replace(f"{file.label}#", f"{whole.whole}#")) from None
        rows += part.rows
        parts.append(part if rows <= most_ids else replace(part, ids=None, unread_ids=part.has_ids))
    if not parts:
        raise InputError(f"{whole.label}: holds no features.")
    width, first = max(part.width for part in parts), parts[0]
    parts = [part.widened(width) for part in parts]
    for part in parts:
        if part.width != parts[0].width:
            raise InputError(
                f"{part.label} has {part.width:,} values a row, but {first.label} has {parts[0].width:,}."
            )
        if part.has_ids != first.has_ids:
            raise InputError(
                f"Only one of {first.label} and {part.label} has ids. Give all the parts ids, or none."
            )
    return PartsSource(
        file=whole,
        rows=rows,
        width=width,
        unread_ids=first.has_ids,
        headings=first.headings,
        seekable=all(part.seekable for part in parts),
        parts=[in_order(part, first.headings, first.label) for part in parts],
    )


def refuse_parts_as_views(sources: Sequence[FeatureSource]) -> None:
    """Two of `sources` that are as wide, and whose names differ only in a part's number, may be one view."""
    for one, other in combinations([source for source in sources if source.file], 2):
        same_series = _PART_NUMBER.sub(r"\1*", one.name) == _PART_NUMBER.sub(r"\1*", other.name)
        if (
            same_series
            and one.name != other.name
            and one.width == other.width
            and not _same_images(one, other)
        ):
            start = os.path.commonprefix([one.label, other.label]).rstrip("0123456789")
            end = os.path.commonprefix([one.label[::-1], other.label[::-1]])[::-1].lstrip("0123456789")
            raise InputError(
                f"{one.label} and {other.label} look like parts of one view. Give them as one pattern "
                f"in quotes, such as '{start}*{end}'. If they are two views, name each as NAME=FILE."
            )


def _same_images(one: FeatureSource, other: FeatureSource) -> bool:
    """Going by their first ids, since those of a large source are not held."""
    firsts = [
        next((run[0] for piece in each.pieces for run in piece.id_runs()), None) for each in (one, other)
    ]
    return firsts[0] is not None and firsts[0] == firsts[1]
