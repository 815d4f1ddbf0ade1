"""The labels of a Hugging Face image folder: a `metadata` table that names pictures below its own folder."""

import posixpath
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from cdk_dask.archive.left_out import LABEL_FILES, METADATA, STRAY_ROWS, LeftOut, note
from cdk_dask.archive.listing import PhotoFile
from cdk_dask.errors import InputError
from cdk_dask.readers import sheets, tag_cells
from cdk_dask.readers.columns import holds_captions, plain
from cdk_dask.readers.tag_rows import tags_by_row
from cdk_dask.tags import TagLists

NAMES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")

_reading = threading.Lock()  # Threads that start together must not each read the table.


@dataclass(frozen=True)
class _Table:
    rows: dict[str, list[int]]  # of each picture's id
    labels: TagLists
    unread: str = ""  # why some or all of its labels are not read


def is_metadata(file: PhotoFile) -> bool:
    return file.offset is None and posixpath.basename(file.id) in NAMES


def with_metadata(
    root: str, photos: list[PhotoFile], tables: Sequence[PhotoFile], left_out: LeftOut
) -> list[PhotoFile]:
    """The `photos` below the folder `root`, each with the `tables` that name it as companions."""
    naming, ids = defaultdict(list), {photo.id for photo in photos}
    for file in tables:
        if (table := _read(root, file)) is None:
            note(left_out, LABEL_FILES, file.id)
            continue
        if table.unread:
            note(left_out, METADATA, table.unread)
        for id in table.rows:
            if id in ids:
                naming[id].append(file)
            else:
                note(left_out, STRAY_ROWS, id)
    return [photo._replace(companions=(*photo.companions, *naming[photo.id])) for photo in photos]


def metadata_labels(root: str, file: PhotoFile, photo: PhotoFile) -> tuple[list[str], list[str]]:
    """The tags and captions that the table `file` below the folder `root` gives the `photo`."""
    with _reading:
        table = _read(root, file)
    tags: list[str] = []
    captions: list[str] = []
    for row in table.rows.get(photo.id, ()) if table else ():
        assert table is not None
        incidence, texts = table.labels.incidence, table.labels.captions
        tags += [
            table.labels.vocabulary[t] for t in incidence.indices[slice(*incidence.indptr[row : row + 2])]
        ]
        captions += filter(None, texts[row].split("\n")) if texts else ()
    return tags, captions


def _names_files(name: str) -> bool:
    return plain(name).endswith(("filename", "filenames"))


@lru_cache(maxsize=4)
def _read(root: str, file: PhotoFile) -> _Table | None:
    """None for some other table of that name."""
    layout = sheets.Layout("file_name,text", lambda names: any(map(_names_files, names)))
    try:
        sheet = sheets.read_sheet(f"{root}/{file.id}", layout)
    except sheets.NoHeader:
        return None
    if not (keys := [column for column, name in enumerate(sheet.names) if _names_files(name)]):
        return None
    rows, folder = defaultdict(list), posixpath.dirname(file.id)
    for key in keys:
        for row, names in enumerate(tag_cells.tag_lists(sheet, key, whole=True).to_pylist()):
            for name in filter(None, names or ()):
                rows[posixpath.normpath(posixpath.join(folder, name.replace("\\", "/")))].append(row)
    try:
        return _Table(rows, tags_by_row(sheet, keys, "tags")[0])
    except InputError as error:  # Class numbers or boxes need not cost the captions.
        texts = [column for column, name in enumerate(sheet.names) if holds_captions(name)]
        labels = replace(TagLists.empty(len(sheet.rows)), captions=tag_cells.captions(sheet, texts))
        return _Table(rows, labels, str(error).rstrip("."))
