"""Read a concept list: one concept a line, optionally `name: synonym, synonym, -excluded :: description`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from cdk_dask.errors import InputError
from cdk_dask.matching import Concept
from cdk_dask.matching.forms import alternatives
from cdk_dask.matching.text import fold
from cdk_dask.readers.concept_lines import SYNTAX, parse_line, split_terms, with_terms
from cdk_dask.readers.concept_table import concepts_in_file, next_line
from cdk_dask.readers.sources import File, PathLike, is_path

ConceptSource = PathLike | Iterable[str | Concept] | Mapping[str, Iterable[str] | str | None]

LONGEST_TERM = 200


def read_concepts(source: ConceptSource) -> list[Concept]:
    """The concepts, in order, of a file or URL, of lines or Concepts, or of a mapping to synonyms.

    >>> read_concepts(["cat: kitten, -tiger"]) == read_concepts({"cat": ["kitten", "-tiger"]})
    True
    """
    if is_path(source):
        file = File.at(source)
        origin, placed = file.label, concepts_in_file(file, file.lines())
    elif hasattr(source, "columns"):  # iterating over a DataFrame would give its headings
        raise InputError("concepts: pass the table's column of concepts, not the whole table.")
    else:
        origin = "concepts"
        placed = _concepts_in_mapping(source) if isinstance(source, Mapping) else _concepts_in_items(source)
    concepts = _checked(placed)
    if not concepts:
        raise InputError(f"{origin}: no concept is listed. {SYNTAX}")
    return concepts


def text_with(path: PathLike, concept: Concept) -> bytes:
    """The bytes of the concept file at `path`, with `concept` added at its end in the file's own layout."""
    file = File.at(path)
    if file.compression or file.name.lower().endswith(".xlsx"):
        raise InputError(f"{file.label} is not plain text, so add {concept.name!r} to it yourself.")
    before = read_concepts(path)
    with file.open() as stream:
        content = stream.read()
    ending = b"\r\n" if b"\r\n" in content else b"\n"
    content += (
        (b"" if content.endswith((b"\n", b"\r")) else ending) + next_line(file, concept).encode() + ending
    )
    lines = enumerate((line.decode() for line in content.splitlines()), 1)
    if _checked(concepts_in_file(file, lines)) != [*before, concept]:
        raise InputError(
            f"{file.label} cannot hold {concept.name!r} as it is written. Leave out its punctuation."
        )
    return content


def _concepts_in_items(items: Iterable[str | Concept]) -> Iterator[tuple[str, Concept]]:
    for number, item in enumerate(items, 1):
        place = f"concepts, item {number}"
        if isinstance(item, Concept):
            yield place, item
        elif (line := _text(item, place).strip()) and not line.startswith("#"):
            yield place, parse_line(line, place)


def _concepts_in_mapping(mapping: Mapping[str, Iterable[str] | str | None]) -> Iterator[tuple[str, Concept]]:
    for name, given in mapping.items():
        place = f"concepts, key {name!r}"
        terms, description = [], ""
        if isinstance(given, Iterable) and not isinstance(given, str):
            terms = [_text(term, place).strip() for term in given]
        elif given is not None:
            listed, _, description = _text(given, place).partition("::")
            terms = split_terms(listed, place)
        yield place, with_terms(Concept(_text(name, place).strip(), description=description.strip()), terms)


def _text(value: object, place: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{place}: expected text, found {value!r}.")
    return str(value)


def _checked(placed: Iterable[tuple[str, Concept]]) -> list[Concept]:
    concepts, places = [], dict[str, str]()
    for place, concept in placed:
        _check_terms(concept, place)
        name = fold(concept.name)
        if name in places:
            first = places[name].rpartition(", ")[2]
            raise InputError(f"{place}: the concept {concept.name!r} is already listed, at {first}.")
        places[name] = place
        concepts.append(concept)
    return concepts


def _check_terms(concept: Concept, place: str) -> None:
    if not concept.name:
        raise InputError(f"{place}: the concept has no name.")
    if isinstance(concept.synonyms, str) or isinstance(concept.excluded, str):
        raise InputError(f"{place}: synonyms and exclusions are tuples of terms, not one string.")
    wanted = (concept.name, *concept.synonyms)
    for term in (*wanted, *concept.excluded):
        if len(term) > LONGEST_TERM:
            raise InputError(f"{place}: {term[:30]!r}... is longer than {LONGEST_TERM} characters.")
        if not alternatives(term):
            raise InputError(f"{place}: {term!r} holds no word that a tag could match.")
    for term in concept.excluded:
        if fold(term) in map(fold, wanted):
            raise InputError(f"{place}: {term!r} both names the concept and is excluded from it.")
