"""Rows from feature files or arrays, after those of a collection that is appended to."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.inline import Inline
from cdk_dask.collection.build import Draft, Tagging
from cdk_dask.collection.collection import Collection, CollectionManifest
from cdk_dask.collection.inputs import Inputs, check_counts, check_same_ids, source_version
from cdk_dask.collection.join import Ids, cluster_for
from cdk_dask.collection.rows import row_blocks
from cdk_dask.collection.stored import Stored
from cdk_dask.collection.view_copy import ViewCopy, planned_copies, read_digests, write_views
from cdk_dask.collection.views import fingerprints_of
from cdk_dask.errors import InputError
from cdk_dask.readers.ids import id_runs
from cdk_dask.readers.parts import table_files
from cdk_dask.readers.tables import TagTable, read_table
from cdk_dask.store import Folder, Work, fingerprint
from cdk_dask.store.pieces import Runs, write_piece
from cdk_dask.tags import TagLists

IdReader = Callable[[], Iterator[list[str]]]


class FeatureRows:
    """`template` fixes the views, if anything does. With no features, the `kept` rows only get new tags."""

    def __init__(self, inputs: Inputs, kept: Collection | None, template: Stored | None, retag: bool) -> None:
        self.inputs, self.kept, self.template, self.tables = inputs, kept, template, dict(inputs.tables)
        self.keeps_tags, sources = not retag, inputs.features
        if kept and sources and kept.manifest.regions:
            raise InputError(
                f"{kept.store} holds its pictures' regions, so it takes --images, not --features"
            )
        self.are_numbered = bool(sources) and not inputs.has_ids
        for wanted, given in self.tables.items() if kept and sources else ():
            table = read_table(given, wanted) if self.are_numbered else given
            if isinstance(table, TagTable) and (rows := self._new_rows_meant(table)):
                self.tables[wanted], self.keeps_tags = replace(table, ids=rows, others=()), True
        # Arrays in the caller's memory are scaled here, since sending them would cost more.
        paths = [source.location or "" for source in sources.values()]
        self.paths = paths if all(paths) else []
        versions = {
            name: source_version(given) for name, given in (*self.tables.items(), ("ids", inputs.ids))
        }
        features = [(name, source_version(source)) for name, source in sources.items()]
        self.version = fingerprint(
            features, versions, inputs.embedded_by, template and template.version, retag
        )
        self.made_from = self.version if sources else None

    def listed(self, cluster: Cluster, work: Work) -> Ids:
        self.inputs.check_embeddings()
        inputs, kept = self.inputs, self.kept.rows if self.kept else None
        first, label = len(kept or ()), ""
        new: Any = range(first, first + inputs.rows) if self.are_numbered else inputs.ids or []
        if inputs.has_ids and not isinstance(inputs.ids, list):
            label, new = self._read_ids(cluster, work)
        ids = Ids.after(kept, new, self.are_numbered)
        if inputs.features and (kept or label):
            cluster_for(len(ids), cluster).run("check ids", ids.check_distinct, [first], work, label)
        return ids

    def draft(self, cluster: Cluster, work: Work, ids: Ids) -> Draft:
        kept, copies = self.kept, []
        if self.inputs.features:
            copies = planned_copies(self.inputs, self.template, work.data)
            if kept is not None:  # the new rows go into the arrays that are there
                pairs = zip(copies, kept.arrays(), strict=True)
                copies = [replace(copy, folder=view.stored.folder, first=len(kept)) for copy, view in pairs]
            copies = write_views(cluster if self.paths else Inline(), work, copies)
        views, arrays = [copy.view for copy in copies], [copy.folder.inside for copy in copies]
        manifest = CollectionManifest(views=views, arrays=arrays) if kept is None else kept.manifest
        skipped = kept.rows.skipped() if kept and not copies else {}
        return Draft(work, manifest, len(ids), partial(_block, work, ids, kept, copies), skipped)

    def _read_ids(self, cluster: Cluster, work: Work) -> tuple[str, Runs]:
        """Too many ids to hold, after their label. Every list of them that was given must be the same."""
        given, sources, lists = self.inputs.ids, list(self.inputs.features.values()), []
        readers: list[tuple[str, Sequence[IdReader]]] = []
        readers += [(str(given), [partial(id_runs, part) for part in table_files(given)])] if given else []
        readers += [
            (each.label, [piece.id_runs for piece in each.pieces]) for each in sources if each.has_ids
        ]
        for number, (label, parts) in enumerate(readers):
            folder = work.scratch / f"list-{number}"
            found = cluster.run(f"read ids {number}", _read_part, list(enumerate(parts)), work, folder)
            lists.append((label, Runs.of(folder, found)))
        check_counts([(sources[0].label, sources[0].rows), *((label, len(runs)) for label, runs in lists)])
        if len(lists) > 1:
            cluster.run("compare ids", _compare_ids, row_blocks(sources[0].rows), work, lists)
        return lists[0]

    def _new_rows_meant(self, table: TagTable) -> list[str] | None:
        """The ids meant by a table of the appended rows alone: in their order, or by their numbers from 0."""
        first, count = len(self.kept or ()), self.inputs.rows
        if table.ids is None:
            return self.inputs.feature_ids(first) if len(table.tags) == count else None
        listed, numbers = set(table.ids), set(map(str, range(count)))
        if not self.are_numbered or listed <= (new := set(map(str, range(first, first + count)))):
            return None
        if listed == numbers or (listed <= numbers and listed.isdisjoint(new)):
            return [str(first + int(number)) for number in table.ids]
        if listed <= numbers | {str(count)}:
            raise InputError(
                f"{table.label}: the new rows have no ids, so it is unclear which images its numbers mean. "
                f"Number the new rows from 0 or from {first}, and list them all; or give --ids"
            )
        return None


def _read_part(folder: Folder, item: tuple[int, IdReader]) -> list[int]:
    (part, read), lengths = item, []
    for run, ids in enumerate(filter(None, read())):
        write_piece(folder, (part, run), pa.table({"id": pa.array(ids, pa.string())}))
        lengths.append(len(ids))
    return lengths


def _compare_ids(lists: list[tuple[str, Runs]], block: slice) -> None:
    check_same_ids([(label, runs[block]["id"].to_pylist()) for label, runs in lists], block.start)


def _block(
    work: Work, ids: Ids, kept: Collection | None, copies: list[ViewCopy], tagging: Tagging, rows: slice
) -> tuple[Sequence[str], np.ndarray, TagLists]:
    names, fingerprints = ids.at(rows), kept.rows.fingerprints[rows] if kept else np.empty(0, np.uint64)
    if new := names[len(fingerprints) :]:
        digests = read_digests(work, copies, slice(rows.stop - len(new), rows.stop))
        fingerprints = np.concatenate([fingerprints, fingerprints_of(new, digests)])
    return names, fingerprints, tagging.at(np.arange(rows.start, rows.stop))
