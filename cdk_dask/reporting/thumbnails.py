"""Small pictures as data URLs, within one budget of bytes."""

from __future__ import annotations

import base64
import io
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

from cdk_dask.archive.roots import Folders
from cdk_dask.reporting.picture_source import PictureSource

log = logging.getLogger("cdk_dask")

BUDGET = 2_400_000  # bytes, before base64 adds a third
LONGEST = 200
_THREADS = 4  # each may hold a large picture


def thumbnails(ids: Sequence[str], chosen: Folders | None, ingested: Sequence[str]) -> dict[str, str]:
    """By id, from the `chosen` folder or else from those that were `ingested`. Some may be absent."""
    source = PictureSource(ids, chosen, ingested)
    with ThreadPoolExecutor(_THREADS) as pool:
        urls = pool.map(lambda image: _thumbnail(source.load(image, LONGEST), BUDGET // len(ids)), ids)
        found = {image: url for image, url in zip(ids, urls, strict=True) if url}
    if source.folders and (absent := [image for image in ids if image not in found]):
        log.warning(
            "%d of the report's %d images have no readable picture and are shown by id, such as %r. "
            "If the pictures have moved, --images can name their new place",
            *(len(absent), len(ids), absent[0]),
        )
    return found


def _thumbnail(picture: Image.Image | None, most_bytes: int) -> str | None:
    if picture is None:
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
