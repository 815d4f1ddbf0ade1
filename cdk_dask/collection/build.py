"""One ingest, step by step: what is new, its histograms, then the ids and tags."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs, to_builtins

from cdk_dask.cluster import Cluster, connect
from cdk_dask.collection import pictures
from cdk_dask.collection.collection import Collection, CollectionManifest, commit_rows
from cdk_dask.collection.inputs import Inputs, file_version, tags_for
from cdk_dask.collection.stored import Pixels, Stored
from cdk_dask.collection.view_copy import ViewCopy, write_views
from cdk_dask.collection.views import image_keys
from cdk_dask.errors import InputError
from cdk_dask.readers.photos import list_images, list_sidecars
from cdk_dask.readers.tables import TagTable
from cdk_dask.store import Folder, Work, Writer, fingerprint
from cdk_dask.tags import TagLists

log = logging.getLogger("cdk_dask")


class Build:
    """`old` is the collection appended to, and `template` what fixes the views, if anything."""

    def __init__(
        self,
        writer: Writer,
        inputs: Inputs,
        old: Collection | None,
        template: Stored | None,
        views: str | Sequence[str] | None,
        embed: str | None,
    ) -> None:
        self.writer, self.inputs, self.old, self.template = writer, inputs, old, template
        self.old_ids = [] if old is None else old.ids
        self.pixels: Pixels | None = None
        if inputs.folder:
            self.pixels = (
                pictures.new_pixels(views, embed) if template is None else pictures.pixels_of(template)
            )
            self.ids, versions = self._new_pictures(inputs.folder)
        else:
            self.ids, versions = self._new_rows()
        self.source_version = [
            versions,
            self.ids,
            inputs.embedded_by,
            None if template is None else template.version,
        ]
        # Now, so that a table that does not fit stops the job before the pictures are described.
        images = len(self.old_ids) + len(self.ids)
        self.tags = TagLists.empty(images) if inputs.table is None else self._aligned(inputs.table)
        self.made_from = fingerprint(self.source_version, self.tags.digest())

    def run(self, replace_tags: bool, cluster_options: dict[str, Any]) -> None:
        started = time.perf_counter()
        inputs, old, ids = self.inputs, self.old, self.ids
        work = self.writer.begin(self.source_version)
        paths = [inputs.folder] if inputs.folder else [source.location for source in inputs.features.values()]
        skipped: dict[str, str] = {}
        tags = self.tags.take(slice(len(self.old_ids), None))
        # Arrays in the caller's memory are scaled here, since sending them would cost more.
        with connect(**cluster_options) if all(paths) and ids else nullcontext() as cluster:
            if cluster:
                cluster.require(self.writer.store / "zarr.json", *paths)
            if cluster and inputs.folder:
                found = self._describe(cluster, work, inputs.folder)
                models = {pictures.EMBEDDING: self.pixels.embed} if self.pixels and self.pixels.embed else {}
                inputs = replace(
                    inputs, features=found.views, embedded_by=models if self.template is None else {}
                )
                tags = found.tags(ids, tags)
                ids, skipped = found.ids, found.skipped
            copies, digests = write_views(cluster, work, self._copies(inputs, work) if ids else [])
        keys = image_keys(ids, digests)
        if old is None:
            manifest = CollectionManifest(
                views=[copy.view for copy in copies],
                arrays=[copy.folder.inside for copy in copies],
                pixels=self.pixels,
            )
        else:
            log.info("Appended %s images, %s of them tagged", f"{len(ids):,}", f"{tags.tagged.sum():,}")
            manifest = old.manifest
            tags = TagLists.stack([self.tags.take(slice(0, len(old))) if replace_tags else old.tags, tags])
            keys = np.concatenate([old.keys, keys])
        folders = list(dict.fromkeys([*manifest.picture_folders, *filter(None, [inputs.folder])]))
        seconds = {"ingest": time.perf_counter() - started}
        manifest = structs.replace(
            manifest, made_from=self.made_from, seconds=seconds, picture_folders=folders
        )
        commit_rows(self.writer, work, manifest, self.old_ids + ids, keys, tags, skipped)

    def _new_rows(self) -> tuple[list[str], Any]:
        """The ids, and what changes whenever their features may have."""
        ids, known = self.inputs.feature_ids(len(self.old_ids)), set(self.old_ids)
        if repeated := [name for name in ids if name in known]:
            count, store = len(repeated), self.writer.store
            raise InputError(f"{count:,} of the new ids are already in {store}, such as {repeated[0]!r}")
        return ids, [(name, file_version(source)) for name, source in self.inputs.features.items()]

    def _new_pictures(self, folder: str) -> tuple[list[str], Any]:
        listed, known = list_images(folder), set(self.old_ids)
        files = [photo for photo in listed if photo.id not in known]
        if self.old is not None and len(files) < len(listed):
            # Cameras reuse names, so a known name in another folder may be another picture.
            earlier = self.old.picture_folders
            if folder not in earlier and _any_exists(earlier):
                raise InputError(
                    f"{len(listed) - len(files):,} files in {folder} have the names of images that "
                    f"{self.writer.store} took from another folder, such as "
                    f"{next(p.id for p in listed if p.id in known)!r}. Move the new pictures into a subfolder"
                )
            log.info("%s files are in the collection already, by name", f"{len(listed) - len(files):,}")
        sidecars = list_sidecars(folder) if self.inputs.table is None else None
        return [photo.id for photo in files], [folder, to_builtins(self.pixels), files, sidecars]

    def _aligned(self, table: TagTable) -> TagLists:
        """A row for each old image, then each new one."""
        if self.old is not None and self._counts_new_rows(table):
            return TagLists.stack([self.old.tags, tags_for(table, [str(n) for n in range(len(self.ids))])])
        return tags_for(table, self.old_ids + self.ids)

    def _counts_new_rows(self, table: TagTable) -> bool:
        """Whether the table covers the appended rows alone: in their order, or by their numbers from 0."""
        if table.ids is None:
            return len(table.tags) == len(self.ids)
        listed, numbers = set(table.ids), set(map(str, range(len(self.ids))))
        if self.inputs.folder or self.inputs.ids is not None or listed <= set(self.ids):
            return False
        if listed == numbers or (listed <= numbers and listed.isdisjoint(self.ids)):
            return True
        if listed <= numbers | {str(len(self.ids))}:
            raise InputError(
                f"{table.label}: the new rows have no ids, so it is unclear which images its numbers mean. "
                f"Number the new rows from 0 or from {self.ids[0]}, and list them all; or give --ids"
            )
        return False

    def _describe(self, cluster: Cluster, work: Work, folder: str) -> pictures.Described:
        assert self.pixels is not None
        if self.template is None:
            codebooks = pictures.learn_codebooks(cluster, work, folder, self.ids, self.pixels)
            self.pixels = self.pixels.with_codebooks(codebooks, work.data)
        elif self.old is None:
            self.pixels = self.pixels.with_codebooks(self.template.codebooks, work.data)
        found = pictures.describe_on(cluster, work, folder, self.ids, self.pixels, self.inputs.table is None)
        pictures.report_skipped(found, folder, allow_none=self.old is not None)
        return found

    def _copies(self, inputs: Inputs, work: Work) -> list[ViewCopy]:
        if self.template is None:
            return [
                ViewCopy(source, inputs.new_view(name), work.data / f"view-{n}", may_split=True)
                for n, (name, source) in enumerate(inputs.features.items())
            ]
        views = self.template.views
        sources = inputs.sources_for(views, str(self.template.store))
        folders = [work.data / f"view-{n}" for n in range(len(views))]
        if self.old is not None:
            folders = [array.stored.folder for array in self.old.arrays()]
        return [ViewCopy(*copy, len(self.old_ids)) for copy in zip(sources, views, folders, strict=True)]


def _any_exists(folders: Sequence[str]) -> bool:
    return any(Folder.at(folder).names() for folder in folders)
