"""One ingest of a folder of pictures. A picture that the store has described is never described again."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs, to_builtins

from cdk_dask.archive.digest import moves
from cdk_dask.archive.identity import pair_off
from cdk_dask.archive.photos import NoImages, PhotoFile, list_images, root_of
from cdk_dask.cluster import Cluster, connect
from cdk_dask.collection import pictures
from cdk_dask.collection.catalogue import Catalogue, features_by_id, stamp_of
from cdk_dask.collection.collection import Collection, CollectionManifest, commit_rows
from cdk_dask.collection.inputs import Inputs, tags_for
from cdk_dask.collection.keys import carry_keys
from cdk_dask.collection.picture_rows import PictureRows
from cdk_dask.collection.rows import Rows
from cdk_dask.collection.stored import Pixels, Stored
from cdk_dask.collection.view_copy import planned_copies, read_digests, write_views
from cdk_dask.collection.views import View, id_digests
from cdk_dask.errors import InputError
from cdk_dask.store import Folder, Work, Writer, fingerprint
from cdk_dask.tags import TagLists

log = logging.getLogger("cdk_dask")


class PictureBuild:
    """Makes the collection hold the folder's pictures, taking what it can from `old`.

    `template` fixes the views, if anything does. With `append`, all of `old`'s images stay, and come first.
    """

    def __init__(
        self,
        writer: Writer,
        inputs: Inputs,
        pixels: Pixels,
        old: Collection | None,
        template: Stored | None,
        append: bool,
        cluster_options: dict[str, Any],
    ) -> None:
        self.writer, self.inputs, self.pixels, self.old, self.template = writer, inputs, pixels, old, template
        self.folder, self.old_ids = str(inputs.folder), [] if old is None else old.ids
        self.kept = self.old_ids if append else []
        self.cluster_options = cluster_options
        method = to_builtins(structs.replace(pixels, codebooks={}))
        like = None if template is None or template is old else template.version
        self.method = [method, like, self.folder if template is None else None]
        try:
            self.listed = list_images(self.folder, self._list_shards)
        except NoImages:
            if old is None or append:
                raise
            raise self._not_the_archive(old) from None
        self.photos = self._not_yet_in(old) if old is not None and append else self.listed
        self.stamps = [
            stamp_of(photo) + ("" if inputs.table is None else " tags unread") for photo in self.photos
        ]
        self.skipped: dict[str, str] = {}
        # Now, so that a table that does not fit stops the job before the pictures are described.
        self.table = self._aligned([photo.id for photo in self.photos])
        self.made_from = fingerprint(
            str(writer.store),
            self.folder,
            method,
            like,
            self.stamps,
            self.table and self.table.digest(),
            append,
        )

    def run(self, replace_tags: bool) -> None:
        started, old = time.perf_counter(), self.old
        # Files that were skipped are tried again: a permission may have been mended, or a reader installed.
        same_inputs = old is not None and not self.kept and old.manifest.made_from == self.made_from
        if same_inputs and old is not None and not old.manifest.skipped:
            log.info("None of the %s pictures has changed", f"{len(old):,}")
            return
        # Not named after the files, so that what was described is kept even if they change before a resume.
        work, before = self.writer.begin(self.method), Catalogue.of(old)
        with connect(**self.cluster_options) as cluster:
            cluster.require(self.writer.store / "zarr.json", root_of(self.folder))
            photos, entries = self._read(cluster, work, before)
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
            readable = [n for n, digest in enumerate(entries.digests) if digest in row_of]
            ids, entries = [photos[n].id for n in readable], entries.take(readable)
            pictures.report_skipped(self.skipped, len(ids), self.folder, allow_none=bool(self.kept))
            if same_inputs and ids == self.old_ids:
                log.info("None of the %s pictures has changed", f"{len(ids):,}")
                return
            rows = [row_of[digest] for digest in entries.digests]
            tags = self._tags(ids, entries)
            if old is not None and self.kept:
                ids, rows, entries, tags = self._appended(
                    old, before, known, ids, rows, entries, tags, replace_tags
                )
            same_rows = old is not None and rows == list(range(len(old))) and not described.ids
            arrays = old.manifest.arrays if old and same_rows else known.copy(cluster, last, rows)
        keys = id_digests(ids) + known.features[rows]
        entries.save(last.data / "catalogue")
        folders = [*old.picture_folders, self.folder] if old and self.kept else [self.folder]
        manifest = CollectionManifest(
            views=views,
            arrays=arrays,
            pixels=self.pixels,
            catalogue=(last.data / "catalogue").inside,
            picture_folders=list(dict.fromkeys(folders)),
            home=str(self.writer.store),
            kernels=old.manifest.kernels if old else [],
            made_from=self.made_from,
            seconds={"ingest": time.perf_counter() - started},
        )
        stored = Rows.planned(last.data / "rows", len(ids))
        facts = stored.write(ids, keys, tags)
        carry_keys(self.writer, stored, entries)
        if old is not None and not self.kept:
            _report_changes(old, stored, tags)
        commit_rows(self.writer, manifest, stored, facts, self.skipped)

    def _list_shards(self, list_shard: Callable[[PhotoFile], Any], shards: list[PhotoFile]) -> list[Any]:
        """A task a shard, since listing one reads all its headers."""
        if not shards:
            return []
        with connect(**self.cluster_options) as cluster:
            cluster.require(self.writer.store / "zarr.json", root_of(self.folder))
            return cluster.run("list shards", list_shard, shards, self.writer.begin(self.method).part(shards))

    def _not_yet_in(self, old: Collection) -> list[PhotoFile]:
        known = set(old.ids)
        photos = [photo for photo in self.listed if photo.id not in known]
        if count := len(self.listed) - len(photos):
            # Cameras reuse names, so a known name in another folder may be another picture.
            earlier = old.picture_folders
            if self.folder not in earlier and any(Folder.at(root_of(folder)).names() for folder in earlier):
                raise InputError(
                    f"{count:,} files in {self.folder} have the names of images that {old.store} took from "
                    f"another folder, such as {next(p.id for p in self.listed if p.id in known)!r}. "
                    "Move the new pictures into a subfolder"
                )
            log.info("%s files are in the collection already, by name", f"{count:,}")
        return photos

    def _aligned(self, ids: list[str]) -> TagLists | None:
        """A row for each kept image, then each photo. A table with no ids may cover the photos alone."""
        table = self.inputs.table
        if table is None:
            return None
        if self.old is not None and self.kept and table.ids is None and len(table.tags) == len(ids):
            return TagLists.stack([self.old.tags, tags_for(table, ids)])
        return tags_for(table, self.kept + ids)

    def _read(self, cluster: Cluster, work: Work, before: Catalogue) -> tuple[list[PhotoFile], Catalogue]:
        """The photos that can be opened, and their entries. Only a file with a new stamp is opened."""
        row_of = {stamp: row for row, stamp in enumerate(before.stamps)}
        changed = {s: photo for s, photo in zip(self.stamps, self.photos, strict=True) if s not in row_of}
        with_tags, part = self.inputs.table is None, work.part(list(changed))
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

    def _tags(self, ids: list[str], entries: Catalogue) -> TagLists:
        if self.table is None:
            return entries.tags
        row_of = {photo.id: row for row, photo in enumerate(self.photos, len(self.kept))}
        return self.table.take(np.array([row_of[name] for name in ids], int))

    def _appended(
        self,
        old: Collection,
        before: Catalogue,
        known: PictureRows,
        ids: list[str],
        rows: list[int],
        entries: Catalogue,
        tags: TagLists,
        replace_tags: bool,
    ) -> tuple[list[str], list[int], Catalogue, TagLists]:
        """`old`'s images and then these. One that has only moved keeps its place, under its new id."""
        folders = [folder for folder in old.picture_folders if folder != self.folder]
        present = {photo.id for photo in self.listed}.union(
            *(Folder.at(root_of(folder)).files() for folder in folders)
        )
        gone = {
            name: digest
            for name, digest in features_by_id(old.ids, old.fingerprints).items()
            if name not in present
        }
        moved = moves(gone, dict(zip(ids, known.features[rows].tolist(), strict=True)))
        place = {name: row for row, name in enumerate(ids, len(old))}
        order = [place.pop(moved[name]) if name in moved else row for row, name in enumerate(old.ids)]
        added = list(place.values())
        tagged = tags.tagged[np.array(added, int) - len(old)].sum()
        log.info("Appended %s images, %s of them tagged", f"{len(added):,}", f"{tagged:,}")
        if moved:
            log.info("%s images have moved, and have their new names as ids", f"{len(moved):,}")
        retagged = self.table is not None and replace_tags
        earlier = self.table.take(slice(0, len(old))) if self.table is not None and retagged else old.tags
        tags = TagLists.stack([earlier, tags]).take(
            np.array((order if retagged else [*range(len(old))]) + added)
        )
        rows = [*range(len(old)), *(rows[row - len(old)] for row in added)]
        return (
            [moved.get(name, name) for name in old.ids] + list(place),
            rows,
            (before + entries).take(order + added),
            tags,
        )


def _report_changes(old: Collection, rows: Rows, tags: TagLists) -> None:
    was, ids = pair_off(old.keys, rows.keys[:]), id_digests(list(rows))
    here, there, old_ids = np.flatnonzero(was >= 0), was[was >= 0], id_digests(old.ids)
    pairs = zip(tags.take(here).to_lists(), old.tags.take(there).to_lists(), strict=True)
    counts = {
        "new": len(rows) - len(here),
        "edited": ((rows.fingerprints[:] - ids)[here] != (old.fingerprints - old_ids)[there]).sum(),
        "moved": (ids[here] != old_ids[there]).sum(),
        "retagged": sum(set(now) != set(then) for now, then in pairs),
        "deleted": len(old) - len(here),
    }
    said = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    log.info("Pictures: %s; %s in all", said, f"{len(rows):,}")
