"""Annotations in a file, written and read a block of images at a time: a run's own, or temporary ones.

The file is an `.npz` with no compression and no pickles. Block N has the members `N/ids.json`, `N/keys.npy`,
`N/scores.npy` and `N/assigned.npy`. Cells are numbered concept by concept, so that one concept is read
without the others. `contents.json` has the concepts and the blocks' lengths.
"""

from __future__ import annotations

import io
import json
import weakref
from collections.abc import Iterable
from functools import cached_property
from tempfile import SpooledTemporaryFile
from threading import RLock
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from scipy import sparse

from cdk_dask.annotations import Annotations, Blockwise
from cdk_dask.errors import InputError

_CONTENTS = "contents.json"
_HELD_BYTES = 1 << 25  # of temporary scores; more wait on disk


def write_scores(file: IO[bytes], parts: Iterable[Annotations], keys: Any = None, facts: Any = None) -> None:
    """The `parts` end to end. `keys` gives their images' keys by slices, and `facts` are any JSON data."""
    ends, visual_only = [0], 0
    with ZipFile(file, "w") as archive:
        for part in parts:
            visual_only += part.visual_only
            for block in part.blocks():
                folder, rows = len(ends) - 1, slice(ends[-1], ends[-1] + len(block))
                arrays = {"scores": block.scores.T.ravel(), "assigned": np.flatnonzero(block.assigned.T)}
                for name, array in (arrays if keys is None else arrays | {"keys": keys[rows]}).items():
                    with archive.open(f"{folder}/{name}.npy", "w") as member:
                        np.save(member, array)
                archive.writestr(f"{folder}/ids.json", json.dumps(list(block.ids)))
                ends.append(rows.stop)
        contents = {"concepts": list(part.concepts), "ends": ends, "visual_only": visual_only, "facts": facts}
        archive.writestr(_CONTENTS, json.dumps(contents))


class Scores(Blockwise):
    """What `write_scores` put in a `file`, which this keeps open. Safe for several threads."""

    def __init__(self, file: IO[bytes], label: str = "a temporary file") -> None:
        weakref.finalize(self, file.close)
        self._file, self._label, self._lock = file, label, RLock()
        contents = self._read(_CONTENTS)
        self.concepts, self.facts = contents["concepts"], contents["facts"]
        self.visual_only, self._ends = contents["visual_only"], contents["ends"]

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
        parts = [self._block(number)[inside] for number, inside in self._cover(rows)]
        return Annotations.stack(parts) if parts else Annotations.empty(self.concepts)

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
        blocks = []
        for number, length in enumerate(np.diff(self._ends)):
            columns, rows = np.divmod(self._read(f"{number}/assigned.npy"), length)
            shape = length, len(self.concepts)
            blocks.append(sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape))
        return sparse.vstack(blocks).tocsc()

    def column(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        scores = np.empty(len(self), np.float32)
        for number, part in enumerate(np.split(scores, self._ends[1:-1])):
            member = self._archive.getinfo(f"{number}/scores.npy")
            end = member.header_offset + len(member.FileHeader()) + member.file_size
            with self._lock:  # a member's own `seek` reads all that it passes
                self._file.seek(end - (len(self.concepts) - column) * part.nbytes)
                part[:] = np.frombuffer(self._file.read(part.nbytes), np.float32)
        return scores, self.assigned[:, [column]].toarray().ravel()

    def _cover(self, rows: slice) -> list[tuple[int, slice]]:
        """The blocks that hold these rows, and where in each."""
        start, stop, _ = rows.indices(len(self))
        numbers = range(np.searchsorted(self._ends, start, "right") - 1, np.searchsorted(self._ends, stop))
        return [(n, slice(max(start - self._ends[n], 0), stop - self._ends[n])) for n in numbers]

    def _block(self, number: int) -> Annotations:
        scores = self._read(f"{number}/scores.npy").reshape(len(self.concepts), -1)
        assigned = np.zeros(scores.shape, bool)
        assigned.flat[self._read(f"{number}/assigned.npy")] = True
        return Annotations(self._read(f"{number}/ids.json"), self.concepts, scores.T, assigned.T)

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
