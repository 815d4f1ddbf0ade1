"""LIBSVM text: `labels index:value index:value ...`. The labels are never read.

A file does not say whether it counts from 0 or from 1, and a few rows may not show it. So index i is always
column i, and a collection and its queries cannot be shifted against each other.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cdk_dask.readers.features.source import MAX_WIDTH, FeatureSource, StreamedSource, batches, matrix_shape
from cdk_dask.readers.sources import File, Line

_SHAPE_LINE = re.compile(r"(\d+) (\d+) \d+\s*")  # rows, features and labels, as extreme classification has it
_LABELS = re.compile(r"\s*(?:(?:[^\s:,]++,\s*)*[^\s:,]++(?!:))?")


@dataclass(frozen=True, kw_only=True, eq=False)
class LibsvmSource(StreamedSource):
    uses_zero: bool
    first_index: int = 0

    def widened(self, width: int) -> FeatureSource:
        if width == self.width - 1 and not (self.uses_zero or self.first_index):
            return replace(self, width=width, first_index=1)  # counts from 1, and meets a dense file's model
        return replace(self, width=width) if width > self.width else self

    def _pieces(self, size: int) -> Iterator[np.ndarray]:
        for batch in batches(_rows(self.file), size):
            matrix = _parse(self.file, batch)
            matrix.resize(len(batch), self.width + self.first_index)
            yield matrix.toarray()[:, self.first_index :]


def open_libsvm(file: File) -> FeatureSource:
    rows, width, uses_zero = 0, 0, False
    for batch in batches(_rows(file), 1024):
        indices = _parse(file, batch).indices
        rows += len(batch)
        width = max(width, int(indices.max(initial=0)) + 1)
        uses_zero |= bool((indices == 0).any())
    if shape := _SHAPE_LINE.fullmatch(next(file.lines(), (1, ""))[1]):
        if int(shape[1]) != rows:
            raise file.error(1, f"announces {int(shape[1]):,} rows, but {rows:,} follow")
        width = max(width, int(shape[2]))
    matrix_shape(file, (rows, width))
    return LibsvmSource(file=file, rows=rows, width=width, uses_zero=uses_zero)


def _rows(file: File) -> Iterator[Line]:
    # scikit-learn writes a row with neither labels nor values as one space.
    lines = (line for line in file.lines() if line[0] > 1 or not _SHAPE_LINE.fullmatch(line[1]))
    return (line for line in lines if line[1] == " " or line[1].lstrip()[:1] not in ("", "#"))


def _parse(file: File, batch: list[Line]) -> Any:
    from sklearn.datasets import load_svmlight_file

    text = "\n".join(_LABELS.sub("0 ", line, count=1) for _, line in batch)
    try:
        matrix = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)[0]
        if matrix.shape[1] > MAX_WIDTH:
            raise OverflowError
    except (ValueError, OverflowError) as error:
        if len(batch) > 1:  # halve the batch until the faulty line is alone
            _parse(file, batch[: len(batch) // 2])
            _parse(file, batch[len(batch) // 2 :])
        if isinstance(error, OverflowError):
            raise file.error(
                batch[0][0], f"an index is out of range: the limit is {MAX_WIDTH - 1:,}"
            ) from None
        cause = f"is not a list of index:value pairs ({str(error)[:120].rstrip('.')})"
        raise file.error(batch[0][0], cause) from None
    return matrix
