"""The syntax of one concept: `name: synonym, synonym, -excluded :: description`."""

import re
from collections.abc import Iterable
from dataclasses import replace

from cdk_dask.errors import InputError
from cdk_dask.matching import Concept

SYNTAX = "Write one concept a line, as 'name' or 'name: synonym, synonym, -excluded'."

_DASHES = "-‐‑–—−"  # word processors replace the hyphen
_COLON = re.compile("[:：]")
_SEPARATOR = re.compile("[,;\t\n|，；、]")
_STRAY_EXCLUSION = re.compile(rf"\s[{_DASHES}]")
_QUOTED = re.compile(r"""^["“'‘](.*)["”'’]$""")


def parse_line(line: str, place: str) -> Concept:
    line, _, description = line.partition("::")
    name, *rest = _COLON.split(line, maxsplit=1)
    name = _unquote(name)
    if _SEPARATOR.search(name) or _STRAY_EXCLUSION.search(name):
        raise InputError(f"{place}: {name[:60]!r} could be one concept or several terms. {SYNTAX}")
    if name.startswith(tuple(_DASHES)):
        raise InputError(f"{place}: {name[:60]!r} starts with a dash, as only exclusions do. {SYNTAX}")
    return with_terms(Concept(name, description=_unquote(description)), split_terms("".join(rest), place))


def as_line(concept: Concept) -> str:
    terms = ", ".join([*concept.synonyms, *(f"-{term}" for term in concept.excluded)])
    return concept.name + (terms and f": {terms}") + (concept.description and f" :: {concept.description}")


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
