"""Small pictures as data URLs, within one budget of bytes."""

from __future__ import annotations

import base64
import io
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

from cdk_dask.errors import InputError
from cdk_dask.readers.alignment import match_rows
from cdk_dask.readers.photos import UnreadableImage, list_images, load_image
from cdk_dask.readers.sources import PathLike
from cdk_dask.readers.tables import TagTable
from cdk_dask.tags import TagLists

log = logging.getLogger("cdk_dask")

BUDGET = 2_400_000  # bytes, before base64 adds a third
LONGEST = 200
_THREADS = 4  # each may hold a large picture
_Place = tuple[PathLike, str]  # a folder, and a file below it


def thumbnails(ids: Sequence[str], chosen: PathLike | None, ingested: Sequence[str]) -> dict[str, str]:
    """By id, from the `chosen` folder or else from those that were `ingested`. Some may be absent."""
    folders = ingested if chosen is None else [chosen]
    files: dict[str, _Place] = {}
    for folder in folders:
        try:
            files = picture_files(folder, ids) | files
        except InputError as error:  # A collection may outlive its pictures, or be read far from them.
            if chosen is not None:
                raise
            log.warning("%s; --images can name the pictures' new place", error)
    with ThreadPoolExecutor(_THREADS) as pool:
        urls = pool.map(lambda place: _thumbnail(place, BUDGET // len(files)), files.values())
        found = {image: url for image, url in zip(files, urls, strict=True) if url}
    if folders and (absent := [image for image in ids if image not in found]):
        log.warning(
            "%d of the report's %d images have no readable picture and are shown by id, such as %r",
            *(len(absent), len(ids), absent[0]),
        )
    return found


def picture_files(folder: PathLike, ids: Sequence[str]) -> dict[str, _Place]:
    """An id may lack its file's extension. Only listed files are opened, so no id leads out of the folder."""
    files = [photo.id for photo in list_images(folder)]
    rows = match_rows(TagTable(list(ids), TagLists.empty(len(ids)), "the annotations"), files)
    return {ids[row]: (folder, file) for file, row in zip(files, rows.tolist(), strict=True) if row >= 0}


def _thumbnail(place: _Place, most_bytes: int) -> str | None:
    try:
        picture = Image.fromarray(load_image(*place, LONGEST))  # pixels alone: no EXIF, no location
    except UnreadableImage:
        return None
    small, side = picture, float(max(picture.size))
    while len(data := _webp(small)) > most_bytes:
        side *= 0.95 * (most_bytes / len(data)) ** 0.6
        small = picture.copy()
        small.thumbnail((side, side))
    return "data:image/webp;base64," + base64.b64encode(data).decode()


def _webp(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "WEBP", quality=60, method=2)
    return file.getvalue()
