"""The layout of a concept file: comments, a title, a header, columns, list marks."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from cdk_dask.errors import InputError
from cdk_dask.matching import Concept
from cdk_dask.matching.text import fold
from cdk_dask.readers.concept_lines import parse_line, split_terms, with_terms

# Headings, the surest first. Only those that start with "concept" cannot be concepts themselves.
_NAME_HEADINGS = [
    re.compile(rf"({heading})s?")
    for heading in ("concept([ _]?name)?", "((class|label|display)[ _]?)?name", "label|classe?|categor(y|ie)")
] + [re.compile("(keyword|tag|term)s?")]
_SYNONYM_HEADING = re.compile(r".*(synonym|alias|alternat|variant|includ|also|aka).*")
_EXCLUDED_HEADING = re.compile(r".*(exclu|except).*")
_TITLE = re.compile(r".*\b(concepts|concept list|exported|generated (on|by))\b.*|(\S+ ){6}.*")
_LIKE_A_CONCEPT = re.compile(r"[^\W\d]+(:\D+)?")
_NEWLINE = re.compile(r"\r\n?|\n")
_COMMENT = re.compile(r"\s#(\s.*)?$")
_LIST_MARK = re.compile(r"(?:[-*•]|(\d+)[.):]?)\s+(?=\S)")
_TITLE_LINES = 5


class _Line(NamedTuple):
    number: int
    text: str

    @property
    def is_comment(self) -> bool:
        return self.text.lstrip(' "').startswith("#")


def concepts_in_text(text: str, origin: str) -> Iterator[tuple[str, Concept]]:
    """Each concept with its place in the file."""
    numbered = (_Line(number, line.lstrip("\ufeff")) for number, line in enumerate(_NEWLINE.split(text), 1))
    lines = [line for line in numbered if not re.fullmatch(r'[\s,;|"]*|"?sep=."?\s*', line.text)]
    try:
        rows = _table(lines, origin)
        yield from _plain_list(lines, origin) if rows is None else rows
    except csv.Error as error:
        raise InputError(f"{origin}: the concept file is not valid CSV ({error}).") from None


def _table(lines: list[_Line], origin: str) -> list[tuple[str, Concept]] | None:
    """The rows below a header of several columns, if there is one. ImageCLEF's header starts with '#'."""
    for at, line in enumerate(lines[: _TITLE_LINES + 1]):
        for delimiter in "\t" if line.is_comment else "\t,;|":
            headings = [fold(cell).lstrip("# ") for cell in _cells(line.text, delimiter)]
            name_column = _name_column(headings)
            if name_column is not None and sum(map(bool, headings)) > 1 and ":" not in line.text:
                _refuse_rows_above(lines[:at], delimiter, origin)
                return list(_rows(lines[at + 1 :], delimiter, headings, name_column, origin))
    return None


def _name_column(headings: list[str]) -> int | None:
    matches = (at for name in _NAME_HEADINGS for at, text in enumerate(headings) if name.fullmatch(text))
    return next(matches, None)


def _refuse_rows_above(lines: list[_Line], delimiter: str, origin: str) -> None:
    """Rows above a header are a title, unless they look like a list that goes on below it."""
    for line in lines:
        text = fold(line.text).strip(delimiter + " ")
        if not line.is_comment and _LIKE_A_CONCEPT.fullmatch(text) and not _TITLE.fullmatch(text):
            raise _maybe_a_heading(line, origin)


def _rows(
    lines: list[_Line], delimiter: str, headings: list[str], name_column: int, origin: str
) -> Iterator[tuple[str, Concept]]:
    lines = [line for line in lines if not line.is_comment]
    reader = csv.reader((line.text + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        place = f"{origin}, line {lines[reader.line_num - 1].number}"
        if any(cell.strip() for cell in cells[len(headings) :]):
            raise InputError(f"{place}: more cells than the header has. Put quotes around a list of terms.")
        if any(cell.count("\n") and cell.endswith("\n") for cell in cells):
            raise InputError(f"{place}: a quotation mark above is never closed.")
        if [fold(cell) for cell in cells] == headings:
            continue
        concept = parse_line("".join(cells[name_column : name_column + 1]), place)
        for heading, cell in zip(headings, cells, strict=False):
            if _EXCLUDED_HEADING.fullmatch(heading):
                concept = with_terms(concept, ("-" + term for term in split_terms(cell, place) if term))
            elif _SYNONYM_HEADING.fullmatch(heading):
                concept = with_terms(concept, split_terms(cell, place))
        yield place, concept


def _plain_list(lines: list[_Line], origin: str) -> Iterator[tuple[str, Concept]]:
    occupied = {line.number for line in lines}
    lines = [_Line(line.number, _content(line, origin)) for line in lines if not line.is_comment]
    headers = [line for line in lines if _NAME_HEADINGS[0].fullmatch(fold(line.text).rstrip(":"))]
    if headers and (at := lines.index(headers[0])) <= _TITLE_LINES:
        _refuse_rows_above(lines[:at], ",", origin)
        lines = [line for line in lines[at:] if line not in headers]
    elif len(lines) > 1 and _may_be_a_title(lines, occupied):
        raise _maybe_a_heading(lines[0], origin)
    for line in _without_list_marks(lines):
        place = f"{origin}, line {line.number}"
        yield place, parse_line(line.text, place)


def _content(line: _Line, origin: str) -> str:
    """A line without its comment, and without a spreadsheet's empty cells and quotes."""
    text = _COMMENT.sub("", line.text).strip().strip(",;\t ")
    if not text.startswith('"'):
        return text
    if text.count('"') % 2:
        raise InputError(f"{origin}, line {line.number}: the quotation mark is not closed on this line.")
    delimiter = re.search(r'"\s*([,;\t])', text)
    return ",".join(filter(None, _cells(text, delimiter[1] if delimiter else ",")))


def _may_be_a_title(lines: list[_Line], occupied: set[int]) -> bool:
    """Whether the first line reads like a heading, or is a phrase set apart by an empty line."""
    name, _, terms = fold(lines[0].text).partition(":")
    gaps = [line.number + 1 not in occupied for line in lines[:-1]]
    stands_apart = " " in name and gaps[0] and not all(gaps)
    return bool(_TITLE.fullmatch(name)) or (not terms and (stands_apart or _name_column([name]) is not None))


def _maybe_a_heading(line: _Line, origin: str) -> InputError:
    return InputError(
        f"{origin}, line {line.number}: {line.text[:60]!r} could be a heading or a concept. Start a heading "
        "with '#'. If it is a concept, make the first line of the file the header 'concept'."
    )


def _without_list_marks(lines: list[_Line]) -> list[_Line]:
    """Drops bullets or consecutive numbers, if every line has one."""
    marks = [mark for line in lines if (mark := _LIST_MARK.match(line.text))]
    numbers = [mark[1] for mark in marks if mark[1]]
    counted = [list(map(str, range(first, first + len(lines)))) for first in (0, 1)]
    if len(lines) < 2 or len(marks) < len(lines) or (numbers and numbers not in counted):
        return lines
    return [_Line(line.number, line.text[mark.end() :]) for line, mark in zip(lines, marks, strict=True)]


def _cells(text: str, delimiter: str) -> list[str]:
    return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
