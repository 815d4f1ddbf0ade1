"""One ingest of so many rows that their ids and tags stay on the workers."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from cdk_dask.cluster import Cluster, connect
from cdk_dask.collection.catalogue import Catalogue
from cdk_dask.collection.collection import CollectionManifest, commit_rows
from cdk_dask.collection.inputs import (
    Inputs,
    check_counts,
    check_same_ids,
    lacking_ids,
    report_matched,
    source_version,
)
from cdk_dask.collection.join import Join, Joined
from cdk_dask.collection.keys import carry_keys
from cdk_dask.collection.rows import Rows, TagFacts
from cdk_dask.collection.stored import Stored
from cdk_dask.collection.view_copy import ViewCopy, planned_copies, read_digests, write_views
from cdk_dask.collection.views import fingerprints_of
from cdk_dask.readers.features import FeatureSource
from cdk_dask.readers.ids import id_runs
from cdk_dask.readers.parts import table_files
from cdk_dask.readers.sources import is_path
from cdk_dask.store import Folder, Work, Writer, fingerprint
from cdk_dask.store.pieces import Runs, write_piece
from cdk_dask.tags import TagLists

IdReader = Callable[[], Iterator[list[str]]]


class LargeBuild:
    """As `Build`, for `inputs` whose ids and tables are `unread`. `template` fixes the views, if anything."""

    def __init__(
        self, writer: Writer, inputs: Inputs, template: Stored | None, cluster_options: dict[str, Any]
    ) -> None:
        self.cluster_options = cluster_options
        self.writer, self.inputs, self.template, self.given = writer, inputs, template, inputs.unread or {}
        versions = [source_version(source) for source in (*inputs.features.values(), *self.given.values())]
        like = None if template is None else template.version
        self.made_from = fingerprint([*inputs.features, *self.given], versions, inputs.embedded_by, like)

    def run(self, replace_tags: bool) -> None:
        started, work = time.perf_counter(), self.writer.begin(self.made_from)
        rows = Rows.planned(work.data / "rows", self.inputs.rows)
        paths = [source.location for source in self.inputs.features.values()]
        paths += [table_files(given)[0].location for given in self.given.values() if is_path(given)]
        with connect(**self.cluster_options) as cluster:
            cluster.require(self.writer.store / "zarr.json", *paths)
            # The tables come first, so that one that does not fit stops the job early.
            lists = self._id_lists(cluster, work)
            cluster.run("store ids", _store_ids, rows.blocks, work, rows, lists)
            join = Join(work, rows.ids_at, rows.blocks, lists[0][0] if lists else "")
            join.deal_ids(cluster)
            tables = []
            for wanted in ("tags", "captions"):
                if wanted in self.given:
                    tables.append(joined := join.match(cluster, self.given[wanted], wanted))
                    if joined.fit.stranger and not lists:
                        raise lacking_ids(joined.fit.label, joined.fit.stranger)
                    report_matched(joined.fit.check().matched, len(rows), joined.fit.label)
            copies = write_views(cluster, work, planned_copies(self.inputs, self.template, work.data))
            facts = cluster.run("store tags", _store_block, rows.blocks, work, work, rows, copies, tables)
        carry_keys(self.writer, rows, Catalogue.of(None))
        manifest = CollectionManifest(
            views=[copy.view for copy in copies],
            arrays=[copy.folder.inside for copy in copies],
            made_from=self.made_from,
            seconds={"ingest": time.perf_counter() - started},
        )
        commit_rows(self.writer, manifest, rows, [TagFacts(*each) for each in facts])

    def _id_lists(self, cluster: Cluster, work: Work) -> list[tuple[str, Runs]]:
        """Each list of ids that was given, after its label."""
        readers: list[tuple[str, Sequence[IdReader]]] = []
        if given := self.given.get("ids"):
            readers.append((str(given), [partial(id_runs, part) for part in table_files(given)]))
        sources: list[FeatureSource] = list(self.inputs.features.values())
        readers += [
            (each.label, [piece.id_runs for piece in each.pieces]) for each in sources if each.has_ids
        ]
        lists = []
        for number, (label, parts) in enumerate(readers):
            folder = work.scratch / f"list-{number}"
            found = cluster.run(f"read ids {number}", _read_ids, list(enumerate(parts)), work, folder)
            places = [(part, run) for part, lengths in enumerate(found) for run in range(len(lengths))]
            lists.append((label, Runs(folder, places, [length for lengths in found for length in lengths])))
        check_counts([(sources[0].label, sources[0].rows), *((label, len(runs)) for label, runs in lists)])
        return lists


def _read_ids(folder: Folder, item: tuple[int, IdReader]) -> list[int]:
    (part, read), lengths = item, []
    for run, ids in enumerate(filter(None, read())):
        write_piece(folder, (part, run), pa.table({"id": pa.array(ids, pa.string())}))
        lengths.append(len(ids))
    return lengths


def _store_ids(rows: Rows, lists: list[tuple[str, Runs]], block: slice) -> None:
    found = [(label, runs[block]["id"].to_pylist()) for label, runs in lists]
    check_same_ids(found, block.start)
    rows.ids[block] = np.array(
        found[0][1] if found else list(map(str, range(block.start, block.stop))), object
    )


def _store_block(
    work: Work, rows: Rows, copies: list[ViewCopy], tables: list[Joined], block: slice
) -> TagFacts:
    rows.fingerprints[block] = fingerprints_of(rows.ids_at(block), read_digests(work, copies, block))
    first, *others = [table.block(block)[0] for table in tables] or [TagLists.empty(block.stop - block.start)]
    return rows.write_tags(block, first.plus(*others) if others else first)
