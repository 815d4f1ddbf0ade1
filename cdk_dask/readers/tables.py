"""Tags and truth, from a table or from Python objects."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from cdk_dask.errors import InputError
from cdk_dask.readers import catalogues, columns, sheets, word_lines
from cdk_dask.readers.dialects import DELIMITERS, first_lines
from cdk_dask.readers.parts import TABLE_SUFFIXES
from cdk_dask.readers.sheets import Layout, NoHeader, Sheet
from cdk_dask.readers.sources import File, is_path
from cdk_dask.readers.tag_rows import Wanted, holds_ticks, tags_by_row
from cdk_dask.spreadsheet import unescape
from cdk_dask.tags import TagLists

if TYPE_CHECKING:
    import pandas as pd

# Beside one of these, `id` or `filename` often numbers the rows or lacks the folder.
_SURER_IDS = ("imageid", "imgid", "photoid", "sourcefile", "filepath")


@dataclass(frozen=True)
class TagTable:
    """Row `i` of `tags` belongs to `ids[i]`, or to image `i` if there are no ids."""

    ids: list[str] | None
    tags: TagLists
    label: str
    id_column: str = ""
    tag_columns: Sequence[str] = ()
    # The table by each other column that may hold the ids. `alignment.choose_ids` picks one.
    others: Sequence[TagTable] = field(default=(), repr=False)
    fault: str = ""  # why this column cannot serve as ids
    captions: TagTable | None = None  # a second table, with ids of its own

    @property
    def columns_used(self) -> str:
        """A line for the user."""
        ids = f"ids from the column {self.id_column!r}, " if self.id_column else ""
        names = ", ".join([*map(repr, self.tag_columns[:4]), *["..."] * (len(self.tag_columns) > 4)])
        return f"{self.label}: {ids}tags from {names or 'its lines'}"


def read_tags(source: Any, truth: bool = False) -> TagTable:
    """The tags of `source` as written, only trimmed.

    `source` is a path or URL of a file, a folder or a pattern (`FILE#COLUMN` names the column of ids), a
    DataFrame, a Series, a mapping from ids to tags, or a list with an entry an image. Columns of captions
    are kept beside the tags. With `truth`, they are not, and a column of concepts is preferred to tags.
    """
    return read_table(source, "truth" if truth else "tags")


def read_captions(source: Any) -> TagTable:
    """The free text of `source`, which is given as for `read_tags`, and none of its tags."""
    return read_table(source, "captions")


def read_text(tags: Any, captions: Any) -> TagTable | None:
    """The user's `tags` and `captions` as one input for `align_tags`. Either or both may be None."""
    texts = None if captions is None else read_captions(captions)
    if tags is None:
        return texts
    return replace(read_tags(tags), captions=texts) if texts else read_tags(tags)


def read_table(source: Any, wanted: Wanted) -> TagTable:
    """What is `wanted` of `source`, which is given as for `read_tags`."""
    if isinstance(source, TagTable):
        return source
    if isinstance(source, TagLists):
        return TagTable(None, source, "the tags")
    if not is_path(source):
        return from_sheet(_as_sheet(source, f"the {wanted}"), None, wanted)
    file = File.at(source, TABLE_SUFFIXES)
    name = file.name.lower()
    if name.endswith(".keywords"):
        return TagTable(None, word_lines.read_keyword_triples(file), file.label)
    if name.endswith(".scofeat"):
        return TagTable(*word_lines.read_scored_words(file), file.label)
    try:
        return from_sheet(sheets.read_sheet(file, tag_layout(file.part)), file, wanted)
    except NoHeader as error:
        if name.endswith(".txt") and wanted != "captions":
            lines = first_lines(file, file.lines())
            if "gnd" in name or all(set(DELIMITERS).isdisjoint(text) for _, text in lines):
                return TagTable(*word_lines.read_word_lists(file, wanted == "truth"), file.label)
        raise NoHeader(f"{error} If that is a header, name its ids as {file.whole}#COLUMN") from None


def read_rows(source: Any, names: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """These columns of a small table, as text. The index holds the rows' numbers, for messages."""
    import pandas as pd

    wanted = {columns.plain(name) for name in names}
    layout = Layout(
        ",".join(names),
        certain=lambda header: wanted <= set(map(columns.plain, header)),
        likely=lambda header: len(header) > 1 and not wanted.isdisjoint(map(columns.plain, header)),
    )
    sheet = sheets.read_sheet(source, layout)
    cells = {name: sheet.text(sheet.column(name)).to_pylist() for name in names}
    for name in optional:
        is_there = list(map(columns.plain, sheet.names)).count(name) == 1
        cells[name] = sheet.text(sheet.column(name)).to_pylist() if is_there else [""] * len(sheet.rows)
    if sheet.is_delimited:
        cells = {name: list(map(unescape, values)) for name, values in cells.items()}
    return pd.DataFrame(cells, index=pd.Index(sheet.rows, name="row"), dtype=str)


def tag_layout(id_name: str | None) -> Layout:
    def has_id(names: Sequence[str]) -> bool:
        return any(columns.plain(names[column]) for column in columns.id_columns(names)) or id_name in names

    return Layout(
        "id,tags",
        certain=lambda names: (
            has_id(names) and bool(columns.tag_columns([name.rpartition(":")[2] for name in names]))
        ),
        likely=lambda names: len(names) > 1 and (has_id(names) or not columns.plain(names[0])),
    )


def from_sheet(sheet: Sheet, file: File | None, wanted: Wanted) -> TagTable:
    """What is `wanted` of a `sheet`, which came from this `file` or from none."""
    if not sheet.table.num_rows:
        raise InputError(f"Found no rows in {sheet.label}.")
    sheet = catalogues.without_groups(sheet)
    keys = id_candidates(sheet, file)
    if file and not keys:
        raise sheet.lacks("a column named 'id'", f"To name another, give the file as {sheet.label}#COLUMN")
    tags, used = tags_by_row(sheet, keys, wanted)
    by_row = TagTable(None, tags, sheet.label, tag_columns=used)
    first, *others = sorted((_by_id(by_row, sheet, key) for key in keys), key=lambda t: bool(t.fault)) or [
        by_row
    ]
    if first.fault:
        raise InputError(first.fault)
    return replace(first, others=others)


def id_candidates(sheet: Sheet, file: File | None) -> list[int]:
    """After the first, a column named `photo` or `name` may be a concept's ticks, the tags, or a picture."""
    if file and file.part:
        return [sheet.column(file.part)]
    keys = columns.id_columns(sheet.names)
    keys = [key for key in keys if sheet.is_plain(key)] or keys[:1]
    if len(keys) == sum(map(bool, sheet.names)):
        return keys[:1]
    words = [key for key in keys[1:] if not columns.plain(sheet.names[key]).endswith("id")]
    keys = [key for key in keys if key not in words or not holds_ticks(sheet, key)]
    return sorted(keys, key=lambda key: columns.plain(sheet.names[key]) not in _SURER_IDS)


def _by_id(by_row: TagTable, sheet: Sheet, key: int) -> TagTable:
    """With a row a tag, an id's rows add up. With a row an image, two different rows may be two images."""
    coded = sheet.text(key).dictionary_encode().combine_chunks()
    ids, owners, tags, fault = coded.dictionary.to_pylist(), coded.indices.to_numpy(), by_row.tags, ""
    if len(ids) < len(owners):
        rows = tags.incidence
        listing = [name for name in by_row.tag_columns if not columns.holds_captions(name)]
        adds_up = all(map(columns.holds_one_tag, listing)) or sheet.names[key] == "SourceFile"
        if not adds_up and np.mean(np.diff(rows.indptr) > len(listing)) >= 0.1:
            first = np.unique(owners, return_index=True)[1][owners]
            for row in (rows != rows[first]).nonzero()[0][:1]:
                fault = (
                    f"{sheet.places(first[row], row)}: the id "
                    f"{ids[owners[row]]!r} is repeated with other tags. Keep one row, or name the column "
                    "'tag' to add the rows up."
                )
        tags = tags.merged(owners, len(ids))
    if "" in ids:
        fault = f"{sheet.place(int(np.argmax(owners == ids.index(''))))}: the id is empty."
    return replace(by_row, ids=ids, tags=tags, id_column=sheet.names[key], fault=fault)


def _as_sheet(source: Any, label: str) -> Sheet:
    for convert in ("compute", "to_pandas"):  # Dask, Arrow and Polars tables.
        if hasattr(type(source), convert):
            source = getattr(source, convert)()
    if hasattr(source, "to_frame") and not sheets.is_frame(source):
        source = source.to_frame()
        if source.shape[1] == 1 and not columns.tag_columns(list(source)):
            source = source.set_axis(["tags"], axis=1)
    if sheets.is_frame(source):
        sheet = sheets.from_frame(source)
        if not columns.id_columns(sheet.names) and not np.array_equal(source.index, np.arange(len(source))):
            raise InputError(
                f"The index of {label} may hold ids or old row numbers. Call rename_axis('id') to match by "
                "them, or reset_index(drop=True) to match by order."
            )
        return sheet
    if isinstance(source, Mapping):
        return sheets.from_mapping(label, source)
    is_matrix = isinstance(source, np.ndarray) and source.ndim > 1 and source.dtype.kind in "biuf"
    if not isinstance(source, Iterable) or sparse.issparse(source) or is_matrix:
        raise InputError(
            f"Give {label} as a file, a DataFrame, a mapping from ids to names or a list of names an image, "
            f"not as this {type(source).__name__}."
        )
    return sheets.from_columns(label, [("tags", list(source))])
