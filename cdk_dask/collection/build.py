"""The one way in which a collection is written: a source's rows, their tags and their keys, in blocks."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from msgspec import structs

from cdk_dask.cluster import Cluster, connect
from cdk_dask.cluster.inline import Inline
from cdk_dask.collection.collection import Collection, CollectionManifest, commit_rows
from cdk_dask.collection.join import Ids, Join, TableRows, cluster_for
from cdk_dask.collection.keys import carry_keys
from cdk_dask.collection.rows import Rows, TagFacts, either_tags, gather_tags
from cdk_dask.readers.parts import table_files
from cdk_dask.readers.sources import is_path
from cdk_dask.readers.tag_rows import Wanted
from cdk_dask.store import Work, Writer
from cdk_dask.tags import TagLists

log = logging.getLogger("cdk_dask")


@dataclass(frozen=True)
class Tagging:
    """The tags of the listed images. Those of the `kept` collection come first, and stay as they are."""

    kept: Collection | None
    tables: Sequence[TableRows]
    images: int

    def at(self, rows: np.ndarray, own: TagLists | None = None) -> TagLists:
        """Of these `rows`, which have their `own` tags if there is no table."""
        found = [gather_tags(table.tags, self.images, rows) for table in self.tables]
        first, *others = found or [own or TagLists.empty(len(rows))]
        tags = first.plus(*others) if others else first
        if self.kept is None:
            return tags
        is_kept = rows < len(self.kept)
        return either_tags(
            is_kept, self.kept.rows.tags_at(rows[is_kept]), tags.take(np.flatnonzero(~is_kept))
        )


@dataclass(frozen=True)
class Draft:
    """A collection whose views are written. `block` gives a task some rows' ids, fingerprints and tags."""

    work: Work
    manifest: CollectionManifest
    images: int
    block: Callable[[Tagging, slice], tuple[Sequence[str], np.ndarray, TagLists]]
    skipped: dict[str, str] = field(default_factory=dict)


class Source(Protocol):
    """Where rows come from: feature files, pictures, or the collection itself."""

    kept: Collection | None  # the collection that is appended to
    tables: dict[Wanted, Any]
    keeps_tags: bool  # whether the tables are for the new images alone
    paths: list[str]  # what the workers read; with none, no cluster is needed
    version: Any  # interrupted work is resumed if this is the same
    made_from: str | None  # a finished collection is kept if this is the same

    def listed(self, cluster: Cluster, work: Work) -> Ids:
        """The ids that the tables may mean, which start with the kept ones."""

    def draft(self, cluster: Cluster, work: Work, ids: Ids) -> Draft | None:
        """None if it turns out that nothing has changed."""


def build(writer: Writer, source: Source, cluster_options: dict[str, Any]) -> None:
    started, work = time.perf_counter(), writer.begin(source.version)
    old = writer.store.root if writer.contents else None
    with connect(**cluster_options) if source.paths else nullcontext(Inline()) as cluster:
        tables = [table_files(table)[0].location for table in source.tables.values() if is_path(table)]
        cluster.require(writer.store / "zarr.json", *source.paths)
        ids = source.listed(cluster, work)
        # The tables come first, so that one that does not fit stops the job before the slow part.
        (clerks := cluster_for(len(ids), cluster)).require(*tables)
        join, joined = Join(work.part(source.made_from), ids), []
        for wanted, table in source.tables.items():
            joined.append(join.match(clerks, table, wanted))
            joined[-1].fit.check().report()
        if (draft := source.draft(cluster, work, ids)) is None:
            return
        tagging = Tagging(source.kept if source.keeps_tags else None, joined, len(ids))
        rows = Rows.planned(draft.work.data / "rows", draft.images)
        facts = clerks.run("store rows", _store_block, rows.blocks, draft.work, rows, draft.block, tagging)
        [distinct] = clerks.run("count tags", Rows.count_distinct_tags, [rows], draft.work)
        [changes] = clerks.run("carry keys", carry_keys, [rows], draft.work, old, draft.manifest.catalogue)
    if changes:
        said = ", ".join(f"{count:,} {kind}" for kind, count in changes.items())
        log.info(
            "%s: %s; %s in all", "Pictures" if draft.manifest.pixels else "Images", said, f"{len(rows):,}"
        )
    seconds = {"ingest": time.perf_counter() - started}
    manifest = structs.replace(draft.manifest, made_from=source.made_from, seconds=seconds)
    commit_rows(writer, manifest, rows, [TagFacts(*each) for each in facts], distinct, draft.skipped)


def _store_block(rows: Rows, read: Callable, tagging: Tagging, block: slice) -> TagFacts:
    return rows.write(block, *read(tagging, block))
