"""Matching tables to more images than one process should hold.

The images' ids and a table's rows are dealt into buckets by a digest of the id that ignores its spelling.
Each bucket is matched as a small table is, and its tags are dealt back to their images' blocks.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from cdk_dask.cluster import Cluster
from cdk_dask.collection.views import spans
from cdk_dask.readers import sheets, tag_cells
from cdk_dask.readers.alignment import Fit, choose_ids, match_rows, name_digests, rows_in_order
from cdk_dask.readers.ids import check_distinct
from cdk_dask.readers.parts import TABLE_SUFFIXES, table_files
from cdk_dask.readers.sheets import Sheet
from cdk_dask.readers.sources import File, is_path
from cdk_dask.readers.tables import TagTable, from_sheet, id_candidates, read_table, tag_layout
from cdk_dask.readers.tag_rows import Wanted
from cdk_dask.store import Folder, Work
from cdk_dask.store.pieces import read_pieces, write_piece
from cdk_dask.tags import TagLists

log = logging.getLogger("cdk_dask")
BUCKET_ROWS = 2**18  # up to this many images are one bucket, which the client matches by itself
SMALL_TABLE_BYTES = 2**20  # a bucket's share of a smaller table would be too few rows to tell its layout by
_DEALT = (".parquet", ".pq", ".csv", ".tsv", ".jsonl", ".ndjson")
_FACTS = b"cdk_dask"


@dataclass(frozen=True)
class Joined:
    """A table's rows, stored by the blocks of their images."""

    folder: Folder
    buckets: int
    fit: Fit

    def block(self, rows: slice) -> tuple[TagLists, np.ndarray]:
        """The tags of one block of images, and which of them the table lists."""
        places = [(rows.start, bucket) for bucket in range(self.buckets)]
        found, images = pa.concat_tables(read_pieces(self.folder, places)), rows.stop - rows.start
        owners, captions = found["row"].to_numpy() - rows.start, np.full(images, "", object)
        order = np.argsort(owners)
        tags = tag_cells.collect([(owners[order], found["tags"].take(order).combine_chunks())], images)
        captions[owners] = found["caption"].to_numpy()
        listed = np.bincount(owners, minlength=images) > 0
        return replace(tags, captions=captions.tolist() if captions.any() else None), listed


@dataclass(frozen=True)
class Join:
    """`read_ids` gives the ids of one of the `blocks`. `label` says where they came from."""

    work: Work
    read_ids: Callable[[slice], Sequence[str]]
    blocks: Sequence[slice]
    label: str

    @property
    def buckets(self) -> int:
        return -(-self.blocks[-1].stop // BUCKET_ROWS)

    def deal_ids(self, cluster: Cluster) -> None:
        """The first step, which refuses a repeated id."""
        cluster.run("deal ids", self._deal_ids, self.blocks, self.work, self.buckets)
        cluster.run("check ids", self._check_ids, range(self.buckets), self.work)

    def match(self, cluster: Cluster, source: Any, wanted: Wanted) -> Joined:
        """What is `wanted` of the table `source`, which is given as for `read_tags`."""
        folder = self.work.scratch / wanted
        if not (parts := _parts_to_deal(source)):
            return Joined(folder, 1, self._match_whole(read_table(source, wanted), folder))
        file, groups = (
            File.at(source, TABLE_SUFFIXES),
            spans(len(parts), -(-len(parts) // (2 * self.buckets))),
        )
        items = [(number, parts[group]) for number, group in enumerate(groups)]
        counts = cluster.run(f"deal {wanted}", _deal_rows, items, self.work, folder, file, self.buckets)
        runs = [(group, run) for group, count in enumerate(counts) for run in range(count)]
        shared = (folder, file, wanted, runs)
        fits = cluster.run(f"match {wanted}", self._match_bucket, range(self.buckets), self.work, *shared)
        log.info("%s", next(columns for columns, _ in fits if columns))
        return Joined(folder, self.buckets, Fit.total([Fit(*fit) for _, fit in fits]))

    def _deal_ids(self, buckets: int, rows: slice) -> None:
        ids = self.read_ids(rows)
        digests = name_digests(ids)
        table = pa.table(
            {"row": np.arange(rows.start, rows.stop), "id": pa.array(ids, pa.string()), "digest": digests}
        )
        for bucket, members in enumerate(_members(digests % buckets, buckets)):
            write_piece(self.work.scratch / "ids", (bucket, rows.start), table.take(members))

    def _bucket(self, bucket: int) -> pa.Table:
        places = [(bucket, rows.start) for rows in self.blocks]
        return pa.concat_tables(read_pieces(self.work.scratch / "ids", places))

    def _check_ids(self, bucket: int) -> None:
        if len(images := self._bucket(bucket)):
            check_distinct(images["id"].to_pylist(), self.label, images["row"].to_numpy() + 1, "rows")

    def _match_bucket(self, folder: Folder, file: File, wanted: Wanted, runs: list, bucket: int) -> list:
        pieces = read_pieces(folder / "rows", [(bucket, *run) for run in runs])
        sheet = sheets.joined(list(map(_as_sheet, pieces)), file.label)
        table = (
            from_sheet(sheet, file, wanted)
            if len(sheet.rows)
            else TagTable([], TagLists.empty(0), file.label)
        )
        return [
            table.ids and table.columns_used,
            self._deal_tags(table, self._bucket(bucket), folder, bucket),
        ]

    def _match_whole(self, table: TagTable, folder: Folder) -> Fit:
        """A table that is held here meets only the images that it could mean."""
        count = self.blocks[-1].stop
        if table.ids is None:
            rows = rows_in_order(table, count)
            self._write_tags(table.tags, rows, rows, folder, 0)
            return Fit(table.label, count, count, count)
        digests = np.concatenate([name_digests(each.ids or ()) for each in (table, *table.others)])
        near, example = [], ""
        for images in map(self._bucket, range(self.buckets)):
            meant = np.isin(images["digest"].to_numpy(), digests)
            near.append(images.filter(meant))
            example = example or ("" if meant.all() else images["id"][int(meant.argmin())].as_py())
        images = pa.concat_tables(near).sort_by("row")
        fit = self._deal_tags(choose_ids(table, images["id"].to_pylist()), images, folder, 0)
        return fit._replace(images=count, unlisted=fit.unlisted or example)

    def _deal_tags(self, table: TagTable, images: pa.Table, folder: Folder, bucket: int) -> Fit:
        ids = images["id"].to_pylist()
        rows = match_rows(table, ids)
        self._write_tags(table.tags, rows[rows >= 0], images["row"].to_numpy()[rows >= 0], folder, bucket)
        return Fit.of(table, ids, rows)

    def _write_tags(
        self, tags: TagLists, rows: np.ndarray, owners: np.ndarray, folder: Folder, bucket: int
    ) -> None:
        """These `rows` of `tags` belong to the images `owners`, which are in order."""
        chosen, words = tags.incidence[rows], pa.array(tags.vocabulary, pa.string())
        lists = pa.ListArray.from_arrays(chosen.indptr.astype(np.int32), words.take(chosen.indices))
        captions = (
            pa.array(tags.captions, pa.string()).take(rows) if tags.captions else pa.repeat("", len(rows))
        )
        table = pa.table({"row": owners, "tags": lists, "caption": captions})
        for block in self.blocks:
            first, last = np.searchsorted(owners, [block.start, block.stop])
            write_piece(folder, (block.start, bucket), table[first:last])


def _parts_to_deal(source: Any) -> list[File]:
    """None, unless the table is large, and each of its rows says by itself which image it means."""
    parts = table_files(source) if is_path(source) else []
    if not all(part.name.lower().endswith(_DEALT) for part in parts):
        return []
    if not any(size > SMALL_TABLE_BYTES for size in accumulate(map(_size, parts))):
        return []
    file = File.at(source, TABLE_SUFFIXES)
    first = next(_sheets(file, parts), None)
    is_plain = first and len(id_candidates(first, file)) == 1 and "SourceFile" not in first.names
    return parts if is_plain else []


def _size(part: File) -> int:
    with part.reading():
        return part.size


def _sheets(file: File, parts: Sequence[File]) -> Iterator[Sheet]:
    layout = tag_layout(file.part)
    return (sheet for part in parts for sheet in sheets.read_pieces(part, layout) if len(sheet.rows))


def _deal_rows(folder: Folder, file: File, buckets: int, item: tuple[int, list[File]]) -> int:
    """Returns the number of runs that each bucket was dealt."""
    (group, parts), runs = item, 0
    for sheet in _in_runs(_sheets(file, parts), file.label):
        if not (keys := id_candidates(sheet, file)):
            raise sheet.lacks("a column named 'id', as the other parts have")
        digests = name_digests(sheet.text(keys[0]).to_pylist())
        for bucket, members in enumerate(_members(digests % buckets, buckets)):
            write_piece(folder / "rows", (bucket, group, runs), _as_piece(sheet.take(members)))
        runs += 1
    return runs


def _in_runs(pieces: Iterator[Sheet], label: str) -> Iterator[Sheet]:
    held: list[Sheet] = []
    for sheet in pieces:
        held.append(sheet)
        if sum(len(each.rows) for each in held) >= BUCKET_ROWS:
            yield sheets.joined(held, label)
            held = []
    if held:
        yield sheets.joined(held, label)


def _members(owners: np.ndarray, buckets: int) -> list[np.ndarray]:
    order = np.argsort(owners, kind="stable")
    return np.split(order, np.searchsorted(owners[order], np.arange(1, buckets, dtype=owners.dtype)))


def _as_piece(sheet: Sheet) -> pa.Table:
    """With the rows' numbers and files, for messages."""
    facts = {_FACTS: json.dumps([sheet.origins[0][1], sheet.is_delimited, sheet.origins])}
    table = sheet.table.append_column("", pa.array(sheet.rows))
    return table.replace_schema_metadata((table.schema.metadata or {}) | facts)


def _as_sheet(piece: pa.Table) -> Sheet:
    (label, *facts), last = json.loads(piece.schema.metadata[_FACTS]), piece.num_columns - 1
    return Sheet(label, piece.remove_column(last), piece.column(last).to_numpy(), *facts)
