"""Matching a table to the images, however many they are.

Up to `BUCKET_ROWS`, that is done here. Beyond, ids and rows are dealt into buckets by a digest of the id that
ignores its spelling. Each bucket is matched in the same way, and its tags go back to their images' blocks.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from cdk_dask.archive.identity import text_digests
from cdk_dask.cluster import Cluster
from cdk_dask.cluster.inline import Inline
from cdk_dask.collection.rows import Rows, row_blocks
from cdk_dask.collection.views import spans
from cdk_dask.errors import InputError
from cdk_dask.readers import sheets, tag_cells
from cdk_dask.readers.alignment import (
    Fit,
    bridge_of,
    check_numbers,
    choose_ids,
    match_rows,
    name_digests,
    rows_in_order,
    shared_depth,
    take_rows,
)
from cdk_dask.readers.ids import check_distinct
from cdk_dask.readers.parts import TABLE_SUFFIXES, table_files
from cdk_dask.readers.sheets import Sheet
from cdk_dask.readers.sources import File, is_path
from cdk_dask.readers.tables import TagTable, from_sheet, id_candidates, read_table, tag_layout
from cdk_dask.readers.tag_rows import Wanted
from cdk_dask.store import Folder, Work
from cdk_dask.store.pieces import Runs, read_pieces, write_piece
from cdk_dask.tags import TagLists

log = logging.getLogger("cdk_dask")
BUCKET_ROWS = 2**18  # up to this many images are one bucket, which the client matches by itself
SMALL_TABLE_BYTES = 2**20  # a bucket's share of a smaller table would be too few rows to tell its layout by
# File names alone spread the ids over the buckets if this share of the first so many are distinct.
_DISTINCT_NAMES, _SAMPLED_IDS = 0.9, 4096
_DEALT = (".parquet", ".pq", ".csv", ".tsv", ".jsonl", ".ndjson")
_FACTS = b"cdk_dask"


def cluster_for(images: int, cluster: Cluster) -> Cluster:
    """Where to keep the books of so many `images`. A few take less time than sending tasks."""
    return cluster if images > BUCKET_ROWS else Inline()


@dataclass(frozen=True)
class Ids:
    """The ids of `count` images, of which `at` reads a range. If `are_numbers`, nobody gave them any."""

    count: int
    at: Callable[[slice], Sequence[str]]
    are_numbers: bool = False

    @classmethod
    def after(cls, kept: Rows | None, new: Sequence | Runs, are_numbers: bool = False) -> Ids:
        """The `new` ids after the `kept` ones."""
        return cls(len(kept or ()) + len(new), partial(_chained, kept, new), are_numbers)

    def __len__(self) -> int:
        return self.count

    def check_distinct(self, label: str, first: int) -> None:
        """The ids from row `first` on, which `label` names, must differ from each other and from the rest."""
        digests = np.concatenate([text_digests(self.at(block)) for block in row_blocks(self.count)])
        ordered = np.sort(digests)
        suspects, rows, ids = ordered[1:][ordered[1:] == ordered[:-1]], [], []
        for block in row_blocks(self.count):
            if len(found := np.flatnonzero(np.isin(digests[block], suspects))):
                rows += (block.start + found + 1 - first).tolist()
                ids += np.array(self.at(block), object)[found].tolist()
        kept = {image for image, row in zip(ids, rows, strict=True) if row < 1}
        if again := [image for image in ids[len(kept) :] if image in kept]:
            raise InputError(
                f"{len(again):,} of the new ids are already in the collection, such as {again[0]!r}"
            )
        if ids:
            check_distinct(ids, label, rows, "rows")


def _chained(kept: Rows | None, new: Sequence | Runs, rows: slice) -> list[str]:
    old, first = [] if kept is None else kept.ids_at(rows), len(kept or ())
    if rows.stop <= first:
        return old
    found = new[max(rows.start - first, 0) : rows.stop - first]
    return old + (found["id"].to_pylist() if isinstance(found, pa.Table) else list(map(str, found)))


@dataclass(frozen=True)
class TableRows:
    """`block` gives the tags of one block of images, and which of them the table lists."""

    fit: Fit
    block: Callable[[slice], tuple[TagLists, np.ndarray]]

    def tags(self, rows: slice) -> TagLists:
        return self.block(rows)[0]


@dataclass(frozen=True)
class Join:
    work: Work
    ids: Ids
    depth: int = 1  # the last parts of a path that choose its bucket

    @property
    def blocks(self) -> list[slice]:
        return row_blocks(len(self.ids))

    @property
    def buckets(self) -> int:
        return -(-len(self.ids) // BUCKET_ROWS)

    def match(self, cluster: Cluster, source: Any, wanted: Wanted) -> TableRows:
        """What is `wanted` of the table `source`, which is given as for `read_tags`."""
        if self.buckets <= 1:
            table = choose_ids(read_table(source, wanted), ids := self.ids.at(slice(0, len(self.ids))))
            rows = self._rows(table, ids)
            return TableRows(
                Fit.of(table, ids, rows), lambda b: (take_rows(table.tags, rows[b]), rows[b] >= 0)
            )
        folder, (parts, first_ids) = self.work.scratch / wanted, _parts_to_deal(source)
        if parts:
            join = self._dealt(cluster, [first_ids])
            if fit := join._match_dealt(cluster, File.at(source, TABLE_SUFFIXES), parts, wanted, folder):
                return TableRows(fit, partial(_stored_block, folder, self.buckets))
        table = read_table(source, wanted)
        join = self._dealt(cluster, [each.ids or () for each in (table, *table.others)])
        return TableRows(
            join._match_whole(table, folder / "whole"), partial(_stored_block, folder / "whole", 1)
        )

    def _dealt(self, cluster: Cluster, listed: Sequence[Sequence[str]]) -> Join:
        """Deal the ids, for a table with these columns of ids. If names repeat, folders tell them apart."""
        names, depth = name_digests(self.ids.at(slice(0, min(len(self.ids), _SAMPLED_IDS)))), 1
        if len(set(names)) < _DISTINCT_NAMES * len(names) and all("/" in "".join(ids) for ids in listed):
            depth = min(cluster.run("measure ids", self._depth, self.blocks, self.work))
        join = Join(self.work.part(depth), self.ids, depth)
        cluster.run("deal ids", join._deal_ids, self.blocks, join.work)
        return join

    def _depth(self, rows: slice) -> int:
        return shared_depth(self.ids.at(rows))

    def _rows(self, table: TagTable, ids: Sequence[str]) -> np.ndarray:
        if self.ids.are_numbers:
            check_numbers(table, ids)
        return match_rows(table, ids)

    def _match_dealt(
        self, cluster: Cluster, file: File, parts: list[File], wanted: Wanted, folder: Folder
    ) -> Fit | None:
        """None unless every bucket reads its rows in the same way, which is then the whole table's too."""
        step = -(-len(parts) // (2 * self.buckets))
        items = [(number, parts[group]) for number, group in enumerate(spans(len(parts), step))]
        counts = cluster.run(f"deal {wanted}", _deal_rows, items, self.work, folder, file, self)
        runs = [(group, run) for group, count in enumerate(counts) for run in range(count)]
        shared = (folder, file, wanted, runs)
        found = cluster.run(f"match {wanted}", self._match_bucket, range(self.buckets), self.work, *shared)
        fits, readings, bridges = zip(*found, strict=True)
        if not all(fits) or len(read := set(readings) - {None}) != 1 or len(set(bridges) - {None}) > 1:
            log.info("%s is read whole, since its rows are not all alike", file.label)
            return None
        log.info("%s", *read)
        return Fit.total([Fit(*fit) for fit in fits])

    def _deal_ids(self, rows: slice) -> None:
        digests = name_digests(ids := self.ids.at(rows), self.depth)
        table = pa.table(
            {"row": np.arange(rows.start, rows.stop), "id": pa.array(ids, pa.string()), "digest": digests}
        )
        for bucket, members in enumerate(_members(digests % self.buckets, self.buckets)):
            write_piece(self.work.scratch / "ids", (bucket, rows.start), table.take(members))

    def _bucket(self, bucket: int) -> pa.Table:
        places = [(bucket, rows.start) for rows in self.blocks]
        return pa.concat_tables(read_pieces(self.work.scratch / "ids", places))

    def _match_bucket(self, folder: Folder, file: File, wanted: Wanted, runs: list, bucket: int) -> tuple:
        """Its fit, how its cells were read, and how its ids were matched; or None for what it cannot say."""
        pieces = read_pieces(folder / "rows", [(bucket, *run) for run in runs])
        sheet, table = sheets.joined(list(map(_as_sheet, pieces)), file.label), None
        try:
            table = from_sheet(sheet, file, wanted) if len(sheet.rows) else None
            table_or_empty = table or TagTable([], TagLists.empty(0), file.label)
            fit, bridge = self._deal_tags(table_or_empty, self._bucket(bucket), folder, bucket)
        except InputError:
            return None, None, None
        return fit, table and ", ".join([table.columns_used, *sorted(sheet.notes)]), bridge

    def _match_whole(self, table: TagTable, folder: Folder) -> Fit:
        """A table that is held here meets only the images that it could mean."""
        count = len(self.ids)
        if table.ids is None:
            rows = rows_in_order(table, count)
            self._write_tags(table.tags, rows, rows, folder, 0)
            return Fit(table.label, count, count, count)
        digests = np.concatenate(
            [name_digests(each.ids or (), self.depth) for each in (table, *table.others)]
        )
        near, example = [], ""
        for images in map(self._bucket, range(self.buckets)):
            meant = np.isin(images["digest"].to_numpy(), digests)
            near.append(images.filter(meant))
            example = example or ("" if meant.all() else images["id"][int(meant.argmin())].as_py())
        images = pa.concat_tables(near).sort_by("row")
        fit, _ = self._deal_tags(choose_ids(table, images["id"].to_pylist()), images, folder, 0)
        return fit._replace(images=count, unlisted=fit.unlisted or example)

    def _deal_tags(self, table: TagTable, images: pa.Table, folder: Folder, bucket: int) -> tuple[Fit, Any]:
        rows = self._rows(table, ids := images["id"].to_pylist())
        self._write_tags(table.tags, rows[rows >= 0], images["row"].to_numpy()[rows >= 0], folder, bucket)
        return Fit.of(table, ids, rows), bridge_of(table, ids, rows)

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


def _stored_block(folder: Folder, buckets: int, rows: slice) -> tuple[TagLists, np.ndarray]:
    found = pa.concat_tables(read_pieces(folder, [(rows.start, bucket) for bucket in range(buckets)]))
    owners, images = found["row"].to_numpy() - rows.start, rows.stop - rows.start
    order, captions = np.argsort(owners), np.full(images, "", object)
    tags = tag_cells.collect([(owners[order], found["tags"].take(order).combine_chunks())], images)
    captions[owners] = found["caption"].to_numpy()
    listed = np.bincount(owners, minlength=images) > 0
    return replace(tags, captions=captions.tolist() if captions.any() else None), listed


def is_large(source: Any) -> bool:
    """Whether this table is large, and of a kind that can be read in runs of rows."""
    parts = table_files(source) if is_path(source) else []
    is_dealt = all(part.name.lower().endswith(_DEALT) for part in parts)
    return is_dealt and any(size > SMALL_TABLE_BYTES for size in accumulate(map(_size, parts)))


def _parts_to_deal(source: Any) -> tuple[list[File], list[str]]:
    """Its parts and first ids, if the table is large and each row says by itself which image it means."""
    if is_large(source):
        file, parts = File.at(source, TABLE_SUFFIXES), table_files(source)
        first = next(_sheets(file, parts), None)
        if first and len(keys := id_candidates(first, file)) == 1 and "SourceFile" not in first.names:
            return parts, first.text(keys[0]).to_pylist()
    return [], []


def _size(part: File) -> int:
    with part.reading():
        return part.size


def _sheets(file: File, parts: Sequence[File]) -> Iterator[Sheet]:
    layout = tag_layout(file.part)
    return (sheet for part in parts for sheet in sheets.read_pieces(part, layout) if len(sheet.rows))


def _deal_rows(folder: Folder, file: File, join: Join, item: tuple[int, list[File]]) -> int:
    """Returns the number of runs that each bucket was dealt."""
    (group, parts), runs = item, 0
    for sheet in _in_runs(_sheets(file, parts), file.label):
        if not (keys := id_candidates(sheet, file)):
            raise sheet.lacks("a column named 'id', as the other parts have")
        digests = name_digests(sheet.text(keys[0]).to_pylist(), join.depth)
        for bucket, members in enumerate(_members(digests % join.buckets, join.buckets)):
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
