"""Matching a table's ids to the images' ids."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from cdk_dask.errors import InputError
from cdk_dask.spreadsheet import unescape
from cdk_dask.tags import TagLists

if TYPE_CHECKING:
    from cdk_dask.readers.tables import TagTable

MIN_MATCHED_SHARE = 0.2
_EXTENSION = re.compile(
    r"\.(jpe?g|jpe|jfif|jp2|png|gif|bmp|tiff?|webp|hei[cf]|hif|avif|p[bgp]m)$", re.IGNORECASE
)
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d\d")


def align_tags(table: TagTable, ids: Sequence[str]) -> tuple[TagLists, int]:
    """A row of tags for each id, empty where the table has none, and how many ids it had."""
    rows = match_rows(table, ids)
    matched = int((rows >= 0).sum())
    if table.ids is not None and matched < MIN_MATCHED_SHARE * min(len(ids), len(table.ids)):
        image = ids[int(np.argmin(rows >= 0))]
        listed = table.ids[np.setdiff1d(np.arange(len(table.ids)), rows)[0]]
        raise InputError(
            f"Only {matched:,} of the {len(table.ids):,} ids in {table.label} match the {len(ids):,} images. "
            f"The table has ids such as {listed!r}; the images have ids such as {image!r}."
        )
    return take_rows(table.tags, rows), matched


def take_rows(tags: TagLists, rows: np.ndarray) -> TagLists:
    """Like `TagLists.take`, with no tags for row -1."""
    found = tags.take(rows[rows >= 0])
    starts = found.incidence.indptr[np.concatenate([[0], np.cumsum(rows >= 0)])]
    parts = (found.incidence.data, found.incidence.indices, starts)
    return TagLists(found.vocabulary, sparse.csr_array(parts, shape=(len(rows), len(found.vocabulary))))


def match_rows(table: TagTable, ids: Sequence[str]) -> np.ndarray:
    """The table's row for each id, or -1."""
    if table.ids is None:
        if len(table.tags) != len(ids):
            raise InputError(
                f"There are {len(ids):,} images but {len(table.tags):,} rows in {table.label}. "
                "Without ids, each image needs a row, in the same order."
            )
        return np.arange(len(ids))
    row_of = {image: row for row, image in enumerate(table.ids)}
    rows = np.fromiter((row_of.pop(image, -1) for image in ids), np.int64, len(ids))
    if row_of:
        _match_other_spellings(row_of, table.ids, ids, rows, table.label)
    return rows


def _match_other_spellings(
    left: dict[str, int], listed: Sequence[str], ids: Sequence[str], rows: np.ndarray, label: str
) -> None:
    by_stem = defaultdict(list)
    for position, image in enumerate(ids):
        stem, extension = _parts(image)
        by_stem[stem].append((position, extension))
    unmatched = []
    for name, row in left.items():
        stem, extension = _parts(name)
        near = by_stem.get(stem, [])
        fits = [at for at, other in near if other == extension]
        fits = fits or [at for at, other in near if not (other and extension)]
        if len(fits) > 1:
            raise InputError(
                f"{label}: the id {name!r} could mean {ids[fits[0]]!r} or {ids[fits[1]]!r}. Write it in full."
            )
        if fits and rows[fits[0]] >= 0:
            raise InputError(
                f"{label}: both {listed[rows[fits[0]]]!r} and {name!r} could mean the image "
                f"{ids[fits[0]]!r}. Keep one."
            )
        if fits:
            rows[fits[0]] = row
        else:
            unmatched.append(name)
    _refuse_mangled(unmatched, [ids[at] for at in np.flatnonzero(rows < 0).tolist()], label)


def _refuse_mangled(names: list[str], images: list[str], label: str) -> None:
    """A spreadsheet takes an id for a number: it rounds a long one and drops leading zeros."""
    padded = {_parts(image)[0].lstrip("0"): image for image in images if image.startswith("0")}
    advice = "Keep the ids as text, and save the table again."
    for name in names:
        if images and _ROUNDED_NUMBER.fullmatch(name):
            raise InputError(f"{label}: the id {name!r} is a long number that was rounded. {advice}")
        if name.isdecimal() and name in padded:
            raise InputError(f"{label}: the id {name!r} looks like {padded[name]!r} without zeros. {advice}")


def _parts(image: str) -> tuple[str, str]:
    """An id's stem and image extension, however its owner's system spells paths and accents."""
    path = unicodedata.normalize("NFC", unescape(image).strip()).replace("\\", "/").removeprefix("./")
    extension = _EXTENSION.search(path)
    return (path[: extension.start()], extension[0].lower()) if extension else (path, "")
