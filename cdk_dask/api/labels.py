"""What the tags alone say about each concept, before any training."""

from __future__ import annotations

import logging
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cdk_dask.archive import folder_tags as folders
from cdk_dask.archive.roots import Folders, each_photo, roots_of
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.pictures import own_tags
from cdk_dask.errors import InputError
from cdk_dask.matching import Matcher
from cdk_dask.matching.survey import survey
from cdk_dask.readers.alignment import align_tags
from cdk_dask.readers.concept_file import ConceptSource, read_concepts
from cdk_dask.readers.sources import is_path
from cdk_dask.readers.tables import read_text
from cdk_dask.store import Folder, store_kind
from cdk_dask.tags import TagLists

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("cdk_dask")


def labels(
    tags: Any = None,
    concepts: ConceptSource = (),
    *,
    captions: Any = None,
    images: Folders | None = None,
    folder_tags: bool = False,
    top: int = 8,
) -> pd.DataFrame:
    """A row for each of the `concepts`, to check and improve the list.

    `tags` is a tag table, `TagLists`, a collection or a local folder of pictures. `captions` is a table of
    free text. `images` is a folder of pictures, as `ingest` takes it: tables are matched to them, and with
    no table their own keywords and captions are read. `folder_tags` adds the names of their folders.

    Columns: `concept`; `positives`, its number of images; `excluded`, the images that its exclusions took
    away; `matched`, the tags that name it; `suggested`, co-occurring keywords that might be synonyms. The
    last two hold the `top` best as {text: images}: the positives that a tag gave, or that a keyword would
    add.

    >>> labels(TagLists.from_lists([["Cats"], ["cat"], ["cats"]]), ["cat"]).matched[0]
    {'cats': 2, 'cat': 1}
    """
    import pandas as pd

    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    matcher = Matcher.from_concepts(read_concepts(concepts))
    return pd.DataFrame(survey(_read(tags, captions, images, folder_tags), matcher, top))


def _read(tags: Any, captions: Any, images: Folders | None, folder_tags: bool) -> TagLists:
    if is_path(tags) and store_kind(Folder.at(tags)):
        if not (captions is None and images is None) or folder_tags:
            raise InputError(
                "a collection has its own text; leave out --captions, --images and --folder-tags"
            )
        return Collection(tags).tags
    if images is None and is_path(tags) and Path(tags).is_dir():
        with suppress(InputError):  # With no pictures in it, it may be a table in parts.
            return _read(None, captions, tags, folder_tags)
    table = read_text(tags, captions)
    if images is not None:
        photos = list(each_photo(roots_of(images), report=table is None))
        found = own_tags(photos) if table is None else align_tags(table, [photo.id for photo in photos])[0]
        names = [photo.file.id for photo in photos]
        if not (folder_tags or found.tagged.any()):
            folders.hint(names)
        return found.plus(folders.folder_tags(names)) if folder_tags else found
    if folder_tags:
        raise InputError("--folder-tags goes with --images")
    if table is None:
        raise InputError("give a collection, a folder of pictures, --tags or --captions")
    if table.captions is not None:
        return align_tags(table, table.ids or [str(row) for row in range(len(table.tags))])[0]
    if table.id_column:
        log.info("%s", table.columns_used)
    return table.tags
