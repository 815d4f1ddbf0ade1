"""Each row's tags, whatever the table's shape: a row an image, a row a tag, or a column a concept."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal
from urllib.parse import unquote_plus

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdk_dask.errors import InputError
from cdk_dask.matching.vocabulary import rewrite
from cdk_dask.readers import catalogues, columns, tag_cells
from cdk_dask.readers.sheets import Sheet
from cdk_dask.tags import TagLists

Wanted = Literal["tags", "truth", "captions"]

_YES, _NO = r"1|1\.0|true|yes|x", r"0|0[.,]0+|-1|false|no"
_VERDICTS = re.compile(r"(is)?(present|relevant|correct|positive|true|truth|label|value|keep)")
_CONFIDENCES = re.compile(r"conf(idence)?(score)?|prob(ability)?")
_NUMBERS = re.compile(r"(tensor|array)?[-+\d\s.,()\[\]]*|true|false", re.IGNORECASE)
_YEAR = re.compile(r"(18|19|20)\d\d")
_ROWS_PER_PIECE = 2**16


def tags_by_row(sheet: Sheet, keys: Sequence[int], wanted: Wanted) -> tuple[TagLists, list[str]]:
    """The tags and captions of each row, and the columns that gave them. The columns `keys` hold ids."""
    names, rows = sheet.names, sheet.table.num_rows
    others = [column for column, name in enumerate(names) if column not in keys and name]
    texts = [column for column in others if columns.holds_captions(names[column])]
    chosen = [c for c in columns.tag_columns(names, wanted == "truth") if c not in keys and c not in texts]
    if wanted == "captions":
        chosen, texts = [], texts or others[:2]
        if not texts or not (len(others) == 1 or columns.holds_captions(names[texts[0]])):
            raise sheet.lacks("a column named 'caption'")
    elif not chosen and len(others) > 1 and all(holds_ticks(sheet, column) for column in others):
        # Beside other ticks, `text` or `sign` is a concept, not a column of captions.
        ticked = ((np.flatnonzero(_matches(sheet, column, _YES)), names[column]) for column in others)
        pieces = ((found, pa.repeat(pa.scalar([name]), len(found))) for found, name in ticked if len(found))
        return tag_cells.collect(pieces, rows), [names[column] for column in others]
    elif not (chosen or texts):
        if len(others) != 1 or len(keys) > 1 or holds_ticks(sheet, others[0]):
            raise sheet.lacks(
                "a column named 'tags', 'concepts' or 'caption'", "If that is data, add a header."
            )
        chosen = others
    if not keys and len(others) > len(chosen + texts):
        advice = "To match its rows to the images by order, pass the column of tags alone."
        raise sheet.lacks("a column named 'id'", advice)
    if wanted == "truth":  # It must name a concept exactly, so a caption is at best a name.
        chosen, texts = chosen or texts, []
    tags = _tags(sheet, chosen, others, wanted) if chosen else TagLists.empty(rows)
    tags = replace(tags, captions=tag_cells.captions(sheet, texts))
    return tags, [names[column] for column in chosen + texts]


def _tags(sheet: Sheet, chosen: list[int], others: list[int], wanted: Wanted) -> TagLists:
    if set(chosen) & set(keywords := catalogues.keyword_columns(sheet.names)):
        return catalogues.keywords_by_row(sheet, sorted({*chosen, *keywords}))
    name = sheet.names[chosen[0]]
    _refuse_denials(sheet, [column for column in others if column not in chosen], name)
    tags = tag_cells.collect(_pieces(sheet, chosen), sheet.table.num_rows)
    if wanted == "tags":  # In truth, a concept's name may be a number.
        _refuse_codes(sheet, tags, name)
    catalogues.refuse_our_keywords(tags, sheet.label)
    if tag_cells.are_percent_encoded(tags.vocabulary):
        sheet.notes.add("with its tags percent-encoded")
        return rewrite(tags, lambda tag: list(filter(None, [unquote_plus(tag).strip()])))
    return tags


def holds_ticks(sheet: Sheet, column: int) -> bool:
    return sheet.is_plain(column) and bool(_matches(sheet, column, f"{_YES}|{_NO}|").all())


def _matches(sheet: Sheet, column: int, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(sheet.text(column), f"^({pattern})$", ignore_case=True))


def _pieces(sheet: Sheet, chosen: list[int]) -> Iterator[tuple[np.ndarray, pa.Array]]:
    for column in chosen:
        lists = tag_cells.tag_lists(sheet, column)
        classes = class_names(sheet.table.schema, sheet.names[column])
        for start in range(0, len(lists), _ROWS_PER_PIECE):
            piece = lists.slice(start, _ROWS_PER_PIECE).combine_chunks()
            if classes:
                named = [[classes.get(code, code) for code in row or ()] for row in piece.to_pylist()]
                piece = pa.array(named, piece.type)
            yield np.arange(start, start + len(piece)), piece


def class_names(schema: pa.Schema, column: str) -> dict[str, str]:
    """The names that Hugging Face keeps for a ClassLabel `column`, by number. -1 means no label."""
    try:
        about = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]
        about = about[0] if isinstance(about, list) else about.get("feature", about)  # a list of labels
        return {"-1": ""} | {str(number): str(name) for number, name in enumerate(about["names"])}
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        return {}


def _refuse_codes(sheet: Sheet, tags: TagLists, name: str) -> None:
    """Class numbers and rows of 0 and 1 name no concept. Years may be a person's own tags."""
    words = tags.vocabulary
    if (
        words
        and len(tags) > 1
        and all(map(_NUMBERS.fullmatch, words))
        and not all(map(_YEAR.fullmatch, words))
    ):
        raise InputError(
            f"{sheet.label}: the column {name!r} holds only numbers or flags, such as {words[0][:40]!r}, "
            "which look like codes. Put the names in their place, or give each concept a column of 0 and 1."
        )


def _refuse_denials(sheet: Sheet, others: list[int], tags_name: str) -> None:
    """In `id, concept, present`, a row may say that the image does not show the concept."""
    for column in others:
        name = columns.plain(sheet.names[column])
        if columns.plain(tags_name) == f"{name}name":  # `label` only numbers the classes of `label_name`
            continue
        is_graded = _CONFIDENCES.fullmatch(name) or (name == "score" and columns.holds_one_tag(tags_name))
        judges = (
            sheet.is_plain(column) if is_graded else _VERDICTS.fullmatch(name) and holds_ticks(sheet, column)
        )
        if judges and (denied := _matches(sheet, column, _NO)).any():
            raise InputError(
                f"{sheet.place(int(denied.argmax()))}: the column {sheet.names[column]!r} seems to "
                "deny this row's tag. Keep only the rows that are true, or remove that column."
            )
