"""Links between images: a list of pairs, a table of groups or times, or a sparse matrix."""

from __future__ import annotations

import logging
import re
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cdk_dask.errors import InputError
from cdk_dask.readers import columns, sheets
from cdk_dask.readers.alignment import match_rows
from cdk_dask.readers.sources import File, is_path
from cdk_dask.readers.tables import TagTable
from cdk_dask.spreadsheet import unescape
from cdk_dask.tags import TagLists

log = logging.getLogger("cdk_dask")
_WEIGHT = re.compile(r"w|weights?|score|strength|similarity|count")
_OTHER_END = re.compile(r"(target|to|dst|dest|destination|other|neighbou?r)(id)?|(id|image|img|node)?[2bjv]")
_GROUP = re.compile(r"(group|page|album|owner|user|author|place|folder|event|cluster)(id|name)?")
_TIME = re.compile(r"time|timestamp|date|datetime(original)?|(date)?taken|createdate|capturetime")
_STEP, _WINDOWS = pd.Timedelta(minutes=30), 4  # a picture is in four overlapping windows of two hours
Listed = tuple[str, list[str], sparse.csr_array]


def read_graph(source: Any, ids: Sequence[str]) -> Listed:
    """The kind of the links in `source`, the ids that it lists, and a row of weights for each.

    The columns are those ids again for "pairs", and the groups for "groups". An id of one of the images,
    `ids`, is spelled as they spell it. The others stay, since they may be annotated later.
    """
    if is_path(source) and (file := File.at(source)).name.endswith(".npz"):
        try:
            with file.open() as stream:
                matrix = sparse.load_npz(stream)
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise InputError(f"{file.label} is not a matrix from scipy.sparse.save_npz.") from None
        return _from_matrix(matrix, file.label, ids)
    if sparse.issparse(source):
        return _from_matrix(source, "the graph", ids)
    layout = sheets.Layout("source,target,weight", certain=lambda names: len(names) > 1)
    sheet = sheets.read_sheet(source, layout)
    names = list(map(columns.plain, sheet.names))
    weighing = next((n for n, name in enumerate(names) if _WEIGHT.fullmatch(name)), None)
    used = [n for n, name in enumerate(names) if n != weighing and not columns.names_index(name)]
    if len(used) < 2 or sheet.names[0] in ids or names[-1].isdecimal():
        raise sheet.lacks("a header line such as source,target,weight or id,album or id,time")
    are_pairs = _holds_images(sheet, used[1], ids)
    if are_pairs and weighing is None and len(used) > 2:
        raise sheet.lacks("its weights in a column named 'weight', or no third column")
    weights = _weights(sheet, weighing)
    if are_pairs:
        codes, listed = pd.concat(_cells(sheet, sheet.ids(column)) for column in used[:2]).factorize()
        kind, width = "pairs", len(listed)
        cells = codes, np.roll(codes, len(weights)), np.tile(weights, 2)
    else:
        first = next((column for column in columns.id_columns(sheet.names) if column in used), used[0])
        codes, listed = _cells(sheet, sheet.ids(first)).factorize()
        found = pd.concat(part for column in used if column != first for part in _groups(sheet, column))
        places, groups = found.factorize()
        kind, cells, width = "groups", (codes[found.index], places, weights[found.index]), len(groups)
    largest = pd.Series(cells[2]).groupby(list(cells[:2])).max()  # a repeated link counts once
    places = tuple(largest.index.get_level_values(level) for level in (0, 1))
    table = sparse.csr_array((largest.to_numpy(), places), shape=(len(listed), width))
    return kind, _respelled(list(listed), ids, sheet.label, kind), _cleaned(table, kind)


def _cells(sheet: sheets.Sheet, text: Any) -> pd.Series:
    values = text.to_pylist()
    return pd.Series(list(map(unescape, values)) if sheet.is_delimited else values, dtype=object)


def _holds_images(sheet: sheets.Sheet, column: int, ids: Sequence[str]) -> bool:
    """Whether the second `column` holds the other ends of pairs. Numbers can match ids by chance."""
    first, name = (columns.plain(sheet.names[each]) for each in (0, column))
    if _OTHER_END.fullmatch(name):
        return True
    if _GROUP.fullmatch(name) or _GROUP.fullmatch(first) or _TIME.fullmatch(name):
        return False
    values = _cells(sheet, sheet.text(column))
    if (are_ids := values.isin(ids).mean() > 0.5) and values.str.isdecimal().all():
        raise sheet.lacks("a second column named 'target' if it holds images, or 'group' if it does not")
    return bool(are_ids)


def _weights(sheet: sheets.Sheet, column: int | None) -> np.ndarray:
    if column is None:
        return np.ones(len(sheet.rows))
    text = _cells(sheet, sheet.text(column))
    weights = pd.to_numeric(text, errors="coerce").to_numpy(float)
    for row in np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[:1]:
        raise InputError(f"{sheet.place(row)}: the weight {text[row]!r} is not a number, 0 or more.")
    return weights


def _groups(sheet: sheets.Sheet, column: int) -> list[pd.Series]:
    """The names of the groups that the rows are in, indexed by row. A camera writes zeros for no time."""
    values = _cells(sheet, sheet.text(column))
    values = values[(values != "") & ~values.str.startswith("0000:")]
    if not _TIME.fullmatch(columns.plain(sheet.names[column])):
        return [f"{column} " + values]
    iso = values.str.replace(r"^(\d{4}):(\d\d):", r"\1-\2-", regex=True)  # EXIF has colons in the date
    times = pd.to_datetime(iso, format="ISO8601", utc=True, errors="coerce")
    for row in values.index[times.isna()][:1]:
        raise InputError(f"{sheet.place(row)}: {values[row]!r} is not a time such as 2024-05-31 14:05.")
    steps = (times - pd.Timestamp(0, tz="UTC")) // _STEP
    return [f"{column} " + (steps - back).astype(str) for back in range(_WINDOWS)]


def _from_matrix(matrix: Any, label: str, ids: Sequence[str]) -> Listed:
    if matrix.shape != (len(ids),) * 2:
        raise InputError(
            f"{label} has the shape {matrix.shape}; it needs {len(ids):,} x {len(ids):,} images."
        )
    table = sparse.csr_array(matrix, dtype=float)
    if not ((table.data >= 0) & (table.data < np.inf)).all():
        raise InputError(f"{label} has weights that are negative or not finite.")
    return "pairs", list(ids), _cleaned(table, "pairs")


def _cleaned(table: sparse.csr_array, kind: str) -> sparse.csr_array:
    """With no link from an image to itself. Only the ratios of weights matter, so the largest becomes 1."""
    if kind == "pairs":
        table = table - sparse.diags_array(table.diagonal())
    table = sparse.csr_array(table / (table.data.max(initial=0) or 1), dtype=np.float32)
    table.eliminate_zeros()
    return table


def _respelled(listed: list[str], ids: Sequence[str], label: str, kind: str) -> list[str]:
    rows = match_rows(TagTable(listed, TagLists.empty(len(listed)), label), ids)
    if not len(found := np.flatnonzero(rows >= 0)):
        raise InputError(f"None of the ids in {label} is an image's; they have ids such as {ids[0]!r}.")
    for image in found.tolist():
        listed[rows[image]] = ids[image]
    others = len(listed) - len(found)
    log.info("%s: %s of %s images, and of %s other ids", label, kind, f"{len(found):,}", f"{others:,}")
    return listed
