"""What every format provides, and the checks that they share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers.sources import File, Line

# Suffix -> the function that opens it.
FORMATS = {
    suffix: reader
    for reader, suffixes in {
        "npy.open_npy": ".npy",
        "npy.open_npz": ".npz",
        "npy.open_vectors": ".fvec .fvecs .hvecs .ivecs",
        "hdf5.open_matlab": ".mat",
        "hdf5.open_hdf5": ".h5 .hdf5 .hdf",
        "zarr_path.open_zarr": ".zarr",
        "typed_tables.open_parquet": ".parquet .pq",
        "text_table.open_text_table": ".csv .tsv .txt .dat",
        "libsvm.open_libsvm": ".libsvm .svm .svmlight",
        "arff.open_arff": ".arff",
        "feat.open_feat": ".feat",
    }.items()
    for suffix in suffixes.split()
}
MAX_ROWS = 100_000_000
MAX_WIDTH = 1_000_000
BATCH_CHARACTERS = 1 << 22


class NoRows(InputError):
    """The file is sound, but empty."""


@dataclass(frozen=True, kw_only=True, eq=False)
class FeatureSource(ABC):
    """A matrix with a row an image. It holds no open file, so it can be sent to a worker."""

    file: File | None = None
    rows: int
    width: int
    ids: list[str] | None = field(default=None, repr=False)
    unread_ids: bool = False  # whether it has ids that are not held, and that `id_runs` reads
    headings: str = field(default="", repr=False)  # the columns' names, if any, as `joined` gives them
    seekable: bool = False  # whether a range of rows costs only what it reads

    def __post_init__(self) -> None:
        _check_limits(self.label, self.rows, self.width)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "ids": None, "unread_ids": self.has_ids}

    @property
    def has_ids(self) -> bool:
        return self.unread_ids or self.ids is not None

    @property
    def pieces(self) -> Sequence["FeatureSource"]:
        """A source for each of its files."""
        return [self]

    def id_runs(self) -> Iterator[list[str]]:
        """The ids, if it has any, in runs of whatever length suits the format."""
        if self.unread_ids:
            yield from open_with(FORMATS[split_name(self.files[0])[1] or ".zarr"], self.file).id_runs()
        elif self.ids:
            yield self.ids

    def with_ids(self) -> "FeatureSource":
        """This source, holding its ids."""
        if not self.unread_ids:
            return self
        with self.files[0].reading():
            ids = [image for piece in self.pieces for run in piece.id_runs() for image in run]
        return replace(self, ids=ids, unread_ids=False)

    @property
    def name(self) -> str:
        return split_name(self.file)[0] if self.file else "features"

    @property
    def label(self) -> str:
        return self.file.label if self.file else "the array"

    @property
    def location(self) -> str | None:
        return self.file.location if self.file else None

    @property
    def files(self) -> list[File]:
        """All that it reads."""
        return [self.file] if self.file else []

    @property
    def longest_stream(self) -> int:
        """The most rows that must be read to reach a row. A task should take at least as many."""
        return 1 if self.seekable else self.rows

    def widened(self, width: int) -> "FeatureSource":
        """This source with `width` columns, if its format leaves the width open."""
        return self

    def blocks(self, size: int, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        """Rows `start` to `stop` as dense C-order blocks of `size` rows, the last one shorter."""
        stop = self.rows if stop is None else min(stop, self.rows)
        if start >= stop:
            return
        with self.file.reading() if self.file else nullcontext():
            for block in self._blocks(size, start, stop):
                yield np.ascontiguousarray(block, dtype=plain_dtype(block.dtype, self.label))

    @abstractmethod
    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class StreamedSource(FeatureSource):
    """A file that is read from its start, in pieces of whatever length suits its parser."""

    file: File

    @abstractmethod
    def _pieces(self, size: int) -> Iterator[np.ndarray]:
        """Every row, in order. Pieces of `size` rows are passed on without a copy."""

    def _blocks(self, size: int, start: int, stop: int) -> Iterator[np.ndarray]:
        return reblocked(self._counted(self._pieces(size)), 0, size, start, stop, is_last=stop == self.rows)

    def _counted(self, pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        seen = 0
        for piece in filter(len, pieces):
            seen += len(piece)
            if seen > self.rows:
                raise InputError(f"{self.label}: has more than the {self.rows:,} rows expected.")
            yield piece
        if seen < self.rows:
            raise InputError(f"{self.label}: ends after {seen:,} of the {self.rows:,} rows expected.")


def open_with(reader: str, features: Any) -> FeatureSource:
    """A format's module is imported when it is needed, and its libraries with it."""
    module, function = reader.split(".")
    return getattr(import_module(f"{__package__}.{module}"), function)(features)


def reblocked(
    pieces: Iterator[np.ndarray], first: int, size: int, start: int, stop: int, is_last: bool
) -> Iterator[np.ndarray]:
    """Rows `start` to `stop` in blocks of `size`, from `pieces` of any length that begin at row `first`."""
    piece = np.empty((0, 0))
    for low, high in row_ranges(size, start, stop):
        parts, row = [], low
        while row < high:
            while row >= first + len(piece):
                first, piece = first + len(piece), next(pieces)
            parts.append(piece[row - first : high - first])
            row += len(parts[-1])
        if is_last and high == stop:
            next(pieces, None)  # reach the end, where surplus rows and a bad checksum show
        yield parts[0] if len(parts) == 1 else np.concatenate(parts)


def split_name(file: File) -> tuple[str, str]:
    """The stem, and the first of the format suffixes, so that `a.libsvm.txt.gz` gives `a` and `.libsvm`."""
    known = "|".join(map(re.escape, FORMATS))
    found = re.fullmatch(rf"(.+?)({known})({known})*", file.name, re.IGNORECASE)
    return (found[1], found[2].lower()) if found else (file.name, "")


def joined(names: Iterable[object]) -> str:
    """Names as one text, with tabs between them: thousands of them travel with every task."""
    return "\t".join(" ".join(str(name).split()) for name in names)


def row_ranges(size: int, start: int, stop: int) -> Iterator[tuple[int, int]]:
    return ((low, min(low + size, stop)) for low in range(start, stop, size))


def batches(lines: Iterable[Line], size: int) -> Iterator[list[Line]]:
    """Up to `size` lines at a time, and fewer if they are long."""
    batch, characters = [], 0
    for line in lines:
        batch.append(line)
        characters += len(line[1])
        if len(batch) == size or characters > BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def check_lengths(label: str, lengths: np.ndarray, width: int, first: int) -> None:
    """The vectors from row `first` on must all have `width` values."""
    if (wrong := np.flatnonzero(lengths != width)).size:
        row, length = first + wrong[0] + 1, lengths[wrong[0]]
        raise InputError(f"{label}: row {row:,} has {length:,} values, but the first has {width:,}.")


def _check_limits(label: str, rows: int, width: int) -> None:
    if rows < 1 or width < 1:
        raise (NoRows if width else InputError)(
            f"{label}: holds no features ({rows:,} rows of {width:,} values)."
        )
    if rows > MAX_ROWS:
        raise InputError(f"{label}: claims {rows:,} rows; the limit is {MAX_ROWS:,}.")
    if width > MAX_WIDTH:
        raise InputError(f"{label}: claims {width:,} values a row; the limit is {MAX_WIDTH:,}.")


def matrix_shape(file: File | None, shape: tuple[int, ...]) -> tuple[int, int]:
    """The rows and the width that `file`, or an array in memory, claims to have, if they can be true."""
    label = file.label if file else "the array"
    if len(shape) != 2:
        hint = " For one image, reshape it to (1, -1)." if len(shape) == 1 else ""
        raise InputError(f"{label}: has shape {shape}, but features are a matrix with a row an image.{hint}")
    rows, width = map(int, shape)
    _check_limits(label, rows, width)
    if file:
        file.check_claim(rows, width)
    return rows, width


def plain_dtype(dtype: np.dtype, label: str) -> np.dtype:
    """The nearest type that compiled code takes."""
    if dtype.kind not in "biuf":
        raise InputError(f"{label}: holds values of type {dtype}, but features are real numbers.")
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return dtype.newbyteorder("=")
