"""Finding the picture of an image's id."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from PIL import Image

from cdk_dask.archive.photos import UnreadableImage, list_images, load_image
from cdk_dask.errors import InputError
from cdk_dask.readers.alignment import match_rows
from cdk_dask.readers.sources import PathLike
from cdk_dask.readers.tables import TagTable
from cdk_dask.tags import TagLists


class PictureSource:
    """Pictures of these `ids`, from the `chosen` folder or else from those that were `ingested`.

    An ingested picture's id is its path. A chosen folder is listed, since ids may lack their extensions.
    """

    def __init__(self, ids: Sequence[str], chosen: PathLike | None, ingested: Sequence[str]) -> None:
        self.folders: Sequence[PathLike] = ingested if chosen is None else [chosen]
        self._files: dict[str, str] | None = None
        if chosen is not None:
            files = [photo.id for photo in list_images(chosen)]
            rows = match_rows(TagTable(list(ids), TagLists.empty(len(ids)), "the annotations"), files)
            self._files = {ids[row]: file for file, row in zip(files, rows.tolist(), strict=True) if row >= 0}

    def load(self, image: str, longest: int, fits: Callable[[PathLike], bool] = bool) -> Image.Image | None:
        """Its pixels alone, with no EXIF or location. None if it is gone or broken, or its id leads out.

        Only a folder that `fits` is read.
        """
        file = image if self._files is None else self._files.get(image)
        if file is not None and ".." not in PurePosixPath(file.replace("\\", "/")).parts:
            for folder in filter(fits, self.folders):
                with suppress(UnreadableImage, InputError):  # A collection may outlive its pictures.
                    return Image.fromarray(load_image(folder, file, longest))
        return None
