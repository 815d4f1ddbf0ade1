"""One ingest of feature files or arrays: their rows, then the ids and tags."""

from __future__ import annotations

import logging
import time
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from cdk_dask.cluster import connect
from cdk_dask.collection.catalogue import Catalogue
from cdk_dask.collection.collection import Collection, CollectionManifest, commit_rows
from cdk_dask.collection.inputs import Inputs, source_version, tags_for
from cdk_dask.collection.keys import carry_keys
from cdk_dask.collection.rows import Rows
from cdk_dask.collection.stored import Stored
from cdk_dask.collection.view_copy import planned_copies, read_digests, write_views
from cdk_dask.collection.views import fingerprints_of
from cdk_dask.errors import InputError
from cdk_dask.readers.tables import TagTable
from cdk_dask.store import Writer, fingerprint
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
        cluster_options: dict[str, Any],
    ) -> None:
        self.writer, self.inputs, self.old, self.template = writer, inputs, old, template
        self.cluster_options = cluster_options
        self.old_ids = [] if old is None else old.ids
        self.ids, versions = self._new_rows()
        like = None if template is None else template.version
        self.source_version = [versions, self.ids, inputs.embedded_by, like]
        images = len(self.old_ids) + len(self.ids)
        self.tags = TagLists.empty(images) if inputs.table is None else self._aligned(inputs.table)
        self.made_from = fingerprint(self.source_version, self.tags.digest())

    def run(self, replace_tags: bool) -> None:
        started, old = time.perf_counter(), self.old
        work = self.writer.begin(self.source_version)
        paths = [source.location for source in self.inputs.features.values()]
        copies = planned_copies(self.inputs, self.template, work.data)
        if old is not None:  # the new rows go into the arrays that are there
            pairs = zip(copies, old.arrays(), strict=True)
            copies = [replace(copy, folder=view.stored.folder, first=len(old)) for copy, view in pairs]
        # Arrays in the caller's memory are scaled here, since sending them would cost more.
        with connect(**self.cluster_options) if all(paths) else nullcontext() as cluster:
            if cluster:
                cluster.require(self.writer.store / "zarr.json", *paths)
            copies = write_views(cluster, work, copies)
        keys = fingerprints_of(self.ids, read_digests(work, copies))
        tags = self.tags.take(slice(len(self.old_ids), None))
        if old is None:
            views, arrays = [copy.view for copy in copies], [copy.folder.inside for copy in copies]
            manifest = CollectionManifest(views=views, arrays=arrays)
        else:
            log.info("Appended %s images, %s of them tagged", f"{len(keys):,}", f"{tags.tagged.sum():,}")
            manifest = old.manifest
            tags = TagLists.stack([self.tags.take(slice(0, len(old))) if replace_tags else old.tags, tags])
            keys = np.concatenate([old.fingerprints, keys])
        seconds = {"ingest": time.perf_counter() - started}
        manifest = structs.replace(manifest, made_from=self.made_from, seconds=seconds)
        rows = Rows.planned(work.data / "rows", len(keys))
        facts = rows.write(self.old_ids + self.ids, keys, tags)
        carry_keys(self.writer, rows, Catalogue.of(old, len(keys)))
        commit_rows(self.writer, manifest, rows, facts)

    def _new_rows(self) -> tuple[list[str], Any]:
        """The ids, and what changes whenever their features may have."""
        ids, known = self.inputs.feature_ids(len(self.old_ids)), set(self.old_ids)
        if repeated := [name for name in ids if name in known]:
            count, store = len(repeated), self.writer.store
            raise InputError(f"{count:,} of the new ids are already in {store}, such as {repeated[0]!r}")
        return ids, [(name, source_version(source)) for name, source in self.inputs.features.items()]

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
        if self.inputs.ids is not None or listed <= set(self.ids):
            return False
        if listed == numbers or (listed <= numbers and listed.isdisjoint(self.ids)):
            return True
        if listed <= numbers | {str(len(self.ids))}:
            raise InputError(
                f"{table.label}: the new rows have no ids, so it is unclear which images its numbers mean. "
                f"Number the new rows from 0 or from {self.ids[0]}, and list them all; or give --ids"
            )
        return False
