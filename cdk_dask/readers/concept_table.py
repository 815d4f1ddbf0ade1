"""The layout of a concept file: comments, a title, a header, columns, list marks."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cdk_dask.errors import InputError
from cdk_dask.matching import Concept
from cdk_dask.matching.concept import LEVELS
from cdk_dask.matching.text import fold
from cdk_dask.readers.concept_codes import coded_concepts
from cdk_dask.readers.concept_lines import as_line, parse_line, split_terms, with_terms
from cdk_dask.readers.dialects import Dialect, Header, find_header
from cdk_dask.readers.sources import File, Line

LARGEST_FILE = 2_000_000  # characters

# Headings, the surest first. Only those that start with "concept" cannot be concepts themselves.
_NAME_HEADINGS = [
    re.compile(rf"({heading})s?")
    for heading in ("concept([ _]?name)?", "((class|label|display)[ _]?)?name", "label|classe?|categor(y|ie)")
] + [re.compile("(keyword|tag|term)s?")]
_SYNONYM_HEADING = re.compile(r".*(synonym|alias|alternat|variant|includ|also|aka).*")
_EXCLUDED_HEADING = re.compile(r".*(exclu|except).*")
_ANY_HEADING = re.compile(
    "|".join(each.pattern for each in (*_NAME_HEADINGS, _SYNONYM_HEADING, _EXCLUDED_HEADING))
    + "|description|id|index|notes?|"
)
_TITLE = re.compile(r".*\b(concepts|concept list|exported|generated (on|by))\b.*|(\S+ ){6}.*")
_LIKE_A_CONCEPT = re.compile(r"[^\W\d]+(:\D+)?")
_COMMENT = re.compile(r"\s#(\s.*)?$")
_LIST_MARK = re.compile(r"(?:[-*•]|(\d+)[.):]?)\s+(?=\S)")
_TITLE_LINES = 5


def concepts_in_file(file: File, numbered: Iterable[Line]) -> Iterator[tuple[str, Concept]]:
    """Each concept in the `numbered` lines of `file`, with its place."""
    lines, header = _lines_and_header(file, numbered)
    kept = [line for line in lines if not _is_comment(line[1])]
    try:
        if coded := coded_concepts(file, kept):
            yield from ((f"{file.label}, line {number}", concept) for number, concept in coded)
            return
        yield from _rows(file, kept, header) if header else _plain_list(file, kept, {n for n, _ in lines})
    except csv.Error as error:
        raise InputError(f"{file.label}: the concept file is not valid CSV ({error}).") from None


def laid_out(file: File, concept: Concept, replacing: int | None = None) -> str:
    """`concept` as a row of the table in `file`, or an item of its list: a further one, or that line's."""
    lines, header = _lines_and_header(file, file.lines())
    old = dict(lines).get(replacing or 0, "")
    if header:
        cells = Dialect(header.delimiter).split(old)
        cells += [""] * (len(header.names) - len(cells))
        return _row(concept, cells, header)
    if coded_concepts(file, [line for line in lines if not _is_comment(line[1])]):
        raise InputError(f"{file.label} lists classes by their codes, so change it yourself.")
    last = next((text for _, text in reversed(lines) if not _is_comment(text)), "")
    mark, comment = _LIST_MARK.match(old.lstrip() or last), _COMMENT.search(old)
    start = re.sub(r"\d+", lambda n: str(int(n[0]) + (not old)), mark[0]) if mark else ""
    return start + as_line(concept, marks=True) + (f" {comment[0]}" if comment else "")


def _row(concept: Concept, cells: list[str], header: Header) -> str:
    """What has no column of its own joins the name."""
    headings = _headings(header.names)
    for at, heading in enumerate(headings):
        if _EXCLUDED_HEADING.fullmatch(heading):
            cells[at], concept = ", ".join(concept.excluded), replace(concept, excluded=())
        elif _SYNONYM_HEADING.fullmatch(heading):
            cells[at], concept = ", ".join(concept.synonyms), replace(concept, synonyms=())
        elif heading == "description":
            cells[at], concept = concept.description, replace(concept, description="")
    cells[_name_columns(headings)[0]] = as_line(concept, marks=True)
    csv.writer(row := io.StringIO(), delimiter=header.delimiter, lineterminator="").writerow(cells)
    return row.getvalue()


def _lines_and_header(file: File, numbered: Iterable[Line]) -> tuple[list[Line], Header | None]:
    lines, characters = [], 0
    for number, text in numbered:
        if (characters := characters + len(text) + 1) > LARGEST_FILE:
            raise InputError(f"{file.label}: a concept file holds at most {LARGEST_FILE:,} characters.")
        if not re.fullmatch(r'[\s,;|"]*|"?sep=."?\s*', text := text.lstrip("\ufeff")):
            lines.append((number, text))
    # ImageCLEF's header is a comment with tabs. No other comment is a header.
    head = [
        (n, re.sub("[,;|]", " ", text) if _is_comment(text) else text)
        for n, text in lines[: _TITLE_LINES + 1]
    ]
    return lines, find_header(
        [line for line in head if ":" not in line[1] and not _is_path(line[1])], _is_header
    )


def _is_path(text: str) -> bool:
    """`Category|Shoes` is a path, but `name|synonyms` is the header of a table."""
    levels = _headings(text.split(LEVELS))
    is_plain = len(levels) > 1 and not re.search("[,;\t]", text)
    return is_plain and sum(bool(_ANY_HEADING.fullmatch(level)) for level in levels) < 2


def _headings(names: Sequence[str]) -> list[str]:
    return [fold(name).lstrip("# ") for name in names]


def _is_comment(text: str) -> bool:
    return text.lstrip(' "').startswith("#")


def _is_header(names: Sequence[str]) -> bool:
    return sum(map(bool, names)) > 1 and bool(_name_columns(_headings(names)))


def _name_columns(headings: list[str]) -> list[int]:
    return [at for name in _NAME_HEADINGS for at, text in enumerate(headings) if name.fullmatch(text)]


def _below(file: File, lines: list[Line], header_line: int, delimiter: str) -> list[Line]:
    """The lines below a header. Those above are a title, unless they look like a list that goes on below."""
    for line in lines:
        text = fold(line[1]).strip(delimiter + " ")
        if line[0] < header_line and _LIKE_A_CONCEPT.fullmatch(text) and not _TITLE.fullmatch(text):
            raise _maybe_a_heading(file, line)
    return [line for line in lines if line[0] > header_line]


def _rows(file: File, lines: list[Line], header: Header) -> Iterator[tuple[str, Concept]]:
    headings = _headings(header.names)
    lines, named = _below(file, lines, header.line, header.delimiter), _name_columns(headings)[0]
    reader = csv.reader((text + "\n" for _, text in lines), delimiter=header.delimiter, skipinitialspace=True)
    for cells in reader:
        place = f"{file.label}, line {lines[reader.line_num - 1][0]}"
        if any(cell.strip() for cell in cells[len(headings) :]):
            raise InputError(f"{place}: more cells than the header has. Put quotes around a list of terms.")
        if any(cell.endswith("\n") for cell in cells):
            raise InputError(f"{place}: a quotation mark above is never closed.")
        if [fold(cell) for cell in cells[: len(headings)]] == headings:
            continue
        concept = parse_line("".join(cells[named : named + 1]), place)
        for heading, cell in zip(headings, cells, strict=False):
            if _EXCLUDED_HEADING.fullmatch(heading):
                concept = with_terms(concept, ("-" + term for term in split_terms(cell, place) if term))
            elif _SYNONYM_HEADING.fullmatch(heading):
                concept = with_terms(concept, split_terms(cell, place))
            elif heading == "description" and cell.strip():
                concept = replace(concept, description=" ".join(cell.split()))
        yield place, concept


def _plain_list(file: File, lines: list[Line], occupied: set[int]) -> Iterator[tuple[str, Concept]]:
    lines = [(number, _content(file, number, text)) for number, text in lines]
    headers = [line for line in lines if _NAME_HEADINGS[0].fullmatch(fold(line[1]).rstrip(":"))]
    if headers and lines.index(headers[0]) <= _TITLE_LINES:
        lines = sorted(set(_below(file, lines, headers[0][0], ",")) - set(headers))
    elif len(lines) > 1 and _may_be_a_title(lines, occupied):
        raise _maybe_a_heading(file, lines[0])
    for number, text in _without_list_marks(lines):
        place = f"{file.label}, line {number}"
        yield place, parse_line(text, place)


def _content(file: File, number: int, line: str) -> str:
    """A line without its comment, and without a spreadsheet's empty cells and quotes."""
    text = _COMMENT.sub("", line).strip().strip(",;\t ")
    if not text.startswith('"'):
        return text
    if text.count('"') % 2:
        raise file.error(number, "the quotation mark is not closed on this line")
    delimiter = re.search(r'"\s*([,;\t])', text)
    return ",".join(filter(None, Dialect(delimiter[1] if delimiter else ",").split(text)))


def _may_be_a_title(lines: list[Line], occupied: set[int]) -> bool:
    """Whether the first line reads like a heading, or is a phrase set apart by an empty line."""
    name, _, terms = fold(lines[0][1]).partition(":")
    if LEVELS in name or "@" in name or any(fold(text).startswith(name + LEVELS) for _, text in lines):
        return False
    gaps = [number + 1 not in occupied for number, _ in lines[:-1]]
    stands_apart = " " in name and gaps[0] and not all(gaps)
    return bool(_TITLE.fullmatch(name) or (not terms and (stands_apart or _name_columns([name]))))


def _maybe_a_heading(file: File, line: Line) -> InputError:
    advice = (
        "Start a heading with '#'. If it is a concept, make the first line of the file the header 'concept'"
    )
    return file.error(line[0], f"{line[1][:60]!r} could be a heading or a concept. {advice}")


def _without_list_marks(lines: list[Line]) -> list[Line]:
    """Drops bullets or consecutive numbers, if every line has one."""
    marks = [mark for _, text in lines if (mark := _LIST_MARK.match(text))]
    numbers = [mark[1] for mark in marks if mark[1]]
    counted = [list(map(str, range(first, first + len(lines)))) for first in (0, 1)]
    if len(lines) < 2 or len(marks) < len(lines) or (numbers and numbers not in counted):
        return lines
    return [(number, text[mark.end() :]) for (number, text), mark in zip(lines, marks, strict=True)]
