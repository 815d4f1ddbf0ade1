"""Tags and truth, from a table or from Python objects."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from cdk_dask.errors import InputError
from cdk_dask.readers import columns, delimited, sheets, tag_cells, word_lines
from cdk_dask.readers.sheets import Layout, Sheet
from cdk_dask.readers.sources import PathLike, is_path, label_of, name_of, open_text
from cdk_dask.readers.tag_shapes import tag_pieces
from cdk_dask.spreadsheet import unescape
from cdk_dask.tags import TagLists

if TYPE_CHECKING:
    import pandas as pd

_TAG_TABLE = Layout(
    "id,tags",
    certain=lambda names: any(map(columns.names_id, names)) and bool(columns.tag_columns(names)),
    likely=lambda names: len(names) > 1 and columns.id_column(names) is not None,
)


@dataclass(frozen=True)
class TagTable:
    """Row `i` of `tags` belongs to `ids[i]`, or to image `i` if there are no ids."""

    ids: list[str] | None
    tags: TagLists
    label: str


def read_tags(source: Any, truth: bool = False) -> TagTable:
    """Tags as written, only trimmed. With `truth`, a column of concepts is preferred to one of tags."""
    if isinstance(source, TagTable):
        return source
    if isinstance(source, TagLists):
        return TagTable(None, source, "the tags")
    if is_path(source) and (table := _from_word_lines(source)):
        return table
    sheet = _as_sheet(source, "the truth" if truth else "the tags")
    if not sheet.table.num_rows:
        raise InputError(f"Found no rows in {sheet.label}.")
    key = columns.id_column(sheet.names)
    if key is None and is_path(source):
        raise InputError(f"{sheet.label} needs a column named 'id'. It has {sheet.names[:10]}.")
    ids, owners = None, np.arange(sheet.table.num_rows)
    if key is not None:
        coded = sheet.ids(key).dictionary_encode().combine_chunks()
        ids, owners = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    pieces = tag_pieces(sheet, key, owners, truth)
    return TagTable(ids, tag_cells.collect(pieces, int(owners.max()) + 1), sheet.label)


def read_rows(source: Any, names: Sequence[str]) -> pd.DataFrame:
    """These columns of any small table, as text. The index holds the rows' numbers, for messages."""
    import pandas as pd

    wanted = [columns.plain(name) for name in names]
    layout = Layout(
        ",".join(names),
        certain=lambda header: set(wanted) <= set(map(columns.plain, header)),
        likely=lambda header: len(header) > 1 and not set(wanted).isdisjoint(map(columns.plain, header)),
    )
    sheet = sheets.read_sheet(source, layout)
    found = [columns.plain(name) for name in sheet.names]
    cells = {}
    for name, key in zip(names, wanted, strict=True):
        if found.count(key) != 1:
            raise InputError(f"{sheet.label} needs one column named {name!r}. It has {sheet.names[:10]}.")
        cells[name] = sheet.text(found.index(key)).to_pylist()
        if sheets.is_delimited(source):
            cells[name] = [unescape(cell) for cell in cells[name]]
    return pd.DataFrame(cells, index=pd.Index(sheet.rows, name="row"), dtype=str)


def _from_word_lines(path: PathLike) -> TagTable | None:
    name, label = name_of(path), label_of(path)
    if name.endswith(".keywords"):
        return TagTable(None, word_lines.read_keyword_triples(path), label)
    if name.endswith(".scofeat"):
        return TagTable(*word_lines.read_scored_words(path), label)
    if not name.endswith(".txt"):
        return None
    with open_text(path) as file:
        head = delimited.read_head(file, label)
    if delimited.find_header(head, _TAG_TABLE.certain, _TAG_TABLE.likely):
        return None
    if "gnd" in name or set(delimited.DELIMITERS).isdisjoint("".join(head)):
        return TagTable(*word_lines.read_word_lists(path), label)
    return None


def _as_sheet(source: Any, label: str) -> Sheet:
    for convert in ("compute", "to_pandas"):  # Dask, Arrow and Polars tables.
        if hasattr(type(source), convert):
            source = getattr(source, convert)()
    if hasattr(source, "to_frame") and not sheets.is_frame(source):
        source = source.to_frame()
        if source.shape[1] == 1 and not columns.tag_columns(list(source)):
            source = source.set_axis(["tags"], axis=1)
    if is_path(source) or sheets.is_frame(source):
        sheet = sheets.read_sheet(source, _TAG_TABLE)
        if not is_path(source) and columns.id_column(sheet.names) is None and _is_renumbered(source):
            raise InputError(
                f"The index of {label} may hold ids or old row numbers. Call rename_axis('id') to match by "
                "them, or reset_index(drop=True) to match by order."
            )
        return sheet
    if isinstance(source, Mapping):
        return sheets.from_columns(label, [("id", list(source)), ("tags", list(source.values()))])
    if not isinstance(source, Iterable) or sparse.issparse(source) or _is_matrix(source):
        raise InputError(
            f"Give {label} as a file, a DataFrame, a mapping from ids to names or a list of names an image, "
            f"not as this {type(source).__name__}."
        )
    return sheets.from_columns(label, [("tags", list(source))])


def _is_renumbered(frame: Any) -> bool:
    return not np.array_equal(frame.index, np.arange(len(frame)))


def _is_matrix(source: Any) -> bool:
    return isinstance(source, np.ndarray) and source.ndim > 1 and source.dtype.kind in "biuf"
