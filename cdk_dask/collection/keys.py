"""An image's permanent key. It is its first fingerprint, and stays with it whatever becomes of it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from cdk_dask.archive.identity import MARKS, Sightings, follow, marks_of, pair_off, text_digests
from cdk_dask.collection.catalogue import Catalogue
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.picture_rows import departed_features
from cdk_dask.collection.rows import Rows
from cdk_dask.errors import DamagedStoreError
from cdk_dask.store import Writer, load, save

_STEP = np.uint64(0x9E3779B97F4A7C15)  # from a key that is taken to the next to try


def carry_keys(writer: Writer, rows: Rows, catalogue: Catalogue) -> None:
    """Give the new `rows` the keys that their images have in the store, and remember those that go."""
    keys = rows.fingerprints[:]
    with suppress(DamagedStoreError):  # A damaged collection can still be overwritten.
        if writer.contents is not None:
            earlier = Catalogue.of(old := Collection(writer.store.root))
            by_digest = any(earlier.digests) and any(catalogue.digests)  # or only features can be compared
            (gone_keys, gone), here = _gone(old), _sightings(old.rows, earlier if by_digest else None)
            known, marks = np.concatenate([old.keys, gone_keys]), np.concatenate([here.marks, gone.marks])

            def looks(chosen: np.ndarray) -> list[str]:
                found, is_here = np.empty(len(chosen), object), chosen < len(old)
                found[is_here] = here.looks(chosen[is_here])
                found[~is_here] = gone.looks(chosen[~is_here] - len(old))
                return found.tolist()

            was = follow(Sightings(marks, looks), _sightings(rows, catalogue if by_digest else None))
            # A copy may lie where its original was first seen.
            while (taken := (was < 0) & np.isin(keys, known)).any():
                keys[taken] += _STEP
            keys[was >= 0] = known[was[was >= 0]]
            if len(left := np.setdiff1d(np.arange(len(known)), was)):
                save(rows.folder / "gone" / "keys", known[left])
                save(rows.folder / "gone" / "looks", looks(left))
                for field in ("id", "name", "content"):
                    save(rows.folder / "gone" / field, marks[field][left])
    rows.keys[:] = keys


def locate(
    collection: Collection, keys: Sequence[int], ids: Sequence[str], fingerprints: Sequence[int]
) -> np.ndarray:
    """The row of each image that had these `keys`, `ids` and `fingerprints`, or -1.

    An image whose key the `collection` has never held is sought by its features, and then by its id.
    """
    rows, wanted = collection.rows, np.array(keys, np.uint64)
    row_of = dict.fromkeys(np.intersect1d(_gone(collection)[0], wanted).tolist(), -1)
    for block in rows.blocks:
        own = rows.keys[block]
        held = np.flatnonzero(np.isin(own, wanted))
        row_of.update(zip(own[held].tolist(), (block.start + held).tolist(), strict=True))
    found = np.array([row_of.get(key, -1) for key in wanted.tolist()], int)
    if strangers := [n for n, key in enumerate(wanted.tolist()) if key not in row_of]:
        names = [ids[n] for n in strangers]
        features = np.array(fingerprints, np.uint64)[strangers] - text_digests(names)
        sought, each = np.unique(marks_of(names, features), return_inverse=True)
        numbers, near = [], []
        for block in rows.blocks:
            marks = _marks(rows, block, None)
            meant = np.isin(marks["id"], sought["id"]) | np.isin(marks["content"], sought["content"])
            numbers.append(block.start + np.flatnonzero(meant))
            near.append(marks[meant])
        # The name of a picture that has left may be another's now.
        sought["gone"] = np.isin(sought["content"], departed_features(collection))
        was = follow(Sightings(sought), Sightings(np.concatenate(near)))
        found[strangers] = np.concatenate([*numbers, [-1]])[pair_off(was, np.arange(len(sought)))][each]
    return found


def _marks(rows: Rows, block: slice, catalogue: Catalogue | None) -> np.ndarray:
    """An image's content is its picture's digest, or else that of its features."""
    marks = marks_of(rows.ids_at(block), rows.fingerprints[block])
    marks["content"] -= marks["id"]
    if catalogue is not None:
        digests = np.array(catalogue.digests[block], object)
        marks["content"] = np.where(digests == "", marks["content"], text_digests(digests))
    return marks


def _sightings(rows: Rows, catalogue: Catalogue | None) -> Sightings:
    marks = np.concatenate([_marks(rows, block, catalogue) for block in rows.blocks])
    return Sightings(marks, lambda at: [catalogue.looks[n] for n in at]) if catalogue else Sightings(marks)


def _gone(collection: Collection) -> tuple[np.ndarray, Sightings]:
    """The keys of the images that have left the `collection`, and how each was last seen."""
    if not (folder := collection.rows.folder / "gone").names():
        return np.empty(0, np.uint64), Sightings(np.empty(0, MARKS))
    marks = np.ones(len(keys := load(folder / "keys")), MARKS)
    for field in ("id", "name", "content"):
        marks[field] = load(folder / field)
    return keys, Sightings(marks, lambda rows: load(folder / "looks")[rows].tolist())
