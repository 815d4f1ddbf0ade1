"""Lines of delimited numbers to a matrix, for text tables and dense ARFF."""

import csv
from dataclasses import dataclass

import numpy as np

from cdk_dask.readers.features.files import File, Line

_SWAP_MARKS = str.maketrans(",.", ".,")


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None  # None for any run of white space
    decimal_comma: bool = False
    quote: str = '"'

    def trimmed(self, line: str) -> str:
        """Without the empty cells that a spreadsheet leaves at the end."""
        return line.rstrip(" \t" + (self.delimiter or ""))

    def split(self, line: str, limit: int = -1) -> list[str]:
        """The cells, of which those after the first `limit` may be left joined."""
        line = self.trimmed(line)
        if self.quote not in line:
            return [cell.strip() for cell in line.split(self.delimiter, limit)] if line else []
        delimiter = self.delimiter or " "
        cells = csv.reader([line], delimiter=delimiter, quotechar=self.quote, skipinitialspace=True)
        return [cell.strip() for cell in next(cells)]

    def is_number(self, cell: str) -> bool:
        try:
            float(self.dotted(cell))
        except ValueError:
            return False
        return "_" not in cell and cell.isascii()

    def dotted(self, text: str) -> str:
        # Swapping makes a point an error where it could only be a thousands separator.
        return text.translate(_SWAP_MARKS) if self.decimal_comma else text


def parse_lines(
    file: File, lines: list[Line], dialect: Dialect, cells: int, skipped: list[int]
) -> np.ndarray:
    """Each line must have `cells` cells. Those in the columns `skipped` may hold anything."""
    try:
        values = np.loadtxt(
            [dialect.dotted(dialect.trimmed(text)) for _, text in lines],
            delimiter=dialect.delimiter and dialect.dotted(dialect.delimiter),
            quotechar=dialect.quote,
            comments=None,
            converters=dict.fromkeys(skipped, len),
            ndmin=2,
        )
        if values.shape == (len(lines), cells):
            return np.delete(values, skipped, axis=1) if skipped else values
    except ValueError:
        pass
    # NumPy counts rows within the batch, so the slow way names the place.
    return np.array([_parse_line(file, line, dialect, cells, set(skipped)) for line in lines])


def _parse_line(file: File, line: Line, dialect: Dialect, cells: int, skipped: set[int]) -> list[float]:
    number, row = line[0], dialect.split(line[1])
    if len(row) > cells or not skipped.issuperset(range(len(row), cells)):
        raise file.error(number, f"has {len(row):,} cells, but {cells:,} are expected")
    kept = [(column, cell) for column, cell in enumerate(row) if column not in skipped]
    for column, cell in kept:
        if not dialect.is_number(cell):
            found = f"holds {cell[:40]!r}, which is not a number" if cell else "is empty"
            raise file.error(number, f"column {column + 1} {found}")
    return [float(dialect.dotted(cell)) for _, cell in kept]
