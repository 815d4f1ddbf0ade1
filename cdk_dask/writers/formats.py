"""Annotations as CSV, Parquet or an ImageCLEF run file, a block at a time."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cdk_dask.annotations import SCORE_PREFIX, SEPARATOR, Annotations, listed_name
from cdk_dask.archive.shards import shard_of
from cdk_dask.errors import InputError
from cdk_dask.spreadsheet import escape

PART_ROWS = 2**18


class Csv:
    def __init__(self, file: IO[bytes], concepts: Sequence[str]) -> None:
        self.file = file
        self.cells = {concept: escape(listed_name(concept)) for concept in concepts}
        names = ["id", "concepts", *(escape(SCORE_PREFIX + concept) for concept in concepts)]
        file.write(csv_header(names))

    def write(self, block: Annotations) -> None:
        ids = pa.array([escape(image) for image in block.ids], pa.string())
        lists = [SEPARATOR.join([self.cells[name] for name in names]) for names in block.assigned_lists()]
        options = pyarrow.csv.WriteOptions(include_header=False)
        pyarrow.csv.write_csv(_table(block, ids, pa.array(lists, pa.string())), self.file, options)

    def close(self) -> None:
        self.file.flush()


class Parquet:
    """Pictures in shards get the columns `shard` and `key`, by which a data set's own tables know them."""

    def __init__(self, file: IO[bytes], concepts: Sequence[str], in_shards: bool | None = None) -> None:
        self.file, self.concepts, self.in_shards = file, concepts, in_shards
        self.writer: Any = None

    def write(self, block: Annotations) -> None:
        import pyarrow.parquet as pq

        if self.in_shards is None:  # the first block settles the columns
            self.in_shards = any(map(shard_of, block.ids))
        starts, columns = block.ranked()
        lists = pa.ListArray.from_arrays(starts, pa.array(self.concepts, pa.string()).take(columns))
        table = _table(block, pa.array(list(block.ids), pa.string()), lists)
        if self.in_shards:
            for name, cells in ("key", map(_key, block.ids)), ("shard", map(shard_of, block.ids)):
                table = table.add_column(1, name, pa.array(cells, pa.string()))
        self.writer = self.writer or pq.ParquetWriter(self.file, table.schema, use_dictionary=["concepts"])
        self.writer.write_table(table)

    def close(self) -> None:
        if self.writer is None:
            self.write(Annotations.empty(self.concepts))
        self.writer.close()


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


def _table(block: Annotations, ids: pa.Array, assigned: pa.Array) -> pa.Table:
    names = ["id", "concepts", *(SCORE_PREFIX + concept for concept in block.concepts)]
    return pa.table([ids, assigned, *block.scores.T.copy()], names=names)
