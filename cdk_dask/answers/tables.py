"""Reviewed tables: for some images and concepts, whether the concept is really there."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

from cdk_dask.answers.answers import Answer
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import is_path, label_of
from cdk_dask.readers.tables import read_rows

ANSWER = "present"  # the heading of the column to fill in
LIST, QUESTION = "list", "question"  # the heading and the word by which `review` marks a question of ours
_WORDS: dict[str, bool | None] = {"withdrawn": None}
_WORDS |= dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)


def read_corrections(given: Any, ids: Iterable[str], concepts: Sequence[str]) -> list[Answer]:
    """The answered rows of one table, or of a list of tables, in order."""
    tables = [] if given is None else given if isinstance(given, list | tuple) else [given]
    known = {image for image in ids if image.startswith("'")} if tables else ()  # see `_answered`
    return [row for table in tables for row in _answered(table, known, concepts)]


def _answered(table: Any, ids: Container[str], concepts: Container[str]) -> Iterator[Answer]:
    label = label_of(table) if is_path(table) else "the corrections"
    said: dict[tuple[str, str], bool | None] = {}
    rows = read_rows(table, ["id", "concept", ANSWER], optional=[LIST])
    for line, image, concept, text, kind in rows.itertuples():
        word, place = text.strip().lower().removesuffix(".0"), f"{label}, row {line}"
        if not word:
            continue
        if word not in _WORDS:
            raise InputError(f"{place}: {ANSWER!r} must be yes, no, withdrawn or empty, not {text!r}")
        if not (image and concept):
            raise InputError(f"{place}: an answer needs an id and a concept")
        # `review` puts an apostrophe before what a spreadsheet would take for a number or a date.
        image = image if image in ids else image.removeprefix("'")
        concept = concept if concept in concepts else concept.removeprefix("'")
        if said.setdefault((image, concept), _WORDS[word]) != _WORDS[word]:
            raise InputError(f"{place}: an earlier row says the opposite of {image!r} and {concept!r}")
        yield Answer(image, 0, concept, _WORDS[word], asked=kind.lower() == QUESTION)
