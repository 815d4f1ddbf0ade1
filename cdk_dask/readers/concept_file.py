"""Read a concept list: one concept a line, as `concept_lines` has it, and a tree if it has paths."""

from __future__ import annotations

import codecs
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from cdk_dask.errors import InputError
from cdk_dask.matching import Concept
from cdk_dask.matching.concept import LEVELS
from cdk_dask.matching.forms import alternatives
from cdk_dask.matching.text import fold
from cdk_dask.readers.concept_lines import ONE_OF, SYNTAX, parse_line, parse_name, split_terms, with_terms
from cdk_dask.readers.concept_table import concepts_in_file, laid_out
from cdk_dask.readers.sources import File, PathLike, is_path

ConceptSource = PathLike | Iterable[str | Concept] | Mapping[str, Iterable[str] | str | None]
_Key = tuple[str, ...]  # the levels of a path, folded

LONGEST_TERM = 200
MOST_LEVELS = 32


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
    concepts = resolved(placed)
    if not concepts:
        raise InputError(f"{origin}: no concept is listed. {SYNTAX}")
    return concepts


def edit_concept(path: PathLike, name: str | None, concept: Concept | None) -> bytes:
    """The bytes of the concept file at `path`, with `concept` in place of the one called `name`.

    With no `name` it is added, and with no `concept` that one is removed, and becomes a heading if it has
    children. A branch moves with its head. Comments, the layout and all other lines stay.
    """
    file, what = File.at(path), repr(concept.name if concept else name)
    if file.compression or file.name.lower().endswith(".xlsx"):
        raise InputError(f"{file.label} is not plain text, so change {what} in it yourself.")
    with file.open() as stream:
        content = stream.read()
    ending = b"\r\n" if b"\r\n" in content else b"\n"
    mark = codecs.BOM_UTF8 * content.startswith(codecs.BOM_UTF8)
    placed, lines = list(concepts_in_file(file, file.lines())), content[len(mark) :].splitlines(keepends=True)
    old = next((each for each in resolved(placed) if each.name == name), None)
    if name is not None and old is None:
        raise InputError(f"{file.label} has no concept {name!r}.")
    if concept and concept.path and concept.name not in (concept.word, LEVELS.join(concept.path)):
        concept = replace(concept, path=(*concept.path[:-1], concept.name))
    wanted = [(place, _edited(line, old, concept) if old else line) for place, line in placed]
    for (place, before), (_, after) in zip(placed, wanted, strict=True):
        if after != before:
            number = int(place.rpartition(" ")[2])
            lines[number - 1] = laid_out(file, after, number).encode() + ending if after else b""
    if concept and not old:
        wanted.append((f"{file.label}, line {len(lines) + 1}", added := _at(concept, concept.levels, ())))
        lines += [ending * (not content.endswith((b"\n", b"\r"))), laid_out(file, added).encode(), ending]
    expected, content = resolved((place, line) for place, line in wanted if line), b"".join(lines)
    if not expected:
        raise InputError(f"{file.label} would have no concept left.")
    with suppress(InputError):
        if (
            resolved(concepts_in_file(file, enumerate(map(bytes.decode, content.splitlines()), 1)))
            == expected
        ):
            return mark + content
    raise InputError(f"{file.label} cannot hold {what} so. Leave out its punctuation, or edit the file.")


def _edited(line: Concept, old: Concept, new: Concept | None) -> Concept | None:
    """What becomes of one `line` of the file."""
    depth, is_group = len(old.levels), bool(line.one_of)
    if _key(line.levels[:depth]) != _key(old.levels):
        return line
    if len(line.levels) > depth or _is_heading(line):
        levels = (*new.levels, *line.levels[depth:]) if new else line.levels
        return _at(line, levels, (len(levels),) * is_group)
    if new is None:
        return _at(Concept("", write=line.write), line.levels, line.one_of) if is_group else None
    write = line.write if new.write == old.write else new.write
    return _at(replace(new, write=write), new.levels, (len(new.levels),) * is_group)


def _at(concept: Concept, levels: tuple[str, ...], one_of: tuple[int, ...]) -> Concept:
    return replace(concept, name=levels[-1], path=levels if levels[1:] else (), one_of=one_of)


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
        concept = replace(parse_name(_text(name, place), place), description=description.strip())
        yield place, with_terms(concept, terms)


def _text(value: object, place: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{place}: expected text, found {value!r}.")
    return str(value)


def resolved(placed: Iterable[tuple[str, Concept]]) -> list[Concept]:
    """The concepts without the headings, each with the marks above it and a name of its own."""
    concepts, places = [], dict[_Key, str]()
    groups, writes = dict[_Key, str](), dict[_Key, bool]()
    for place, concept in placed:
        key = _key(concept.levels if concept.name else ())
        groups |= {key[:end]: place for end in concept.one_of}
        if concept.write is not None:
            writes[key] = concept.write
        if _is_heading(concept):
            continue
        _check_terms(concept, place)
        if key in places:
            first = places[key].rpartition(", ")[2]
            raise InputError(f"{place}: the concept {concept.name!r} is already listed, at {first}.")
        places[key] = place
        concepts.append(concept)
    parents, uses = {key[:end] for key in places for end in range(len(key))}, Counter(k[-1] for k in places)
    if empty := [place for key, place in groups.items() if key not in parents]:
        raise InputError(f"{empty[0]}: no concept lies under this {ONE_OF}. Write each as 'heading|concept'.")
    return [
        replace(
            concept,
            name=LEVELS.join(concept.levels) if uses[key[-1]] > 1 else concept.name,
            write=next((writes[key[:end]] for end in range(len(key), -1, -1) if key[:end] in writes), None),
            one_of=tuple(end for end in range(len(key)) if key[:end] in groups),
        )
        for concept, key in zip(concepts, places, strict=True)
    ]


def _key(levels: tuple[str, ...]) -> _Key:
    return tuple(map(fold, levels))


def _is_heading(line: Concept) -> bool:
    """A line that says @one-of is a concept only if it has words for it."""
    is_group = (len(line.levels) if line.name else 0) in line.one_of
    return is_group and not (line.synonyms or line.excluded or line.description)


def _check_terms(concept: Concept, place: str) -> None:
    if not concept.name:
        raise InputError(f"{place}: the concept has no name.")
    if len(concept.levels) > MOST_LEVELS or max(map(len, concept.levels[:-1]), default=0) > LONGEST_TERM:
        raise InputError(f"{place}: a path has at most {MOST_LEVELS} levels of {LONGEST_TERM} characters.")
    if isinstance(concept.synonyms, str) or isinstance(concept.excluded, str):
        raise InputError(f"{place}: synonyms and exclusions are tuples of terms, not one string.")
    wanted = (concept.word, *concept.synonyms)
    for term in (*wanted, *concept.excluded):
        if len(term) > LONGEST_TERM:
            raise InputError(f"{place}: {term[:30]!r}... is longer than {LONGEST_TERM} characters.")
        if not alternatives(term):
            raise InputError(f"{place}: {term!r} holds no word that a tag could match.")
    for term in concept.excluded:
        if fold(term) in map(fold, wanted):
            raise InputError(f"{place}: {term!r} both names the concept and is excluded from it.")
