"""The picture files of one ingest: listed, set against the catalogue, and read if they have changed.

The lists lie in scratch, a piece to a task, so that no process holds an object for every picture in shards.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from cdk_dask.archive import left_out
from cdk_dask.archive.digest import picture_digest
from cdk_dask.archive.identity import text_digests
from cdk_dask.archive.listing import file_at
from cdk_dask.archive.photo_text import PhotoText, photo_text
from cdk_dask.archive.photos import Listing, PhotoFile, UnreadableImage, list_shard, no_images
from cdk_dask.archive.roots import Photo, Root
from cdk_dask.cluster import Cluster
from cdk_dask.collection.catalogue import Catalogue, contents_of, stamp_of
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.join import cluster_for
from cdk_dask.collection.rows import Finder, either_tags, gather_texts
from cdk_dask.collection.views import spans
from cdk_dask.errors import StoreError
from cdk_dask.readers.sources import reaching
from cdk_dask.store import Folder, Work
from cdk_dask.store.pieces import Place, Runs, read_pieces, write_piece
from cdk_dask.tags import TagLists

_READ_AT_ONCE = 32, 512  # the fewest and the most files in a task
_DECODER = msgspec.msgpack.Decoder(PhotoFile)


@dataclass(frozen=True)
class Files:
    """`listed` has each file's `id`, `root`, `photo` and `entry`, and `read` the entries that are new.

    Entries are numbered through the `catalogue` and then through `read`. `names` has the ids of all the
    files that were found, with those that an append leaves out of `listed`.
    """

    roots: Sequence[Root]
    names: Runs
    listed: Runs
    catalogue: Catalogue
    read: Runs

    @classmethod
    def list(
        cls,
        cluster: Cluster,
        work: Work,
        listings: dict[Root, Listing],
        old: Collection | None,
        append: bool,
        with_tags: bool,
    ) -> tuple[Files, int, str]:
        """Also how many of the files have an id that `old` has, and one such id."""
        roots, folder = list(listings), work.scratch / "found"
        parts: list[Any] = []
        for number, (root, (top, photos, shards, left)) in enumerate(listings.items()):
            store = _Lister(folder, root, number, with_tags)
            items = list(enumerate(shards, len(parts)))
            found = (
                cluster.run(f"list shards {number}", store.shard, items, work, top, len(shards))
                if items
                else []
            )
            found = found or [(store.photos(len(parts), photos, len(photos)), {})]
            parts += [lengths for lengths, _ in found]
            left = left_out.added([left, *(more for _, more in found)])
            if not any(lengths for lengths, _ in found):
                raise no_images(root, left)
            left_out.report(left, root, not with_tags)
        names, folder = Runs.of(folder, parts), work.scratch / "listed"
        clerks = cluster_for(len(names) + len(old or ()), cluster)
        [facts] = clerks.run("find changed files", _sort_out, [names], work, folder, old, append)
        listed, read = (_numbered(work.scratch / name, facts[name]) for name in ("listed", "read"))
        return cls(roots, names, listed, Catalogue.of(old), read), facts["known"], facts["example"]

    def read_on(self, cluster: Cluster, work: Work, with_tags: bool) -> dict[str, str]:
        """Fill `read`. Returns why some files cannot be opened, by their ids."""
        shared = self.roots, self.listed.folder, self.read.folder, len(self.catalogue), with_tags
        found = (
            cluster.run("read picture files", _read, self.read.places, work, *shared)
            if len(self.read)
            else []
        )
        return {name: reason for skipped in found for name, reason in skipped.items()}

    def contents(self) -> np.ndarray:
        """A number for each listed file's picture, or 0 if it cannot be opened."""
        new = (contents_of(piece["digests"].to_pylist()) for piece in self.read)
        return np.concatenate([self.catalogue.contents(), *new])[self.listed.numbers("entry")]

    def texts(self, name: str, entries: np.ndarray) -> np.ndarray:
        return gather_texts([self.catalogue, self.read], name, entries)

    def tags_at(self, entries: np.ndarray) -> TagLists:
        is_old = entries < len(self.catalogue)
        new = entries[~is_old] - len(self.catalogue)
        found = self.read.take(new).to_pydict() if len(new) else {"tags": [], "captions": []}
        tags = TagLists.from_lists(found["tags"], found["captions"])
        return either_tags(is_old, self.catalogue.tags_at(entries[is_old]), tags)


def _numbered(folder: Folder, lengths: Sequence[int]) -> Runs:
    """Pieces at 0, 1 and so on, of which the empty ones were not written."""
    return Runs(folder, [(n,) for n, length in enumerate(lengths) if length], [*filter(None, lengths)])


def photos_in(piece: pa.Table, roots: Sequence[Root]) -> list[Photo]:
    rows = zip(piece["root"].to_pylist(), piece["photo"].to_pylist(), strict=True)
    return [Photo(roots[root], _DECODER.decode(file)) for root, file in rows]


@dataclass(frozen=True)
class _Lister:
    folder: Folder
    root: Root
    number: int
    with_tags: bool

    def shard(self, top: str, shards: int, item: tuple[int, PhotoFile]) -> tuple[list[int], Any]:
        photos, left = list_shard(top, item[1])
        return self.photos(item[0], photos, len(photos) * shards), left

    def photos(self, part: int, photos: Sequence[PhotoFile], about: int) -> list[int]:
        """Store one `part` of a list of `about` so many, in runs. Returns their lengths."""
        runs = [photos[span] for span in spans(len(photos), int(np.clip(about // 8, *_READ_AT_ONCE)))]
        for number, run in enumerate(runs):
            columns = {
                "id": [self.root.prefix + photo.id for photo in run],
                "root": [self.number] * len(run),
                "photo": list(map(msgspec.msgpack.encode, run)),
                "stamps": [
                    stamp_of(self.root, photo) + " tags unread" * (not self.with_tags) for photo in run
                ],
                "touched": [float(max(photo.modified, photo.changed)) for photo in run],
            }
            write_piece(self.folder, (part, number), pa.table(columns))
        return list(map(len, runs))


def _sort_out(folder: Folder, old: Collection | None, append: bool, found: Runs) -> dict[str, Any]:
    """Give each file its `entry`, and the row of its `namesake` in `old` if it is untouched since then."""
    catalogue = Catalogue.of(old)
    stamps, ids = Finder(catalogue.digests_of("stamps")), Finder(old.rows.id_digests() if old else [])
    written = file_at(str(old.rows.folder), "ids/zarr.json").modified if old else 0
    facts: dict[str, Any] = {"listed": [], "read": [], "known": 0, "example": ""}
    entries = len(catalogue)
    for number, piece in enumerate(found):
        namesakes = ids.rows(text_digests(piece["id"].to_pylist()))
        if (is_known := namesakes >= 0).any():
            facts["known"] += int(is_known.sum())
            facts["example"] = facts["example"] or piece["id"][int(is_known.argmax())].as_py()
        piece = piece.append_column(
            "namesake", [np.where(piece["touched"].to_numpy() <= written, namesakes, -1)]
        )
        piece = piece.filter(~is_known) if append else piece
        entry = stamps.rows(text_digests(piece["stamps"].to_pylist()))
        unread = int((entry < 0).sum())
        entry[entry < 0] = np.arange(entries, entries := entries + unread)
        facts["listed"].append(len(piece))
        facts["read"].append(unread)
        if len(piece):
            write_piece(folder, (number,), piece.append_column("entry", [entry]))
    return facts


def _read(
    roots: Sequence[Root], listed: Folder, read: Folder, first: int, with_tags: bool, place: Place
) -> dict[str, str]:
    [piece] = read_pieces(listed, [place])
    piece, rows, skipped = piece.filter(piece["entry"].to_numpy() >= first), [], {}
    for photo in photos_in(piece, roots):
        try:
            with reaching(f"{photo.root}/{photo.file.id}", failure=StoreError):
                rows.append(
                    (picture_digest(*photo), *(photo_text(*photo) if with_tags else PhotoText([], "")))
                )
        except UnreadableImage as error:
            rows.append(("", [], ""))
            skipped[photo.id] = str(error)
    digests, tags, captions = zip(*rows, strict=True)
    columns = {"digests": digests, "tags": pa.array(tags, pa.list_(pa.string())), "captions": captions}
    write_piece(read, place, pa.table({"stamps": piece["stamps"], **columns}))
    return skipped
