"""Annotations as CSV, Parquet or an ImageCLEF run file, a block at a time."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cdk_dask.annotations import KEPT_COLUMNS, SCORE_PREFIX, SEPARATOR, Annotations, block_rows, listed_name
from cdk_dask.archive.shards import shard_of
from cdk_dask.errors import InputError
from cdk_dask.spreadsheet import escape

PART_ROWS = 2**18
_GROUP_CELLS = 2**24  # in a row group, each of which adds to the footer for every column


class Csv:
    def __init__(self, file: IO[bytes], concepts: Sequence[str]) -> None:
        self.file, self.concepts, self.has_header = file, concepts, False
        self.cells = pa.array([escape(listed_name(concept)) for concept in concepts], pa.string())

    def write(self, block: Annotations) -> None:
        table = _table(block, pa.array([escape(image) for image in block.ids], pa.string()), self.cells)
        for at in range(1, 4 if block.is_sparse else 2):
            text = pc.binary_join(table[at].cast(pa.list_(pa.string())), SEPARATOR)
            if at == 3:  # a list of numbers is text, which a minus sign would make a formula
                text = pc.replace_substring_regex(text, "(^|;)-", r"\1'-")
            table = table.set_column(at, table.column_names[at], text)
        if not self.has_header:
            self.has_header = bool(self.file.write(csv_header(list(map(escape, table.column_names)))))
        pyarrow.csv.write_csv(table, self.file, pyarrow.csv.WriteOptions(include_header=False))

    def close(self) -> None:
        if not self.has_header:
            self.write(Annotations.empty(self.concepts))
        self.file.flush()


class Parquet:
    """Pictures in shards get the columns `shard` and `key`, by which a data set's own tables know them."""

    def __init__(self, file: IO[bytes], concepts: Sequence[str], in_shards: bool | None = None) -> None:
        self.file, self.concepts, self.in_shards = file, concepts, in_shards
        self.names = pa.array(concepts, pa.string())
        self.writer: Any = None
        self.waiting: list[pa.Table] = []

    def write(self, block: Annotations) -> None:
        import pyarrow.parquet as pq

        if self.in_shards is None:  # the first block settles the columns
            self.in_shards = any(map(shard_of, block.ids))
        table = _table(block, pa.array(list(block.ids), pa.string()), self.names)
        if self.in_shards:
            for name, cells in ("key", map(_key, block.ids)), ("shard", map(shard_of, block.ids)):
                table = table.add_column(1, name, pa.array(cells, pa.string()))
        if self.writer is None:
            # Sparse columns need not name every concept, and a measure needs them all.
            listed = {"concepts": json.dumps(list(self.concepts))} if block.is_sparse else None
            coded = ["concepts", "scored.list.element"]
            self.writer = pq.ParquetWriter(
                self.file, table.schema.with_metadata(listed or {}), use_dictionary=coded
            )
        self.waiting.append(table)
        if sum(map(len, self.waiting)) >= min(block_rows(table.num_columns, _GROUP_CELLS), 2**14):
            self._flush()

    def close(self) -> None:
        if self.writer is None:
            self.write(Annotations.empty(self.concepts))
        self._flush()
        self.writer.close()

    def _flush(self) -> None:
        waiting, self.waiting = self.waiting, []
        if waiting:
            self.writer.write_table(pa.concat_tables(waiting))


class ParquetParts:
    """A new `folder` of Parquet files, each of which is closed once it has `PART_ROWS` rows."""

    def __init__(self, folder: Path, concepts: Sequence[str]) -> None:
        self.folder, self.concepts, self.parts, self.room = folder, concepts, 0, 0
        self._begin_part(None)

    def write(self, block: Annotations) -> None:
        while len(block):
            if not self.room:
                self.close()
                self._begin_part(self.part.in_shards)
            self.part.write(block[: self.room])
            block, self.room = block[self.room :], max(self.room - len(block), 0)

    def close(self) -> None:
        with self.file:
            self.part.close()

    def _begin_part(self, in_shards: bool | None) -> None:
        self.file = (self.folder / f"part-{self.parts:05}.parquet").open("xb")
        self.part = Parquet(self.file, self.concepts, in_shards)
        self.parts, self.room = self.parts + 1, PART_ROWS


class RunFile:
    """`id score decision score decision ...`, with no header."""

    def __init__(self, file: IO[bytes], concepts: Sequence[str]) -> None:
        self.file = file

    def write(self, block: Annotations) -> None:
        if spaced := next((image for image in block.ids if re.search(r"\s", image)), None):
            raise InputError(f"An ImageCLEF run file cannot hold the space in the id {spaced!r}. Write CSV.")
        columns = [pa.array(list(block.ids), pa.string())]
        for scores, assigned in zip(block.scores.T.copy(), block.assigned.T.copy(), strict=True):
            columns += [pa.array(scores).cast(pa.string()), pc.if_else(pa.array(assigned), "1", "0")]
        lines = pc.binary_join_element_wise(*columns, " ").to_pylist()
        self.file.write("".join(f"{line}\n" for line in lines).encode())

    def close(self) -> None:
        self.file.flush()


def _key(image: str) -> str | None:
    if (shard := shard_of(image)) is None:
        return None
    key = image[len(shard) + 1 :]
    return posixpath.splitext(key)[0] if shard.lower().endswith(".tar") else key


def csv_header(names: Sequence[str]) -> bytes:
    cells = ('"' + name.replace('"', '""') + '"' if re.search(r'[",\r\n]', name) else name for name in names)
    return (",".join(cells) + "\n").encode()


def _table(block: Annotations, ids: pa.Array, concepts: pa.Array) -> pa.Table:
    """`concepts` spells their names in the lists."""
    starts, columns = block.ranked()
    table = {"id": ids, "concepts": pa.ListArray.from_arrays(starts, concepts.take(columns))}
    if block.is_sparse:
        starts, columns, scores = block.ranked_scores()
        lists = (pa.ListArray.from_arrays(starts, values) for values in (concepts.take(columns), scores))
        return pa.table(table | dict(zip(KEPT_COLUMNS, lists, strict=True)))
    cells = pa.array(block.scores.T.ravel())
    scored = {
        SCORE_PREFIX + name: cells.slice(at * len(ids), len(ids)) for at, name in enumerate(block.concepts)
    }
    return pa.table(table | scored)
