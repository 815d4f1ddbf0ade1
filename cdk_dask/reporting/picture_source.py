"""Finding the picture of an image's id."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from PIL import Image

from cdk_dask.archive.photos import UnreadableImage, load_image
from cdk_dask.archive.roots import Folders, Root, each_photo, places, roots_of
from cdk_dask.errors import InputError
from cdk_dask.readers.alignment import match_rows
from cdk_dask.readers.sources import PathLike
from cdk_dask.readers.tables import TagTable
from cdk_dask.tags import TagLists


class PictureSource:
    """Pictures of these `ids`, from the `chosen` folders or else from those that were `ingested`.

    An ingested picture's id is its path. A chosen folder is listed, since ids may lack their extensions.
    """

    def __init__(self, ids: Sequence[str], chosen: Folders | None, ingested: Sequence[str]) -> None:
        self.folders, self._files = list(map(Root, ingested)), None
        if chosen is not None:
            self.folders = roots_of(chosen, {root: root.prefix for root in self.folders})
            files = [photo.id for photo in each_photo(self.folders)]
            rows = match_rows(TagTable(list(ids), TagLists.empty(len(ids)), "the annotations"), files)
            self._files = {ids[row]: file for file, row in zip(files, rows.tolist(), strict=True) if row >= 0}

    def load(self, image: str, longest: int, fits: Callable[[PathLike], bool] = bool) -> Image.Image | None:
        """Its pixels alone, with no EXIF or location. None if it is gone or broken, or its id leads out.

        Only a folder that `fits` is read.
        """
        file = image if self._files is None else self._files.get(image)
        if file is not None and ".." not in PurePosixPath(file.replace("\\", "/")).parts:
            for folder, name in (place for place in places(self.folders, file) if fits(place[0])):
                with suppress(UnreadableImage, InputError):  # A collection may outlive its pictures.
                    return Image.fromarray(load_image(folder, name, longest))
        return None
