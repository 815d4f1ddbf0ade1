"""Arrow tables that one step's tasks leave in scratch for the next step's, each with a checksum."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from cdk_dask.store.arrays import checked, checksum
from cdk_dask.store.folder import Folder

Place = Sequence[int]
_READ_AT_ONCE = 16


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

    def __iter__(self) -> Iterator[pa.Table]:
        """Each run, with a few in memory at a time."""
        for start in range(0, len(self.places), _READ_AT_ONCE):
            yield from read_pieces(self.folder, self.places[start : start + _READ_AT_ONCE])

    def numbers(self, name: str, dtype: type = np.int64) -> np.ndarray:
        """A whole column."""
        return np.concatenate([np.empty(0, dtype), *(np.array(run[name]) for run in self)])

    def take(self, rows: np.ndarray) -> pa.Table:
        """These `rows`, of which there is at least one."""
        ends, order = np.cumsum(self.lengths), np.argsort(rows, kind="stable")
        runs, firsts = np.unique(np.searchsorted(ends, rows[order], "right"), return_index=True)
        needed = replace(self, places=[self.places[run] for run in runs])
        groups = zip(needed, runs, np.split(rows[order], firsts[1:]), strict=True)
        table = pa.concat_tables(
            piece.take(own - ends[run] + self.lengths[run]) for piece, run, own in groups
        )
        return table if (np.diff(rows) >= 0).all() else table.take(np.argsort(order))

    def texts(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.take(rows)[name].to_numpy() if len(rows) else np.empty(0, object)

    def __getitem__(self, rows: slice) -> pa.Table:
        ends = np.cumsum(self.lengths)
        first, last = np.searchsorted(ends, [rows.start + 1, rows.stop])
        table = pa.concat_tables(read_pieces(self.folder, self.places[first : last + 1]))
        return table.slice(rows.start - ends[first] + self.lengths[first], rows.stop - rows.start)


def _name(place: Place) -> str:
    """Named like a chunk, so that it is swept away like one."""
    return "/".join(["c", *map(str, place)])
