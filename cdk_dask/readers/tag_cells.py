"""From cells that hold tags to one sparse matrix, without a Python object for each tag."""

import ast
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from urllib.parse import unquote_plus

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from cdk_dask.readers import columns
from cdk_dask.readers.sheets import Sheet
from cdk_dask.tags import TagLists

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# What pandas and JSON leave in a CSV cell that held a list.
_PRINTED_LIST = rf"^[\[({{]\s*(?:(?:{_QUOTED})[,\s]*)*[\])}}]$"
_ENCODED = re.compile(r"(?:[!-$&-~\n]|%[0-9A-Fa-f]{2})*")


def captions(sheet: Sheet, texts: Sequence[int]) -> list[str] | None:
    """Each row's distinct captions in the columns `texts`, a line each; None if there are none at all."""
    texts = [column for column in texts if not re.search("struct|binary", str(sheet.table[column].type))]
    cells = zip(*(tag_lists(sheet, column, whole=True).to_pylist() for column in texts), strict=True)
    lines = ((" ".join(text.split()) for cell in row for text in cell or () if text) for row in cells)
    found = ["\n".join(dict.fromkeys(filter(None, row))) for row in lines]
    if are_percent_encoded(found):
        sheet.notes.add("with its captions percent-encoded")
        found = list(map(unquote_plus, found))
    return found if any(found) else None


def are_percent_encoded(texts: Sequence[str]) -> bool:
    """As in YFCC100M: some text has an escape such as %C3%A9, and none has what would have needed one."""
    escaped = [text for text in texts if "%" in text]
    return (
        bool(escaped)
        and all(map(_ENCODED.fullmatch, texts))
        and "\ufffd" not in unquote_plus(" ".join(escaped))
    )


def tag_lists(sheet: Sheet, column: int, whole: bool = False) -> pa.ChunkedArray:
    """A column as a list of tags for each row. With `whole`, only a printed list is split."""
    values, name = sheet.table.column(column), sheet.names[column]
    if hasattr(values.type, "value_field"):
        try:
            return values.cast(pa.list_(pa.string()))
        except pa.ArrowException:
            raise sheet.not_text(column) from None
    chunks = [_split(cells, name, whole) for cells in sheet.text(column).chunks]
    return pa.chunked_array(chunks, pa.list_(pa.string()))


def collect(pieces: Iterable[tuple[np.ndarray, pa.Array]], images: int | None = None) -> TagLists:
    """Each piece gives some rows' image numbers and their lists. An image may have several rows."""
    owners, tags = [np.empty(0, np.int32)], [pa.array([], pa.string()).dictionary_encode()]
    seen = 0
    for numbers, lists in pieces:
        flat = pc.utf8_trim_whitespace(lists.flatten()).fill_null("")
        filled = pc.not_equal(flat, "")
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        owners.append(np.repeat(numbers.astype(np.int32), lengths)[filled.to_numpy(zero_copy_only=False)])
        tags.append(flat.filter(filled).dictionary_encode())
        seen += len(lists)
    coded = pa.chunked_array(tags).unify_dictionaries().combine_chunks()
    places = np.concatenate(owners), coded.indices.to_numpy()
    shape = (seen if images is None else images, len(coded.dictionary))
    incidence = sparse.coo_array((np.ones(len(coded), bool), places), shape=shape).tocsr()
    return TagLists(coded.dictionary.to_pylist(), incidence)


def _split(cells: pa.Array, name: str, whole: bool) -> pa.Array:
    if whole:
        lists = pa.ListArray.from_arrays(np.arange(len(cells) + 1, dtype=np.int32), cells)
    else:
        joined = cells
        if not columns.holds_one_tag(name):
            # Beside semicolons, a comma belongs to its tag: `washington, dc;usa`.
            others = pc.replace_substring(pc.replace_substring(cells, ",", ";"), "|", ";")
            joined = pc.if_else(pc.match_substring(cells, ";"), cells, others)
        lists = pc.split_pattern(pc.replace_substring(joined, "\n", ";"), ";")
    printed = pc.match_substring_regex(cells, _PRINTED_LIST)
    if not pc.any(printed).as_py():
        return lists
    items = [re.findall(_QUOTED, cell) for cell in pc.if_else(printed, cells, "").to_pylist()]
    return pc.if_else(printed, pa.array([list(map(_unquoted, row)) for row in items], lists.type), lists)


def _unquoted(item: str) -> str:
    if "\\" in item:
        with suppress(ValueError, SyntaxError):
            # JSON writes an emoji as two escapes, which the round trip joins.
            return str(ast.literal_eval(item).encode("utf-16", "surrogatepass").decode("utf-16"))
    return item[1:-1]
