"""Annotations as CSV, Parquet or an ImageCLEF run file, a block at a time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cdk_dask.annotations import SCORE_PREFIX, SEPARATOR, Annotations, listed_name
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
    def __init__(self, file: IO[bytes], concepts: Sequence[str]) -> None:
        import pyarrow.parquet as pq

        nothing = np.empty((0, len(concepts)))
        schema = self._table(Annotations([], concepts, nothing, nothing)).schema
        self.writer = pq.ParquetWriter(file, schema, use_dictionary=["concepts"])

    def write(self, block: Annotations) -> None:
        self.writer.write_table(self._table(block))

    def close(self) -> None:
        self.writer.close()

    @staticmethod
    def _table(block: Annotations) -> pa.Table:
        lists = pa.array(block.assigned_lists(), pa.list_(pa.string()))
        return _table(block, pa.array(list(block.ids), pa.string()), lists)


class ParquetParts:
    """A new `folder` of Parquet files, each of which is closed once it has `PART_ROWS` rows."""

    def __init__(self, folder: Path, concepts: Sequence[str]) -> None:
        self.folder, self.concepts, self.parts, self.room = folder, concepts, 0, 0
        self._begin_part()

    def write(self, block: Annotations) -> None:
        while len(block):
            if not self.room:
                self.close()
                self._begin_part()
            self.part.write(block[: self.room])
            block, self.room = block[self.room :], max(self.room - len(block), 0)

    def close(self) -> None:
        with self.file:
            self.part.close()

    def _begin_part(self) -> None:
        self.file = (self.folder / f"part-{self.parts:05}.parquet").open("xb")
        self.part = Parquet(self.file, self.concepts)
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


def csv_header(names: Sequence[str]) -> bytes:
    cells = ('"' + name.replace('"', '""') + '"' if re.search(r'[",\r\n]', name) else name for name in names)
    return (",".join(cells) + "\n").encode()


def _table(block: Annotations, ids: pa.Array, assigned: pa.Array) -> pa.Table:
    names = ["id", "concepts", *(SCORE_PREFIX + concept for concept in block.concepts)]
    return pa.table([ids, assigned, *block.scores.T.copy()], names=names)
