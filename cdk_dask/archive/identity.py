"""What became of each picture between two sightings of an archive. `follow` alone decides that."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image
from xxhash import xxh3_64_intdigest

from cdk_dask.archive.decoding import BROKEN, to_rgb
from cdk_dask.archive.photos import PhotoFile, open_picture
from cdk_dask.readers.sources import PathLike

_GRID = 16  # the side of a look's thumbnail
# The detail of two thumbnails correlates this well if one is the other saved again, or is an edit of it.
_SAVED_AGAIN, _EDITED = 0.93, 0.8
# Of 255: how far saving again may move the mean colour, and an edit may take it to the other side of grey.
_DRIFT, _TINT = 4, 20
# An edit may keep any of these parts of the thumbnail. They are compared at the size of the smallest.
_CROPPED = 12
_CROPS = [
    (x * cut, y * cut, _GRID - cut + x * cut, _GRID - cut + y * cut)
    for cut, x, y in product(range(_GRID - _CROPPED + 1), (0, 0.5, 1), (0, 0.5, 1))
]
_AT_ONCE = 512  # thumbnails on either side of a comparison
# A sighting as numbers, so that millions fit in memory: digests of its id, its file's name and its content.
MARKS = np.dtype([("id", "u8"), ("name", "u8"), ("content", "u8"), ("gone", "?")])


class Sighting(NamedTuple):
    id: str
    digest: str  # as `picture_digest` gives it
    look: str = ""  # as `load_with_look` gives it, if that is known
    gone: bool = False  # it has been missed since, so its id may be another picture's


class Sightings(NamedTuple):
    """Many at once. `looks` reads the looks of some rows, since few are ever needed."""

    marks: np.ndarray
    looks: Callable[[np.ndarray], Sequence[str]] = lambda rows: [""] * len(rows)

    @classmethod
    def of(cls, seen: Sightings | Sequence[Sighting]) -> Sightings:
        if isinstance(seen, Sightings):
            return seen
        marks = marks_of([each.id for each in seen], text_digests(each.digest for each in seen))
        marks["gone"] = [each.gone for each in seen]
        return cls(marks, lambda rows: [seen[row].look for row in rows])


def follow(before: Sightings | Sequence[Sighting], after: Sightings | Sequence[Sighting]) -> np.ndarray:
    """For each picture `after`, its row `before`, or -1 if it is new. Of copies, one is the original.

    Equal content counts first, wherever it is. Then come pictures that look the same, turned or not, and
    last those that have kept their id and could be an edit. With no look to tell by, any could be.
    """
    (old, old_looks), (new, new_looks) = Sightings.of(before), Sightings.of(after)
    was, free = np.full(len(new), -1), np.ones(len(old), bool)

    def settle(rows: np.ndarray, new_rows: np.ndarray) -> None:
        was[new_rows], free[rows] = rows, False

    def equal(*fields: str, gone: bool = False) -> tuple[np.ndarray, np.ndarray]:
        rows, new_rows = np.flatnonzero(free & (old["gone"] == gone)), np.flatnonzero(was < 0)
        values = sum(old[field][rows] for field in fields), sum(new[field][new_rows] for field in fields)
        found = pair_off(*map(np.asarray, values))
        return rows[found[found >= 0]], new_rows[found >= 0]

    def namesakes(alike: Callable[[_Look, _Look], bool], unknown: bool) -> None:
        rows, new_rows = equal("id")
        pairs = zip(old_looks(rows), new_looks(new_rows), strict=True)
        fits = np.fromiter((alike(_Look.of(a), _Look.of(b)) if a and b else unknown for a, b in pairs), bool)
        settle(rows[fits], new_rows[fits])

    for fields, gone in product([("content", "id"), ("content", "name"), ("content",)], [False, True]):
        settle(*equal(*fields, gone=gone))
    namesakes(_Look.is_same, unknown=False)
    left, arrived = np.flatnonzero(free), np.flatnonzero(was < 0)
    for row, new_row in _lookalikes(old_looks(left), new_looks(arrived)):
        if free[left[row]]:
            settle(left[row], arrived[new_row])
    namesakes(_Look.may_become, unknown=True)
    return was


def pair_off(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each `new` value, the row of an equal `old` one, or -1. Repeated values are paired in order."""
    order, new_order = np.argsort(old, kind="stable"), np.argsort(new, kind="stable")
    old, new, found = old[order], new[new_order], np.full(len(new), -1)
    places = np.searchsorted(old, new) + np.arange(len(new)) - np.searchsorted(new, new)
    paired = places < np.searchsorted(old, new, "right")
    found[new_order[paired]] = order[places[paired]]
    return found


def marks_of(ids: Sequence[str], contents: np.ndarray) -> np.ndarray:
    marks = np.zeros(len(ids), MARKS)
    marks["id"], marks["content"] = text_digests(ids), contents
    marks["name"] = text_digests(each.rpartition("/")[2] for each in ids)
    return marks


def text_digests(texts: Iterable[str]) -> np.ndarray:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64)


def load_with_look(folder: PathLike, photo: PhotoFile, longest: int) -> tuple[np.ndarray, str]:
    """As `load_image`, and its look: a grey thumbnail, the mean colour, and when the camera took it."""
    with open_picture(folder, photo) as (image, _):
        pixels, taken = to_rgb(image, longest), ""
        with suppress(*BROKEN):
            exif = image.getexif().get_ifd(ExifTags.IFD.Exif)
            taken = "".join(filter(str.isdecimal, exif[ExifTags.Base.DateTimeOriginal])).strip("0")
    small = Image.fromarray(pixels).resize((_GRID, _GRID), Image.Resampling.HAMMING)
    seen = small.convert("L").tobytes() + small.resize((1, 1), Image.Resampling.BOX).tobytes()
    return pixels, f"{b64encode(seen).decode()} {taken}"


class _Look(NamedTuple):
    thumbnail: np.ndarray
    colour: np.ndarray
    taken: str

    @classmethod
    def of(cls, look: str) -> _Look:
        coded, _, taken = look.partition(" ")
        seen = np.frombuffer(b64decode(coded), np.uint8).astype(np.float32)
        return cls(seen[:-3].reshape(_GRID, _GRID), seen[-3:], taken)

    def is_same(self, other: _Look) -> bool:
        """The shots of a series look alike, but were taken at other times."""
        if len({self.taken, other.taken} - {""}) > 1 or abs(self.colour - other.colour).max() > _DRIFT:
            return False
        return bool(_correlations(self.thumbnail[None], other.thumbnail[None]).max() >= _SAVED_AGAIN)

    def may_become(self, other: _Look) -> bool:
        if (self.colour - self.colour.mean()) @ other.colour < -(_TINT**2):
            return False
        if self.taken and other.taken:
            return self.taken == other.taken
        crops = [(self, box) for box in _CROPS] + [(other, None)]
        seen = np.array([Image.fromarray(look.thumbnail).resize((_CROPPED,) * 2, box=b) for look, b in crops])
        return bool(_correlations(seen[:-1], seen[-1:]).max() >= _EDITED)


def _lookalikes(looks: Sequence[str], others: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The row of the one of `looks` that each of the `others` is the same as, if any, and its own row."""
    rows, other_rows = ([n for n, look in enumerate(each) if look] for each in (looks, others))
    thumbnails = np.array([_Look.of(looks[n]).thumbnail for n in rows], np.uint8)
    for start in range(0, len(other_rows) if rows else 0, _AT_ONCE):
        band = {n: _Look.of(others[n]) for n in other_rows[start : start + _AT_ONCE]}
        seen = np.array([look.thumbnail for look in band.values()])
        near = []
        for first in range(0, len(rows), _AT_ONCE):
            found = _correlations(thumbnails[first : first + _AT_ONCE], seen)
            near += [(-found[a, b], rows[first + a], b) for a, b in np.argwhere(found >= _SAVED_AGAIN)]
        for _, row, place in sorted(near):
            if (other := other_rows[start + place]) in band and _Look.of(looks[row]).is_same(band[other]):
                del band[other]
                yield row, other


def _correlations(thumbnails: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Of their detail, with the `others` turned and mirrored to fit best. Many photos share an outline."""
    ours = _detail(thumbnails)
    turned = (np.rot90(side, turn, (1, 2)) for side in (others, others[:, ::-1]) for turn in range(4))
    return np.max([ours @ _detail(each).T for each in turned], axis=0)


def _detail(thumbnails: np.ndarray) -> np.ndarray:
    """The Laplacian of each, as a vector of length 1."""
    t = thumbnails.astype(np.float32)
    edges = 4 * t[:, 1:-1, 1:-1] - t[:, 2:, 1:-1] - t[:, :-2, 1:-1] - t[:, 1:-1, 2:] - t[:, 1:-1, :-2]
    edges = edges.reshape(len(t), -1)
    return edges / np.maximum(np.linalg.norm(edges, axis=1, keepdims=True), 1)
