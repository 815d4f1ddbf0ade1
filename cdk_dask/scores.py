"""Annotations in a file, written and read a block of images at a time: a run's own, or temporary ones.

The file is an `.npz` with no compression and no pickles. Block N has the members `N/ids.json`, `N/keys.npy`,
`N/scores.npy`, and the numbers of some cells: `N/assigned.npy`, and `N/kept.npy` if not all scores were kept.
Cells go concept by concept, so that one concept is read without the others. `contents.json` has the rest.
"""

from __future__ import annotations

import io
import json
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from tempfile import SpooledTemporaryFile
from threading import RLock
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from scipy import sparse

from cdk_dask.annotations import NOT_KEPT, Annotations, Blockwise, regrouped
from cdk_dask.errors import InputError

_CONTENTS = "contents.json"
_HELD_BYTES = 1 << 25  # of temporary scores; more wait on disk


def write_scores(file: IO[bytes], parts: Iterable[Annotations], keys: Any = None, facts: Any = None) -> None:
    """The `parts` end to end. `keys` gives their images' keys by slices, and `facts` are any JSON data."""
    ends, visual_only = [0], []

    def counted() -> Iterator[Annotations]:
        for part in parts:
            visual_only.append(part.visual_only)
            yield part

    with ZipFile(file, "w") as archive:
        for number, block in enumerate(regrouped(counted())):
            if len(block) or not number:
                rows, arrays = slice(ends[-1], ends[-1] + len(block)), _as_arrays(block)
                for name, array in (arrays if keys is None else arrays | {"keys": keys[rows]}).items():
                    with archive.open(f"{number}/{name}.npy", "w") as member:
                        np.save(member, array)
                archive.writestr(f"{number}/ids.json", json.dumps(list(block.ids)))
                ends.append(rows.stop)
                contents = {"concepts": list(block.concepts), "sparse": block.is_sparse, "facts": facts}
        archive.writestr(_CONTENTS, json.dumps(contents | {"ends": ends, "visual_only": sum(visual_only)}))


def _as_arrays(block: Annotations) -> dict[str, np.ndarray]:
    def numbers(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return (columns * len(block) + rows).astype(np.uint32)

    if not block.is_sparse:
        assigned = np.flatnonzero(block.assigned.T).astype(np.uint32)
        return {"scores": block.scores.T.ravel(), "assigned": assigned}
    cells = block.scores.tocoo()
    return {
        "scores": cells.data,
        "kept": numbers(*cells.coords),
        "assigned": numbers(*block.assigned.nonzero()),
    }


class Scores(Blockwise):
    """What `write_scores` put in a `file`, which this keeps open. Safe for several threads."""

    def __init__(self, file: IO[bytes], label: str = "a temporary file") -> None:
        weakref.finalize(self, file.close)
        self._file, self._label, self._lock = file, label, RLock()
        contents = self._read(_CONTENTS)
        self.concepts, self.facts = contents["concepts"], contents["facts"]
        self.visual_only, self._ends = contents["visual_only"], contents["ends"]
        self.is_sparse = contents["sparse"]

    @classmethod
    def gathered(cls, parts: Iterable[Annotations], keys: Any = None, facts: Any = None) -> Scores:
        """In a temporary file, which goes when these do."""
        file = SpooledTemporaryFile(_HELD_BYTES)  # noqa: SIM115
        try:
            write_scores(file, parts, keys, facts)
        except BaseException:
            file.close()
            raise
        return cls(file)

    def __len__(self) -> int:
        return self._ends[-1]

    def __getitem__(self, rows: slice) -> Annotations:
        return Annotations.stack([self._block(n)[inside] for n, inside in self._cover(rows)])

    def ids_at(self, rows: slice) -> list[str]:
        return [image for n, inside in self._cover(rows) for image in self._read(f"{n}/ids.json")[inside]]

    def keys_at(self, rows: slice) -> np.ndarray:
        return np.concatenate([self._read(f"{n}/keys.npy")[inside] for n, inside in self._cover(rows)])

    @cached_property
    def ids(self) -> list[str]:
        return self.ids_at(slice(None))

    @cached_property
    def keys(self) -> np.ndarray:
        return self.keys_at(slice(None))

    @cached_property
    def assigned(self) -> sparse.csc_array:
        """Images x concepts."""
        return self._whole("assigned")

    def column(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        return self.scores_of(column), self.assigned[:, [column]].toarray().ravel()

    def scores_of(self, column: int) -> np.ndarray:
        scores = np.full(len(self), NOT_KEPT)
        if self.is_sparse:
            cells = slice(*self._kept.indptr[column : column + 2])
            scores[self._kept.indices[cells]] = self._kept.data[cells]
            return scores
        with self._lock:  # a member's own `seek` reads all that it passes
            for end, (first, last) in zip(self._member_ends, pairwise(self._ends), strict=True):
                self._file.seek(end - 4 * (len(self.concepts) - column) * (last - first))
                scores[first:last] = np.frombuffer(self._file.read(4 * (last - first)), np.float32)
        return scores

    def _cover(self, rows: slice) -> list[tuple[int, slice]]:
        """The blocks that hold these rows, and where in each."""
        start, stop, _ = rows.indices(len(self))
        numbers = range(bisect_right(self._ends, start) - 1, bisect_left(self._ends, stop))
        found = [(n, slice(max(start - self._ends[n], 0), stop - self._ends[n])) for n in numbers]
        return found or [(0, slice(0))]

    def _block(self, number: int) -> Annotations:
        ids, assigned = self._read(f"{number}/ids.json"), self._cells(number, "assigned")
        if self.is_sparse:
            return Annotations(ids, self.concepts, self._cells(number, "kept"), assigned)
        scores = self._read(f"{number}/scores.npy").reshape(len(self.concepts), len(ids))
        return Annotations(ids, self.concepts, scores.T, assigned.toarray("F"))

    def _cells(self, number: int, name: str) -> sparse.csr_array:
        """One block's "kept" scores, or its "assigned" cells."""
        length = self._ends[number + 1] - self._ends[number]
        columns, rows = np.divmod(self._read(f"{number}/{name}.npy").view(np.int32), max(length, 1))
        values = self._read(f"{number}/scores.npy") if name == "kept" else np.ones(len(rows), bool)
        return sparse.csr_array((values, (rows, columns)), (length, len(self.concepts)))

    def _whole(self, name: str) -> sparse.csc_array:
        return sparse.vstack([self._cells(number, name) for number in range(len(self._ends) - 1)]).tocsc()

    @cached_property
    def _kept(self) -> sparse.csc_array:
        return self._whole("kept")

    @cached_property
    def _member_ends(self) -> list[int]:
        """Where in the file each block's scores end."""
        members = (self._archive.getinfo(f"{number}/scores.npy") for number in range(len(self._ends) - 1))
        return [each.header_offset + len(each.FileHeader()) + each.file_size for each in members]

    @cached_property
    def _archive(self) -> ZipFile:
        return ZipFile(self._file)

    def _read(self, name: str) -> Any:
        try:
            with self._lock:
                data = self._archive.read(name)
        except (BadZipFile, KeyError, EOFError):
            raise InputError(f"{self._label} is damaged; remove it, and repeat the `run`") from None
        return json.loads(data) if name.endswith(".json") else np.load(io.BytesIO(data))
