"""Tables of numbers as text: CSV, TSV or white space, with or without a header and ids."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, islice

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers.features import libsvm
from cdk_dask.readers.features.cells import parse_lines
from cdk_dask.readers.features.columns import column_ids
from cdk_dask.readers.features.files import File, Line
from cdk_dask.readers.features.source import FeatureSource, StreamedSource, batches
from cdk_dask.readers.features.text_layout import Layout, find_layout

HEAD_LINES = 50
_LIBSVM_PAIR = re.compile(r"(^|\s)\d+:[-+.\deE]+\s*(#.*)?$")
# With this many rows, counts that all differ are too unlikely to pass for features.
_DISTINCT_ROWS = 30


@dataclass(frozen=True, kw_only=True, eq=False)
class TextSource(StreamedSource):
    layout: Layout

    def _pieces(self, size: int) -> Iterator[np.ndarray]:
        layout = self.layout
        for batch in batches(_rows(self.file, layout), size):
            yield parse_lines(self.file, batch, layout.dialect, layout.cells, layout.skipped)


def open_file(file: File) -> FeatureSource:
    head = list(islice(dropwhile(lambda line: line[1].startswith("# "), _lines(file)), HEAD_LINES))
    if not head:
        raise InputError(f"{file.label}: is empty.")
    if 2 * sum(bool(_LIBSVM_PAIR.search(line[-200:])) for _, line in head) >= len(head):
        return libsvm.open_file(file)
    layout = find_layout(file, head)
    column = layout.id_column or 0
    keys = [_cell(file, line, layout, column) for line in _rows(file, layout)]
    ids = None if layout.id_column is None else column_ids(file.label, layout.id_name, keys)
    if ids and ids[-1].lower() in ("total", "totals", "sum", "grand total"):
        raise InputError(f"{file.label}: the last row, {ids[-1]!r}, is not an image. Remove it.")
    width = layout.cells - len(layout.skipped)
    source = TextSource(
        file=file, rows=len(keys), width=width, ids=ids, headings=layout.headings, layout=layout
    )
    first = next(source._pieces(HEAD_LINES))
    if layout.doubtful and _may_be_ids(keys, first):
        raise InputError(
            f"{file.label}: the first column ({', '.join(keys[:3])}, ...) may be ids or features. "
            f"Head it 'id', or name the file as {file.label}#ids or {file.label}#no-ids"
        )
    return source


def _lines(file: File) -> Iterator[Line]:
    return (line for line in file.lines() if line[1].strip(' \t,;|"'))


def _rows(file: File, layout: Layout) -> Iterator[Line]:
    return (line for line in _lines(file) if line[0] >= layout.first_line)


def _cell(file: File, line: Line, layout: Layout, column: int) -> str:
    cells = layout.dialect.split(line[1], column + 1)
    if len(cells) <= column:
        raise file.error(line[0], f"has {len(cells):,} cells, but {layout.cells:,} are expected")
    return cells[column]


def _may_be_ids(keys: list[str], first_rows: np.ndarray) -> bool:
    """Whole numbers that all differ, and are unlike the other columns or too many for chance."""
    others = first_rows[:, 1:]
    if not (others.size and all(key.isdecimal() for key in keys) and len(set(keys)) == len(keys)):
        return False
    huge = first_rows[:, 0].min() > 100 * max(others.max(), 1)
    unlike = (others % 1).any() or (np.diff(first_rows[:, 0]) == 1).all()
    return bool(huge or (unlike and len(keys) > 4) or len(keys) >= _DISTINCT_ROWS)
