"""Matching a table's ids to the images' ids."""

from __future__ import annotations

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from cdk_dask.errors import InputError
from cdk_dask.spreadsheet import unescape
from cdk_dask.tags import TagLists

if TYPE_CHECKING:
    from cdk_dask.readers.tables import TagTable

log = logging.getLogger("cdk_dask")

MIN_MATCHED_SHARE = 0.2
RAW_EXTENSIONS = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos"),
    *(".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)
_PICTURES = "jpg jpeg jpe jfif jp2 png gif bmp tif tiff webp heic heif hif avif jxl pbm pgm ppm"
_EXTENSIONS = {f".{name}" for name in _PICTURES.split()}.union(RAW_EXTENSIONS)
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d\d")


class Fit(NamedTuple):
    """How a table of `listed` ids fits the images. `stranger` and `unlisted` are unmatched ids of either."""

    label: str
    images: int
    listed: int
    matched: int
    stranger: str = ""
    unlisted: str = ""

    @classmethod
    def of(cls, table: TagTable, ids: Sequence[str], rows: np.ndarray) -> Fit:
        """`rows` are what `match_rows` gives for the `table` and the `ids`."""
        used = np.bincount(rows[rows >= 0], minlength=len(table.tags)) > 0
        stranger = table.ids[int(used.argmin())] if table.ids and not used.all() else ""
        unlisted = ids[int(rows.argmin())] if (rows < 0).any() else ""
        return cls(table.label, len(ids), len(used), int(used.sum()), stranger, unlisted)

    @classmethod
    def total(cls, fits: Sequence[Fit]) -> Fit:
        """The fit of the whole, from the `fits` of its parts."""
        labels, images, listed, matched, strangers, unlisted = zip(*fits, strict=True)
        return cls(labels[0], sum(images), sum(listed), sum(matched), max(strangers), max(unlisted))

    def check(self) -> Fit:
        """Refuse a table that is about other images."""
        if self.matched < MIN_MATCHED_SHARE * min(self.images, self.listed):
            raise InputError(
                f"Only {self.matched:,} of the {self.listed:,} ids in {self.label} match the "
                f"{self.images:,} images. The table has ids such as {self.stranger!r}; "
                f"the images have ids such as {self.unlisted!r}."
            )
        return self

    def report(self) -> None:
        log.info("%s of %s images have a row in %s", f"{self.matched:,}", f"{self.images:,}", self.label)


def check_numbers(table: TagTable, numbers: Sequence[str]) -> None:
    """Rows with no ids are numbered, and a `table` may then use only those `numbers`."""
    if strangers := set(table.ids or ()).difference(numbers):
        raise InputError(
            f"{table.label} has ids such as {min(strangers)!r}, but the features have none. "
            "Give --ids: a file with one id for each row of the features"
        )


def bridge_of(table: TagTable, ids: Sequence[str], rows: np.ndarray) -> str | None:
    """The folder that `match_rows` put before the `ids` to find these `rows`; "/" if it went by names."""
    if not table.ids or rows.max(initial=-1) < 0:
        return "" if table.ids else None
    listed, image = _parts(table.ids[rows.max()])[0], _parts(ids[int(rows.argmax())])[0]
    return listed.removesuffix(image) if listed.endswith(image) else "/"


def align_tags(table: TagTable, ids: Sequence[str]) -> tuple[TagLists, int]:
    """A row of tags for each of `ids`, empty where `table` has none, and how many of them it had."""
    captions, table = table.captions, choose_ids(table, ids)
    rows = match_rows(table, ids)
    matched, tags = Fit.of(table, ids, rows).check().matched, take_rows(table.tags, rows)
    return tags.plus(align_tags(captions, ids)[0]) if captions else tags, matched


def name_digests(ids: Sequence[str], depth: int = 1) -> np.ndarray:
    """A number for each id, which is the same for any two that `match_rows` could match or confuse.

    A `depth` above 1 counts folders too, up to the images' `shared_depth`, and is for a table that has any.
    """
    names = ("/".join(_parts(image)[0].split("/")[-depth:]).lstrip("0").encode() for image in ids)
    return np.fromiter(map(xxh3_64_intdigest, names), np.uint64, len(ids))


def shared_depth(ids: Sequence[str]) -> int:
    """The number of parts that each of these paths has."""
    return min((_path(image).count("/") + 1 for image in ids), default=1)


def take_rows(tags: TagLists, rows: np.ndarray) -> TagLists:
    """Like `TagLists.take`, with no tags for row -1."""
    return tags.take(rows[rows >= 0]).merged(np.flatnonzero(rows >= 0), len(rows))


def choose_ids(table: TagTable, ids: Sequence[str]) -> TagTable:
    """`table` by the column of ids that matches the most of the images' `ids`."""
    fits = []
    for option in (table, *table.others) if table.others else ():
        with suppress(InputError):  # If no other column fits, `match_rows` says this again.
            rows = match_rows(option, ids)
            if (rows >= 0).sum() >= MIN_MATCHED_SHARE * min(len(ids), len(option.ids or ())):
                fits.append((option, rows))
    fits.sort(key=lambda fit: -(fit[1] >= 0).sum())
    for rival in fits[1:]:
        _refuse_rival(fits[0], rival, ids)
    table = fits[0][0] if fits else table
    if table.fault:
        raise InputError(table.fault)
    if table.id_column:
        log.info("%s", table.columns_used)
    return replace(table, others=(), id_column="")  # Settled, so it is said once.


def _refuse_rival(
    best: tuple[TagTable, np.ndarray], rival: tuple[TagTable, np.ndarray], ids: Sequence[str]
) -> None:
    """Numbers can match by chance, so a numbered column does not win just by matching more."""
    (table, rows), (other, other_rows) = best, rival
    if (rows >= 0).sum() > (other_rows >= 0).sum() and not all(map(str.isdecimal, table.ids or ())):
        return
    both = np.flatnonzero((rows >= 0) & (other_rows >= 0))
    one, two = table.tags.flattened(), other.tags.flattened()
    columns = {tag: column for column, tag in enumerate(one.vocabulary)}
    differs = (one.incidence[rows[both]] != two.over(columns)[other_rows[both]]).nonzero()[0]
    images = [*both[differs[:1]], *np.flatnonzero((rows < 0) & (other_rows >= 0))[:1]]
    if images:
        raise InputError(
            f"{table.label}: the columns {table.id_column!r} and {other.id_column!r} both match the images, "
            f"but give {ids[images[0]]!r} different tags. Remove one, or name the right one as FILE#COLUMN."
        )


def match_rows(table: TagTable, ids: Sequence[str]) -> np.ndarray:
    """The row of `table` for each of `ids`, or -1. Call `choose_ids` first on a user's table."""
    if table.ids is None:
        return rows_in_order(table, len(ids))
    row_of = {image: row for row, image in enumerate(table.ids)}
    rows = np.fromiter((row_of.pop(image, -1) for image in ids), np.int64, len(ids))
    if row_of:
        _match_other_spellings(row_of, table.ids, ids, rows, table.label)
    if rows.max(initial=-1) < 0:
        _match_across_folders(table.ids, ids, rows, table.label)
    return rows


def rows_in_order(table: TagTable, images: int) -> np.ndarray:
    """The rows of a `table` with no ids, for so many `images`."""
    if len(table.tags) != images:
        raise InputError(
            f"There are {images:,} images but {len(table.tags):,} rows in {table.label}. "
            "Without ids, each image needs a row, in the same order."
        )
    return np.arange(images)


def _match_across_folders(listed: Sequence[str], ids: Sequence[str], rows: np.ndarray, label: str) -> None:
    """One side may have folders that the other lacks: exiftool puts its own argument before each path."""
    paths, stems = [_path(name) for name in listed], {_parts(image)[0] for image in ids}
    if not any("/" in path for path in paths):  # Keys, against pictures in the folders or archives of shards.
        _match_other_spellings(
            {name: row for row, name in enumerate(listed)}, listed, ids, rows, label, by_name=True
        )
        return
    folders: Counter[str] = Counter()
    for path in paths:
        ends = (slash.end() for slash in re.finditer("/", path))
        folders.update(islice((path[:end] for end in ends if _parts(path[end:])[0] in stems), 1))
    if not folders:
        return
    (folder, count), *others = folders.most_common(2)
    if others and others[0][1] >= MIN_MATCHED_SHARE * count and not others[0][0].startswith(folder):
        raise InputError(
            f"{label}: the images could be those in {folder!r} or in {others[0][0]!r}. Give the folder above "
            "them as the images, or keep only the rows of one."
        )
    inside = {path.removeprefix(folder): row for row, path in enumerate(paths) if path.startswith(folder)}
    _match_other_spellings(inside, listed, ids, rows, label)


def _match_other_spellings(
    left: dict[str, int],
    listed: Sequence[str],
    ids: Sequence[str],
    rows: np.ndarray,
    label: str,
    by_name: bool = False,
) -> None:
    """Fill `rows` from the names `left`. With `by_name`, the images' folders do not count."""
    by_stem = defaultdict(list)
    for position, image in enumerate(ids):
        stem, extension = _parts(image)
        by_stem[stem.rpartition("/")[2] if by_name else stem].append((position, extension))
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


def _path(image: str) -> str:
    """One spelling for an id, however its owner's system spells paths and accents."""
    return unicodedata.normalize("NFC", unescape(image).strip()).replace("\\", "/").removeprefix("./")


def _parts(image: str) -> tuple[str, str]:
    """An id's stem and image extension."""
    path = _path(image)
    stem, dot, suffix = path.rpartition(".")
    return (stem, extension) if (extension := dot + suffix.lower()) in _EXTENSIONS else (path, "")
