"""`ingest`: users' features or pictures, ids and tags into a collection."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from cdk_dask.cluster import Cluster, connect
from cdk_dask.errors import InputError
from cdk_dask.readers.photos import list_images
from cdk_dask.readers.tables import TagTable, read_tags
from cdk_dask.stages import pixels as pictures
from cdk_dask.stages.collection import Collection, commit_rows
from cdk_dask.stages.histograms import ViewCopy, write_views
from cdk_dask.stages.inputs import Inputs, file_version, tags_for
from cdk_dask.stages.stored import Stored, is_finished, keep_codebooks
from cdk_dask.stages.views import View, image_keys
from cdk_dask.store import Folder, Work, Writer, fingerprint, writing
from cdk_dask.tags import TagLists

Location = str | os.PathLike[str]


def ingest(
    collection: Location,
    features: Any = None,
    *,
    ids: Any = None,
    tags: Any = None,
    images: Location | None = None,
    embed: str | None = None,
    views: str | Sequence[str] | None = None,
    imageclef: Location | None = None,
    split: str | None = None,
    like: Location | None = None,
    append: bool = False,
    replace_tags: bool = False,
    overwrite: bool = False,
    reuse: bool = False,
    **cluster: Any,
) -> Collection:
    """Store `features` (files or arrays, by view name), a folder of `images` or an `imageclef` split.

    `like` names a model or collection whose views and codebooks to use. `append` adds new images to a
    finished collection, and `replace_tags` gives all its images the `tags`. `reuse` keeps a collection that
    was made from the same inputs. `cluster` is passed to `connect`.
    """
    store = Folder.at(collection)
    if (embed or views) and (images is None or like or append):
        raise InputError(
            "--embed and --views go with --images, for a new collection that is not --like another"
        )
    if append and (overwrite or like):
        raise InputError("--append keeps the collection and its views; leave out --overwrite and --like")
    if replace_tags and tags is None:
        raise InputError("--replace-tags needs --tags")
    if all(given is None for given in (features, images, imageclef)) and tags is not None:
        if not (replace_tags or overwrite):
            raise InputError(f"to give {store} these tags in place of its own, add --replace-tags")
        return _replace_tags(store, read_tags(tags))
    inputs = Inputs.open(features, ids, tags, images, imageclef, split)
    return ingest_inputs(
        store,
        inputs,
        views,
        embed,
        Stored(like) if like else None,
        append,
        replace_tags,
        overwrite,
        reuse,
        **cluster,
    )


def ingest_inputs(
    store: Folder,
    inputs: Inputs,
    views: str | Sequence[str] | None = None,
    embed: str | None = None,
    like: Stored | None = None,
    append: bool = False,
    replace_tags: bool = False,
    overwrite: bool = False,
    reuse: bool = False,
    **cluster: Any,
) -> Collection:
    if append:
        Collection(store.root)  # before a mistyped path becomes a new store
    with writing(store, Collection.kind) as writer:
        old = Collection(store.root) if append else None
        job = _Ingest(writer, inputs, old, old if like is None else like, views, embed)
        if append or not is_finished(writer, job.made_from, overwrite, reuse):
            job.run(replace_tags, cluster)
    return Collection(store.root)


def _replace_tags(store: Folder, table: TagTable) -> Collection:
    Collection(store.root)
    with writing(store, Collection.kind) as writer:
        old = Collection(store.root)
        tags = tags_for(table, old.ids)
        skipped = dict(old.skipped.itertuples(index=False))
        contents = {**old.contents, "made_from": None}
        commit_rows(writer, writer.begin(tags.digest()), contents, old.ids, old.keys, tags, skipped)
    return Collection(store.root)


class _Ingest:
    """One ingest. `old` is the collection appended to, and `template` what fixes the views, if anything."""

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
        self.old_ids = old.ids if old else []
        known = set(self.old_ids)
        self.pixels = template.contents["pixels"] if template else None
        if inputs.folder:
            self.pixels = pictures.pixels_of(template) if template else pictures.new_pixels(views, embed)
            files = [photo for photo in list_images(inputs.folder) if photo.id not in known]
            self.ids = [photo.id for photo in files]
            versions: Any = [inputs.folder, self.pixels, files]
        else:
            self.ids = inputs.feature_ids(len(self.old_ids))
            versions = [(name, file_version(source)) for name, source in inputs.features.items()]
            if repeated := [name for name in self.ids if name in known]:
                raise InputError(
                    f"{len(repeated):,} of the new ids are already in {writer.store}, such as {repeated[0]!r}"
                )
        self.source_version = [versions, self.ids, template and template.contents]
        # Now, so that a table that does not fit stops the job before the pictures are described.
        self.tags = None if inputs.table is None else self._aligned(inputs.table)
        self.made_from = fingerprint(self.source_version, self.tags and self.tags.digest())

    def run(self, replace_tags: bool, cluster_options: dict[str, Any]) -> None:
        started = time.perf_counter()
        inputs, old, ids = self.inputs, self.old, self.ids
        work = self.writer.begin(self.source_version)
        paths = [inputs.folder] if inputs.folder else [source.location for source in inputs.features.values()]
        skipped: dict[str, str] = {}
        tags = self.tags or TagLists.empty(len(self.old_ids) + len(ids))
        rows = np.arange(len(self.old_ids), len(tags))
        new_tags = None
        # Arrays in the caller's memory are scaled here, since sending them would cost more.
        with connect(**cluster_options) if all(paths) and ids else nullcontext() as cluster:
            if cluster:
                cluster.require(self.writer.store / "zarr.json", *paths)
            if cluster and inputs.folder:
                found = self._describe(cluster, work, inputs.folder)
                rows = rows[[name not in found.skipped for name in ids]]
                inputs, ids, skipped = replace(inputs, features=found.views), found.ids, found.skipped
                new_tags = TagLists.from_lists(found.keywords) if self.tags is None else None
            copies, digests = write_views(cluster, work, self._copies(inputs, work) if ids else [])
        tag_parts = [new_tags or tags.take(rows)]
        keys = image_keys(ids, digests)
        contents = dict(old.contents) if old else self._new_contents(copies)
        if old:
            tag_parts.insert(0, tags.take(slice(0, len(old))) if replace_tags else old.tags)
            keys = np.concatenate([old.keys, keys])
        contents |= {"made_from": self.made_from, "seconds": {"ingest": time.perf_counter() - started}}
        commit_rows(self.writer, work, contents, self.old_ids + ids, keys, TagLists.stack(tag_parts), skipped)

    def _aligned(self, table: TagTable) -> TagLists:
        """A row for each old image, then each new one. A table with no ids may cover the new ones alone."""
        if self.old and table.ids is None and len(table.tags) == len(self.ids):
            return TagLists.stack([self.old.tags, table.tags])
        return tags_for(table, self.old_ids + self.ids)

    def _describe(self, cluster: Cluster, work: Work, folder: str) -> pictures.Described:
        assert self.pixels is not None
        if not self.old:
            self.pixels = keep_codebooks(
                self.pixels,
                self.template.codebooks
                if self.template
                else pictures.learn_codebooks(cluster, work, folder, self.ids, self.pixels),
                work.data,
            )
        found = pictures.describe_on(cluster, work, folder, self.ids, self.pixels)
        pictures.report_skipped(found, folder, allow_none=self.old is not None)
        return found

    def _copies(self, inputs: Inputs, work: Work) -> list[ViewCopy]:
        if self.template is None:
            return [
                ViewCopy(source, View(name, source.width, False), work.data / f"view-{n}", may_split=True)
                for n, (name, source) in enumerate(inputs.features.items())
            ]
        views = self.template.views
        sources = inputs.sources_for(views, str(self.template.store))
        folders = [a.folder for a in self.old.arrays()] if self.old else None
        return [
            ViewCopy(source, view, folders[n] if folders else work.data / f"view-{n}", len(self.old_ids))
            for n, (source, view) in enumerate(zip(sources, views, strict=True))
        ]

    def _new_contents(self, copies: Sequence[ViewCopy]) -> dict[str, Any]:
        return {
            "views": [asdict(copy.view) for copy in copies],
            "arrays": [copy.folder.inside for copy in copies],
            "pixels": self.pixels if self.inputs.folder else None,
            "pictures": self.inputs.folder,
        }
