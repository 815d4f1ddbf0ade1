"""How a line of any text table is cut into cells, and how the first lines settle that."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from cdk_dask.errors import InputError
from cdk_dask.readers.sources import LONGEST_LINE, File, Line

DELIMITERS = "\t,;|"
HEAD_LINES = 50
_SWAP_MARKS = str.maketrans(",.", ".,")
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

HeaderTest = Callable[[Sequence[str]], bool]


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
        cells = csv.reader(
            [line], delimiter=self.delimiter or " ", quotechar=self.quote, skipinitialspace=True
        )
        try:
            return [cell.strip() for cell in next(cells)]
        except csv.Error:  # With the wrong delimiter, a long line is one cell past the limit.
            return [line]

    def is_number(self, cell: str) -> bool:
        try:
            float(self.dotted(cell))
        except ValueError:
            return False
        return "_" not in cell and cell.isascii()

    def dotted(self, text: str) -> str:
        # Swapping makes a point an error where it could only be a thousands separator.
        return text.translate(_SWAP_MARKS) if self.decimal_comma else text


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    names: list[str]


def first_lines(file: File, lines: Iterable[Line]) -> list[Line]:
    """Those of `lines` that settle the dialect and the header; fewer if they are very long."""
    head, characters = [], 0
    for line in lines:
        head.append(line)
        characters += len(line[1])
        if len(head) == HEAD_LINES or characters > LONGEST_LINE:
            break
    if not any(text.strip() for _, text in head):
        raise InputError(f"{file.label}: is empty.")
    return head


def find_header(head: Sequence[Line], certain: HeaderTest, likely: HeaderTest | None = None) -> Header | None:
    """For a table of words: the first line that is `certain`, or else a `likely` one below only titles."""
    fallback, filled = None, set()
    for number, text in head:
        for delimiter in DELIMITERS:
            names = Dialect(delimiter).split(text)
            while names and not names[-1]:
                names.pop()
            if certain(names):
                return Header(number, delimiter, names)
            if not fallback and likely and delimiter not in filled and likely(names):
                fallback = Header(number, delimiter, names)
            if len(names) > 1:
                filled.add(delimiter)
    return fallback


def find_number_dialect(file: File, head: Sequence[Line]) -> Dialect:
    """For a table of numbers: the delimiter that yields the most. A comma may be a decimal mark instead."""

    def numbers(delimiter: str | None) -> int:
        marks = Dialect(delimiter), Dialect(delimiter, decimal_comma=delimiter != ",")
        rows = [marks[0].split(line[:1000], 20)[1:20] for _, line in head[-5:]]  # The first may be an id.
        return sum(any(mark.is_number(cell) for mark in marks for cell in row) for row in rows)

    delimiter = max([";", "\t", "|", ",", None], key=numbers)
    if not numbers(delimiter):
        delimiter = ","
    if delimiter == "," and numbers(None) and all(re.search(r"\d,\d+ +-?\d", line) for _, line in head[-5:]):
        delimiter = None
    cells = ((number, cell) for number, line in head for cell in Dialect(delimiter).split(line))
    commas = [(number, cell) for number, cell in cells if _COMMA_NUMBER.fullmatch(cell)]
    if commas and all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
        cause = f"the comma in {commas[0][1]!r} may mark decimals or thousands. Save plain numbers"
        raise file.error(commas[0][0], cause)
    return Dialect(delimiter, decimal_comma=bool(commas))
