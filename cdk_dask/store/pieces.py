"""Arrow tables that one step's tasks leave in scratch for the next step's, each with a checksum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cdk_dask.store.arrays import checked, checksum
from cdk_dask.store.folder import Folder

Place = Sequence[int]


def write_piece(folder: Folder, place: Place, table: pa.Table) -> None:
    """Store the `table` in `folder`, under the numbers `place`."""
    options, sink = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=options) as stream:
        stream.write_table(table)
    data = np.frombuffer(sink.getvalue(), np.uint8)
    folder.write(_name(place), data.data, checksum(data))


def read_pieces(folder: Folder, places: Sequence[Place]) -> list[pa.Table]:
    """The tables that were written to these `places` in `folder`."""
    names, options = list(map(_name, places)), pa.ipc.IpcReadOptions(use_threads=False)
    found = (checked(folder, name, raw) for name, raw in zip(names, folder.read_many(names), strict=True))
    return [pa.ipc.open_stream(pa.py_buffer(data), options=options).read_all() for data in found]


@dataclass(frozen=True)
class Runs:
    """One long table, whose runs of rows are pieces: those at `places`, with these `lengths`."""

    folder: Folder
    places: Sequence[Place]
    lengths: Sequence[int]

    @classmethod
    def of(cls, folder: Folder, parts: Sequence[Sequence[int]]) -> Runs:
        """`parts` has the length of each run that each of some tasks wrote."""
        places = [(part, run) for part, lengths in enumerate(parts) for run in range(len(lengths))]
        return cls(folder, places, [length for lengths in parts for length in lengths])

    def __len__(self) -> int:
        return sum(self.lengths)

    def __getitem__(self, rows: slice) -> pa.Table:
        ends = np.cumsum(self.lengths)
        first, last = np.searchsorted(ends, [rows.start + 1, rows.stop])
        table = pa.concat_tables(read_pieces(self.folder, self.places[first : last + 1]))
        return table.slice(rows.start - ends[first] + self.lengths[first], rows.stop - rows.start)


def _name(place: Place) -> str:
    """Named like a chunk, so that it is swept away like one."""
    return "/".join(["c", *map(str, place)])
