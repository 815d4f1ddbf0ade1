"""The collection's pictures, as a browser can show them."""

from __future__ import annotations

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from threading import Lock

from PIL import Image

from cdk_dask.errors import InputError
from cdk_dask.readers.photos import UnreadableImage, load_image
from cdk_dask.readers.sources import PathLike
from cdk_dask.reporting.thumbnails import picture_files

SIDES = {"small": 400, "large": 1400}  # pixels


class PictureSource:
    """Pictures of these `ids`, from the `chosen` folder or else from those that were `ingested`."""

    def __init__(self, ids: Sequence[str], chosen: PathLike | None, ingested: Sequence[str]) -> None:
        self._ids, self._chosen, self._ingested = ids, chosen, ingested
        self._files: dict[str, tuple[PathLike, str]] | None = None
        self._listing = Lock()
        self.exists = chosen is not None or bool(ingested)

    def jpeg(self, image: str, size: str) -> bytes | None:
        """Pixels alone are sent, never a file's own bytes. `image` must be one of the ids."""
        for folder, file in self._places(image):
            with suppress(UnreadableImage, InputError):
                data = io.BytesIO()
                Image.fromarray(load_image(folder, file, SIDES[size])).save(data, "JPEG", quality=85)
                return data.getvalue()
        return None

    def _places(self, image: str) -> list[tuple[PathLike, str]]:
        if self._chosen is None:  # An ingested picture's id is its path, so no folder need be listed.
            leads_out = ".." in PurePosixPath(image.replace("\\", "/")).parts
            return [] if leads_out else [(folder, image) for folder in self._ingested]
        with self._listing:
            if self._files is None:
                self._files = picture_files(self._chosen, self._ids)
        return [self._files[image]] if image in self._files else []
