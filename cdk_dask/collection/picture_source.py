"""Rows from a folder of pictures. A picture that the store has described is never described again."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs, to_builtins

from cdk_dask.archive.identity import pair_off
from cdk_dask.archive.listing import file_at
from cdk_dask.archive.photos import NoImages, PhotoFile, list_images, root_of
from cdk_dask.cluster import Cluster, connect
from cdk_dask.collection import pictures
from cdk_dask.collection.build import Draft, Tagging
from cdk_dask.collection.catalogue import Catalogue, stamp_of
from cdk_dask.collection.collection import Collection, CollectionManifest
from cdk_dask.collection.inputs import Inputs, source_version
from cdk_dask.collection.join import Ids
from cdk_dask.collection.picture_rows import PictureRows
from cdk_dask.collection.stored import Pixels, Stored
from cdk_dask.collection.view_copy import planned_copies, read_digests, write_views
from cdk_dask.collection.views import View, id_digests
from cdk_dask.errors import InputError
from cdk_dask.readers.tables import TagTable
from cdk_dask.store import Folder, Work, Writer, fingerprint
from cdk_dask.tags import TagLists

log = logging.getLogger("cdk_dask")


class PictureSource:
    """The folder's pictures, taking what it can from `old`, all of which is `kept` when appending."""

    def __init__(
        self,
        writer: Writer,
        inputs: Inputs,
        old: Collection | None,
        template: Stored | None,
        pixels: Pixels,
        append: bool,
        retag: bool,
        cluster_options: dict[str, Any],
    ) -> None:
        self.writer, self.inputs, self.pixels, self.old, self.template = writer, inputs, pixels, old, template
        self.folder, self.kept = str(inputs.folder), old if append else None
        self.tables, self.keeps_tags, self.cluster_options = dict(inputs.tables), not retag, cluster_options
        self.paths, like = (
            [root_of(self.folder)],
            None if template in (None, old) else template and template.version,
        )
        # Not named after the files, so that what was described is kept even if they change before a resume.
        self.version = [
            to_builtins(structs.replace(pixels, codebooks={})),
            like,
            template is None and self.folder,
        ]
        try:
            self.files = list_images(self.folder, self._list_shards)
        except NoImages:
            if old is None or append:
                raise
            raise self._not_the_archive(old) from None
        self.photos = self._not_yet_in(self.kept) if self.kept else self.files
        self.stamps = [stamp_of(photo) + " tags unread" * bool(self.tables) for photo in self.photos]
        self.skipped: dict[str, str] = {}
        tables = {wanted: source_version(table) for wanted, table in self.tables.items()}
        facts = str(writer.store), self.folder, self.version[:2], self.stamps, tables, append, retag
        self.made_from: str | None = fingerprint(facts)

    def listed(self, cluster: Cluster, work: Work) -> Ids:
        ids = [photo.id for photo in self.photos]
        for wanted, table in self.tables.items():
            if (
                self.kept
                and isinstance(table, TagTable)
                and table.ids is None
                and len(table.tags) == len(ids)
            ):
                self.tables[wanted], self.keeps_tags = replace(table, ids=ids), True
        return Ids.after(self.kept.rows if self.kept else None, ids)

    def draft(self, cluster: Cluster, work: Work, ids: Ids) -> Draft | None:
        old, first = self.old, len(self.kept or ())
        before = Catalogue.of(old) if old else Catalogue.at(work.data, None, 0)
        photos, entries = self._read(cluster, work, before)
        if old and old.manifest.catalogue is None:
            before = _vouched_for(old, before, photos, entries)
        known = PictureRows.of(old, before)
        self._check_same_archive(photos, entries, before, known)
        described = self._describe(cluster, work, photos, entries, known)
        looks = dict(zip(before.digests + described.ids, before.looks + described.looks, strict=True))
        unseen = {d: photo for d, photo in zip(entries.digests, photos, strict=True) if not looks.get(d)}
        looks |= pictures.looks_on(cluster, work, self.folder, unseen)
        entries = replace(entries, looks=[looks[digest] for digest in entries.digests])
        last = work.last_part(self.made_from, described.ids)
        views, known = self._with_rows(cluster, last, described, known)

        row_of = {digest: row for row, digest in enumerate(known.digests)}
        entries = entries.take([n for n, digest in enumerate(entries.digests) if digest in row_of])
        places = [n for n, photo in enumerate(self.photos, first) if photo.id not in self.skipped]
        pictures.report_skipped(self.skipped, len(places), self.folder, allow_none=bool(first))
        if old and not first and old.manifest.made_from == self.made_from and len(places) == len(old):
            return None
        rows = [*range(first), *(row_of[digest] for digest in entries.digests)]
        order = self._order(known.features[rows])
        rows, listed = np.array(rows)[order].tolist(), np.array([*range(first), *places])[order]
        entries = (before.take(range(first)) + entries).take(order)
        same_rows = old is not None and rows == list(range(len(old))) and not described.ids
        entries.save(last.data / "catalogue")
        manifest = CollectionManifest(
            views=views,
            arrays=old.manifest.arrays if old and same_rows else known.copy(cluster, last, rows),
            pixels=self.pixels,
            catalogue=(last.data / "catalogue").inside,
            picture_folders=list(
                dict.fromkeys([*(old.picture_folders if old and first else []), self.folder])
            ),
            home=str(self.writer.store),
            kernels=old.manifest.kernels if old else [],
        )
        names, features = np.array(ids.at(slice(0, len(ids))), object)[listed], known.features[rows]
        tagged = np.where(np.arange(len(rows)) < first * self.keeps_tags, np.arange(len(rows)), listed)

        def block(tagging: Tagging, at: slice) -> tuple[Any, np.ndarray, TagLists]:
            return (
                names[at],
                id_digests(names[at]) + features[at],
                tagging.at(tagged[at], entries.tags.take(at)),
            )

        return Draft(last, manifest, len(rows), block, self.skipped)

    def _list_shards(self, list_shard: Callable[[PhotoFile], Any], shards: list[PhotoFile]) -> list[Any]:
        """A task a shard, since listing one reads all its headers."""
        if not shards:
            return []
        with connect(**self.cluster_options) as cluster:
            cluster.require(self.writer.store / "zarr.json", root_of(self.folder))
            return cluster.run(
                "list shards", list_shard, shards, self.writer.begin(self.version).part(shards)
            )

    def _not_yet_in(self, old: Collection) -> list[PhotoFile]:
        known = set(old.ids)
        photos = [photo for photo in self.files if photo.id not in known]
        if count := len(self.files) - len(photos):
            # Cameras reuse names, so a known name in another folder may be another picture.
            earlier = old.picture_folders
            if self.folder not in earlier and any(Folder.at(root_of(folder)).names() for folder in earlier):
                raise InputError(
                    f"{count:,} files in {self.folder} have the names of images that {old.store} took from "
                    f"another folder, such as {next(p.id for p in self.files if p.id in known)!r}. "
                    "Move the new pictures into a subfolder"
                )
            log.info("%s files are in the collection already, by name", f"{count:,}")
        return photos

    def _read(self, cluster: Cluster, work: Work, before: Catalogue) -> tuple[list[PhotoFile], Catalogue]:
        """The photos that can be opened, and their entries. Only a file with a new stamp is opened."""
        row_of = {stamp: row for row, stamp in enumerate(before.stamps)}
        changed = {s: photo for s, photo in zip(self.stamps, self.photos, strict=True) if s not in row_of}
        with_tags, part = not self.tables, work.part(list(changed))
        digests, tags = pictures.scan_on(
            cluster, part, self.folder, list(changed.values()), with_tags, self.skipped
        )
        row_of |= {stamp: len(before.stamps) + row for row, stamp in enumerate(changed)}
        opened = [n for n, photo in enumerate(self.photos) if photo.id not in self.skipped]
        entries = (before + Catalogue(list(changed), digests, [""] * len(digests), tags)).take(
            [row_of[self.stamps[n]] for n in opened]
        )
        return [self.photos[n] for n in opened], entries

    def _check_same_archive(
        self, photos: list[PhotoFile], entries: Catalogue, before: Catalogue, known: PictureRows
    ) -> None:
        old = self.old
        if old is None or self.kept or not set(known.digests).isdisjoint(entries.digests):
            return
        names_count = self.folder in old.picture_folders or not any(before.digests)
        if not names_count or set(old.ids).isdisjoint(photo.id for photo in photos):
            raise self._not_the_archive(old, "; to start again from these pictures, give --overwrite")

    def _not_the_archive(self, old: Collection, advice: str = "") -> InputError:
        return InputError(
            f"{self.folder} has none of the {len(old):,} pictures of {old.store}, so nothing is changed. "
            f"Check that the disk is mounted{advice}"
        )

    def _describe(
        self, cluster: Cluster, work: Work, photos: list[PhotoFile], entries: Catalogue, known: PictureRows
    ) -> pictures.Described:
        """The pictures that `known` lacks, with digests for ids. Of several copies, one is described."""
        if self.template is None:
            pictures.report_skipped({} if photos else self.skipped, len(photos), self.folder)
            codebooks = pictures.learn_codebooks(cluster, work, self.folder, photos, self.pixels)
        else:
            codebooks = self.template.codebooks
        self.pixels = self.pixels.with_codebooks(codebooks, work.data)
        have, pairs = set(known.digests), list(zip(entries.digests, photos, strict=True))
        wanted: dict[str, PhotoFile] = {}
        for digest, photo in pairs:
            if digest not in have:
                wanted.setdefault(digest, photo)
        found = pictures.describe_on(cluster, work, self.folder, wanted, self.pixels)
        self.skipped |= {
            photo.id: found.skipped[digest] for digest, photo in pairs if digest in found.skipped
        }
        return found

    def _with_rows(
        self, cluster: Cluster, work: Work, described: pictures.Described, known: PictureRows
    ) -> tuple[list[View], PictureRows]:
        """The views, and `known` with the rows of the pictures that have just been described."""
        if not described.ids:
            return [] if self.template is None else self.template.views, known
        models = (
            {pictures.EMBEDDING: self.pixels.embed} if self.pixels.embed and self.template is None else {}
        )
        inputs = replace(self.inputs, features=described.views, embedded_by=models)
        copies = write_views(cluster, work, planned_copies(inputs, self.template, work.scratch))
        digests = read_digests(work, copies)
        new = PictureRows(described.ids, np.add.reduce(digests), [[c.array for c in copies]])
        return [copy.view for copy in copies], known + new

    def _order(self, features: np.ndarray) -> list[int]:
        """Of the kept images and then the others. A kept one that has only moved gives way to itself."""
        order = list(range(len(features)))
        if old := self.kept:
            others = (Folder.at(root_of(each)).files() for each in old.picture_folders if each != self.folder)
            present = {photo.id for photo in self.files}.union(*others)
            gone = np.flatnonzero([name not in present for name in old.ids])
            for row, was in enumerate(pair_off(features[gone], features[len(old) :]), len(old)):
                if was >= 0:
                    order[gone[was]], order[row] = row, -1
        return [row for row in order if row >= 0]


def _vouched_for(
    old: Collection, before: Catalogue, photos: list[PhotoFile], entries: Catalogue
) -> Catalogue:
    """Format 1 has no digests. But a file that is untouched since it was written is the one that it saw."""
    written = file_at(str(old.rows.folder), "ids/zarr.json").modified
    pairs = zip(photos, entries.digests, strict=True)
    untouched = {photo.id: digest for photo, digest in pairs if max(photo.modified, photo.changed) <= written}
    return replace(before, digests=[untouched.get(name, "") for name in old.ids])
