"""An image's permanent key. It is its first fingerprint, and stays with it whatever becomes of it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from cdk_dask.archive.identity import MARKS, Sightings, follow, marks_of, pair_off, text_digests
from cdk_dask.collection.catalogue import Catalogue
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.picture_rows import departed
from cdk_dask.collection.rows import Rows
from cdk_dask.errors import DamagedStoreError
from cdk_dask.store import load, save

_MARKS = ("id", "name", "content")
_STEP = np.uint64(0x9E3779B97F4A7C15)  # from a key that is taken to the next to try


def carry_keys(store: str | None, catalogue: str | None, rows: Rows) -> dict[str, int]:
    """Give the new `rows` the keys that their images have in the `store`. Counts what became of those."""
    with suppress(DamagedStoreError):  # A damaged collection can still be overwritten.
        if store is not None:
            return _carry(old := Collection(store), rows, Catalogue.at(old.store, catalogue, len(rows)))
    for block in rows.blocks:
        rows.keys[block] = rows.fingerprints[block]
    return {}


def _carry(old: Collection, rows: Rows, catalogue: Catalogue) -> dict[str, int]:
    earlier, (gone_keys, gone) = Catalogue.of(old), _gone(old)
    by_digest = bool(earlier.arrays and catalogue.arrays)  # or only their features can be compared
    here, now = (_sightings(r, c if by_digest else None) for r, c in ((old.rows, earlier), (rows, catalogue)))
    known, marks = np.concatenate([old.keys, gone_keys]), np.concatenate([here.marks, gone.marks])

    def looks(chosen: np.ndarray) -> list[str]:
        found, is_here = np.empty(len(chosen), object), chosen < len(old)
        found[is_here], found[~is_here] = here.looks(chosen[is_here]), gone.looks(chosen[~is_here] - len(old))
        return found.tolist()

    was, keys = follow(Sightings(marks, looks), now), rows.fingerprints[:]
    while (taken := (was < 0) & np.isin(keys, known)).any():  # A copy may lie where its original first did.
        keys[taken] += _STEP
    rows.keys[:] = np.where(was < 0, keys, known[was])
    if len(left := np.flatnonzero(np.bincount(was + 1, minlength=len(known) + 1)[1:] == 0)):
        columns = {name: marks[name][left] for name in _MARKS}
        for name, values in (columns | {"keys": known[left], "looks": np.array(looks(left), object)}).items():
            save(rows.folder / "gone" / name, values)
    stays = (was >= 0) & (was < len(old))
    return {
        "new": int((~stays).sum()),
        "edited": int((marks["content"][was] != now.marks["content"])[stays].sum()),
        "moved": int((marks["id"][was] != now.marks["id"])[stays].sum()),
        "retagged": int((_tag_digests(old.rows)[was[stays]] != _tag_digests(rows)[stays]).sum()),
        "deleted": len(old) - int(stays.sum()),
    }


def _tag_digests(rows: Rows) -> np.ndarray:
    blocks = (rows.tags_at(block).flattened() for block in rows.blocks)
    return np.concatenate([tags.incidence @ text_digests(tags.vocabulary) for tags in blocks])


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
            marks = _marks(rows, block)
            meant = np.isin(marks["id"], sought["id"]) | np.isin(marks["content"], sought["content"])
            numbers.append(block.start + np.flatnonzero(meant))
            near.append(marks[meant])
        # The name of a picture that has left may be another's now.
        sought["gone"] = np.isin(sought["content"], departed(collection)[1])
        was = follow(Sightings(sought), Sightings(np.concatenate(near)))
        found[strangers] = np.concatenate([*numbers, [-1]])[pair_off(was, np.arange(len(sought)))][each]
    return found


def _marks(rows: Rows, block: slice) -> np.ndarray:
    marks = marks_of(rows.ids_at(block), rows.fingerprints[block])
    marks["content"] -= marks["id"]
    return marks


def _sightings(rows: Rows, catalogue: Catalogue | None) -> Sightings:
    """An image's content is its picture's digest, or else that of its features."""
    marks = np.concatenate([_marks(rows, block) for block in rows.blocks])
    if catalogue is None:
        return Sightings(marks)
    marks["content"] = np.where((contents := catalogue.contents()) > 0, contents, marks["content"])
    # With no look, an edit cannot be told from another picture under the name, which must inherit nothing.
    marks["gone"] = contents != catalogue.contents_with_looks()
    return Sightings(marks, lambda at: catalogue.texts("looks", at).tolist())


def _gone(collection: Collection) -> tuple[np.ndarray, Sightings]:
    """The keys of the images that have left the `collection`, and how each was last seen."""
    if not (folder := collection.rows.folder / "gone").names():
        return np.empty(0, np.uint64), Sightings(np.empty(0, MARKS))
    marks = np.ones(len(keys := load(folder / "keys")), MARKS)
    for field in _MARKS:
        marks[field] = load(folder / field)
    return keys, Sightings(marks, lambda rows: load(folder / "looks")[rows].tolist())
