"""The syntax of one concept: `Level|Level|name @mark: synonym, synonym, -excluded :: description`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches

from cdk_dask.errors import InputError
from cdk_dask.matching import Concept
from cdk_dask.matching.concept import LEVELS

SYNTAX = "Write one concept a line, as 'name' or 'name: synonym, synonym, -excluded'."

_DASHES = "-‐‑–—−"  # word processors replace the hyphen
_COLON = re.compile("[:：]")
_SEPARATOR = re.compile("[,;\t\n|，；、]")
_STRAY_EXCLUSION = re.compile(rf"\s[{_DASHES}]")
_QUOTED = re.compile(r"""^["“'‘](.*)["”'’]$""")
ONE_OF, WRITE, NO_WRITE = _MARKS = "@one-of", "@write", "@no-write"
_MARK = re.compile(rf"(?:^|\s+)(@(?:(?i:one of|no write)\b|[\w{_DASHES.replace('-', '')}-]+))")


def parse_line(line: str, place: str) -> Concept:
    """As the line alone has it: with its own marks, and named by its last level."""
    line, marks = _without_marks(line, place)
    line, _, description = line.partition("::")
    path, *rest = _COLON.split(line, maxsplit=1)
    levels = tuple(map(_unquote, _unquote(path).split(LEVELS)))
    for name in levels:
        if _SEPARATOR.search(name) or _STRAY_EXCLUSION.search(name):
            raise InputError(f"{place}: {name[:60]!r} could be one concept or several terms. {SYNTAX}")
        if name.startswith(tuple(_DASHES)):
            raise InputError(f"{place}: {name[:60]!r} starts with a dash, as only exclusions do. {SYNTAX}")
    concept = _marked(levels, marks, place)
    return with_terms(replace(concept, description=_unquote(description)), split_terms("".join(rest), place))


def parse_name(text: str, place: str) -> Concept:
    """A path and its marks, in which no other punctuation has a meaning."""
    text, marks = _without_marks(text, place)
    return _marked(tuple(level.strip() for level in text.split(LEVELS)), marks, place)


def as_line(concept: Concept, marks: bool = False) -> str:
    """With `marks`, it is the line that `parse_line` made this `concept` from."""
    own = [ONE_OF] * bool(concept.one_of) + [WRITE if concept.write else NO_WRITE] * (
        concept.write is not None
    )
    head = " ".join([LEVELS.join(concept.levels), *own * marks]).strip()
    terms = ", ".join([*concept.synonyms, *(f"-{term}" for term in concept.excluded)])
    return head + (terms and f": {terms}") + (concept.description and f" :: {concept.description}")


def as_lines(concepts: Sequence[Concept]) -> list[str]:
    """A whole file, with the headings and marks, that reads back as these `concepts`."""
    lines: dict[str, None] = {}
    for concept in concepts:
        lines |= {f"{LEVELS.join(concept.levels[:end])} {ONE_OF}".strip(): None for end in concept.one_of}
        lines[as_line(replace(concept, one_of=()), marks=True)] = None
    return list(lines)


def _without_marks(line: str, place: str) -> tuple[str, set[str]]:
    """A mark may stand after any part. Any other word with an @ is text, unless it is a mark misspelt."""
    marks, spellings = set(), {mark.replace("-", ""): mark for mark in _MARKS}

    def taken(found: re.Match[str]) -> str:
        spelling = re.sub(r"[^@a-z]", "", found[1].lower())
        if spelling in spellings:
            marks.add(spellings[spelling])
            return ""
        if near := get_close_matches(spelling, spellings, 1, 0.75):
            raise InputError(f"{place}: {found[1][:30]!r} is no mark. Did you mean {spellings[near[0]]}?")
        return found[0]

    return (_MARK.sub(taken, line) if "@" in line else line), marks


def _marked(levels: tuple[str, ...], marks: set[str], place: str) -> Concept:
    if {WRITE, NO_WRITE} <= marks:
        raise InputError(f"{place}: it has both {WRITE} and {NO_WRITE}.")
    if levels[1:] and not all(levels):
        raise InputError(f"{place}: the path {LEVELS.join(levels)[:60]!r} has an empty level.")
    write = WRITE in marks if marks - {ONE_OF} else None
    one_of = (len(levels) if levels[0] else 0,) * (ONE_OF in marks)
    return Concept(levels[-1], path=levels if levels[1:] else (), write=write, one_of=one_of)


def split_terms(text: str, place: str) -> list[str]:
    terms = [_unquote(term) for term in _SEPARATOR.split(_unbracket(text.strip()))]
    for term in terms:
        if _COLON.search(term) or _STRAY_EXCLUSION.search(term):
            raise InputError(f"{place}: {term[:60]!r} seems to lack a comma or a line break. {SYNTAX}")
    return terms


def with_terms(concept: Concept, terms: Iterable[str]) -> Concept:
    """The concept with more synonyms; a term that starts with a dash is an exclusion."""
    synonyms, excluded = list(concept.synonyms), list(concept.excluded)
    for term in filter(None, terms):
        if term[0] in _DASHES:
            excluded.append(_unquote(term.lstrip(_DASHES)))
        else:
            synonyms.append(term)
    return replace(concept, synonyms=tuple(synonyms), excluded=tuple(excluded))


def _unquote(text: str) -> str:
    """Also drops the apostrophe with which a spreadsheet guards a leading dash."""
    return re.sub(r"^'(?=-)", "", _QUOTED.sub(r"\1", text.strip())).strip()


def _unbracket(text: str) -> str:
    return text[1:-1] if text.startswith("[") and text.endswith("]") else text
