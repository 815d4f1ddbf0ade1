"""The keywords in exiftool's tables, where a list has commas and a hierarchy has its own separator."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from cdk_dask.errors import InputError
from cdk_dask.readers import tag_cells
from cdk_dask.readers.bookkeeping import Levels, without_bookkeeping
from cdk_dask.readers.columns import plain
from cdk_dask.readers.our_keywords import KEYWORD_ROOT, Memory, sort_keywords
from cdk_dask.readers.sheets import Sheet
from cdk_dask.tags import TagLists

_FLAT = ("subject", "keywords", "xpkeywords")
_LEVEL_MARKS = {"hierarchicalsubject": "|", "catalogsets": "|", "tagslist": "/", "lastkeywordxmp": "/"}


def keyword_columns(names: Iterable[str]) -> list[int]:
    """The columns of keywords if these are the `names` of such a table, and otherwise none."""
    found = [plain(name) for name in names]
    if "sourcefile" not in found and _LEVEL_MARKS.keys().isdisjoint(found):
        return []
    return [column for column, name in enumerate(found) if name in _FLAT or name in _LEVEL_MARKS]


def without_groups(sheet: Sheet) -> Sheet:
    """With -G, exiftool writes `XMP:Subject`. A sidecar's row is its picture's too."""
    if "SourceFile" not in sheet.names:
        return sheet
    key = sheet.names.index("SourceFile")
    table = sheet.table.rename_columns([name.rpartition(":")[2] for name in sheet.names])
    paths, pictures = sheet.text(key).to_pylist(), defaultdict(list)
    for path in paths:
        if not path.lower().endswith(".xmp"):
            pictures[path.rpartition(".")[0]].append(path)
    # a.jpg.xmp belongs to a.jpg, and a.xmp to every picture named a.
    owners = [
        pictures.get(path[:-4], [path[:-4]]) if path.lower().endswith(".xmp") else [path] for path in paths
    ]
    rows = [row for row, found in enumerate(owners) for _ in found]
    table = table.take(rows).set_column(key, "SourceFile", pa.array([p for found in owners for p in found]))
    return replace(sheet, table=table, rows=sheet.rows[rows])


def keywords_by_row(sheet: Sheet, columns: list[int]) -> TagLists:
    """Each row's keywords, with a tag for each level of a hierarchy, less those that we wrote."""
    names, cells = (
        [sheet.names[column] for column in columns],
        [_entries(sheet, column) for column in columns],
    )
    lists = []
    for row, entries in enumerate(zip(*cells, strict=True)):
        if (keywords := record_keywords(zip(names, entries, strict=True))) is None:
            raise _cannot_tell(sheet.place(row))
        flat, paths = without_bookkeeping(*keywords)
        lists.append([*flat, *(level for path in paths for level in path)])
    return TagLists.from_lists(lists)


def record_keywords(fields: Iterable[tuple[str, list[str]]]) -> tuple[list[str], list[Levels]] | None:
    """People's plain keywords and paths in the `fields` of one record. None if ours cannot be told apart."""
    flat: list[str] = []
    paths: list[Levels] = []
    for name, words in fields:
        if mark := _LEVEL_MARKS.get(plain(name)):
            paths += [tuple(filter(None, map(str.strip, word.split(mark)))) for word in words]
        else:
            flat += words
    if KEYWORD_ROOT in "".join(flat) and not any(KEYWORD_ROOT in path[:-1] for path in paths):
        return None
    keywords = sort_keywords(flat, paths, Memory())
    return keywords.flat, keywords.paths


def refuse_our_keywords(tags: TagLists, label: str) -> None:
    """A model must not learn from its own predictions, and a flat list does not say which they are."""
    if any(tag.startswith(KEYWORD_ROOT) for tag in tags.vocabulary):
        raise _cannot_tell(label)


def _cannot_tell(place: str) -> InputError:
    return InputError(
        f"{place}: some keywords were added by cdk-dask, and only their hierarchy says which. Export the "
        "field HierarchicalSubject too, or leave out --tags to read the keywords from the photos."
    )


def _entries(sheet: Sheet, column: int) -> list[list[str]]:
    name = plain(sheet.names[column])
    if not sheet.is_plain(column) or (sheet.is_delimited and name not in _LEVEL_MARKS):
        lists = tag_cells.tag_lists(sheet, column).to_pylist()
    else:  # In JSON, a list of one is its bare entry.
        separator = ", " if sheet.is_delimited else ";"
        lists = [cell.split(separator) for cell in sheet.text(column).to_pylist()]
    return [[word.strip() for word in words or () if word and word.strip()] for words in lists]
