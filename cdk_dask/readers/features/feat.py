"""ImageCLEF's `.feat` and `.feat.gz`: a line `ROWS DIMENSIONS`, then a sparse row an image."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers.features.source import FeatureSource, StreamedSource, matrix_shape
from cdk_dask.readers.sources import LONGEST_LINE, File

CHUNK_BYTES = 1 << 20
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\d+)[ \t]+(\d+)\s*")


@dataclass(frozen=True, kw_only=True, eq=False)
class FeatSource(StreamedSource):
    def _pieces(self, size: int) -> Iterator[np.ndarray]:
        from cdk_dask.readers.features.feat_parser import OK, parse_rows

        out, row, line = np.zeros((min(size, self.rows), self.width), np.float32), 0, 2
        with self.file.open() as stream:
            _read_header(self.file, stream)
            while chunk := stream.read(CHUNK_BYTES):
                rest = stream.readline(LONGEST_LINE)
                text = np.frombuffer(chunk + rest + b"\n", np.uint8)
                if len(rest) == LONGEST_LINE:
                    raise self.file.too_long(line + chunk.count(b"\n"))
                at = 0
                while at < len(text):
                    at, row, fault = parse_rows(text, at, out, row)
                    if fault != OK:
                        raise self._error(text.tobytes(), at, line, fault)
                    if row == len(out):
                        yield out
                        out, row = np.zeros(out.shape, out.dtype), 0
                line += int(np.count_nonzero(text == ord("\n"))) - 1
        yield out[:row]

    def _error(self, text: bytes, at: int, first_line: int, fault: int) -> InputError:
        from cdk_dask.readers.features import feat_parser as parser

        start, end = text.rfind(b"\n", 0, at) + 1, text.index(b"\n", at)
        count, *numbers = text[start:end].decode(errors="replace").split() or [""]
        word = text[at:end].split(b" ")[0][:40].decode(errors="replace").strip()
        cause = {
            parser.NOT_A_NUMBER: f"{word!r} is not a {'number' if text[start:at].strip() else 'count'}",
            parser.WRONG_COUNT: f"announces {count} pairs of numbers, but {len(numbers):,} numbers follow",
            parser.OUT_OF_RANGE: f"dimension {word!r} is out of range: they run from 0 to {self.width - 1}",
            parser.REPEATED: f"dimension {word} is given twice",
        }[fault]
        return self.file.error(first_line + text.count(b"\n", 0, at), cause)


def open_feat(file: File) -> FeatureSource:
    with file.open() as stream:
        rows, width = matrix_shape(file, _read_header(file, stream))
    return FeatSource(file=file, rows=rows, width=width)


def _read_header(file: File, stream: Any) -> tuple[int, int]:
    if not (header := _HEADER.fullmatch(stream.readline(100))):
        raise file.error(1, "must give the numbers of rows and of dimensions, as in '250000 5000'")
    return int(header[1]), int(header[2])
