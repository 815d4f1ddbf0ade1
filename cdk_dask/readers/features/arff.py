"""Weka's ARFF, dense or sparse, read line by line. Labels never become features."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdk_dask.errors import InputError
from cdk_dask.readers.columns import column_ids, feature_columns, feature_id_column
from cdk_dask.readers.dialects import Dialect
from cdk_dask.readers.features.arff_header import label_columns, read_header
from cdk_dask.readers.features.source import FeatureSource, batches, joined, matrix_shape
from cdk_dask.readers.features.text_table import TextSource
from cdk_dask.readers.sources import File, Line

_DIALECT = Dialect(",", quote="'")
_ENTRY = re.compile(r"""\s*(\d+)\s+(?:'([^']*)'|"([^"]*)"|([^\s,'"{}]+))\s*(?:,|$)|(.+)""")


@dataclass(frozen=True, kw_only=True, eq=False)
class ArffSource(TextSource):
    defaults: dict[int, float]  # a sparse row omits a nominal attribute's first value, which may not be 0

    def _pieces(self, size: int) -> Iterator[np.ndarray]:
        cells = self.width + len(self.skipped)
        for batch in batches(_rows(self.file, self.first_line), size):
            values = np.zeros((len(batch), self.width))
            sparse = np.array([text.startswith("{") for _, text in batch])
            if dense := [line for line, is_sparse in zip(batch, sparse, strict=True) if not is_sparse]:
                values[~sparse] = self._parse(dense)
            if sparse.any():
                values[sparse] = self._sparse([batch[row] for row in np.flatnonzero(sparse)], cells)
            yield values

    def _sparse(self, lines: list[Line], cells: int) -> np.ndarray:
        values, skipped = np.zeros((len(lines), cells)), set(self.skipped)
        values[:, list(self.defaults)] = list(self.defaults.values())
        for row, line in zip(values, lines, strict=True):
            for column, value in _entries(self.file, line, cells).items():
                if column not in skipped:
                    if not _DIALECT.is_number(value):
                        raise self.file.error(line[0], f"index {column} holds {value[:40]!r}, not a number")
                    row[column] = float(value)
        return np.delete(values, self.skipped, axis=1)


def open_arff(file: File) -> FeatureSource:
    relation, attributes, data_line = read_header(file)
    labels = label_columns(file, relation, attributes)
    # A label may be called "image" or "name", so its name must not count.
    names = ["label" if column in labels else a.name for column, a in enumerate(attributes)]
    key = feature_id_column(names, [attribute.kind == "string" for attribute in attributes])
    columns = [column for column in feature_columns(names, key) if attributes[column].kind != "string"]
    for attribute in (attributes[column] for column in columns):
        if attribute.kind != "numeric" and not all(map(_DIALECT.is_number, attribute.values or ("",))):
            raise InputError(f"{file.label}: attribute {attribute.name!r} is not numeric. Remove it.")
    keys = ["" if key is None else _cell(file, line, key, len(names)) for line in _rows(file, data_line)]
    rows, width = matrix_shape(file, (len(keys), len(columns)))
    firsts = {column: float(attributes[column].values[0]) for column in columns if attributes[column].values}
    return ArffSource(
        file=file,
        rows=rows,
        width=width,
        ids=None if key is None else column_ids(file.label, names[key], keys),
        headings=joined(names[column] for column in columns),
        dialect=_DIALECT,
        first_line=data_line,
        skipped=sorted(set(range(len(names))) - set(columns)),
        defaults={column: value for column, value in firsts.items() if value},
    )


def _rows(file: File, data_line: int) -> Iterator[Line]:
    lines = ((number, text.strip()) for number, text in file.lines() if number > data_line)
    return (line for line in lines if line[1][:1] not in ("", "%"))


def _entries(file: File, line: Line, cells: int) -> dict[int, str]:
    number, text = line
    if not text.endswith("}"):
        raise file.error(number, "a sparse row must end in '}'")
    entries = {}
    for index, single, double, bare, junk in _ENTRY.findall(text[1:-1].strip()):
        if junk:
            raise file.error(number, f"{junk[:40]!r} is not an index and a value")
        if int(index) >= cells:
            raise file.error(number, f"index {index} is out of range: they run from 0 to {cells - 1}")
        if int(index) in entries:
            raise file.error(number, f"index {index} is given twice")
        entries[int(index)] = single or double or bare
    return entries


def _cell(file: File, line: Line, column: int, cells: int) -> str:
    if line[1].startswith("{"):
        return _entries(file, line, cells).get(column, "")
    return "".join(_DIALECT.split(line[1], column + 1)[column : column + 1]).strip('"')
