"""Camera raw files, read from the preview that the camera put inside. This needs the `raw` extra."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, BinaryIO, cast

from PIL import ExifTags, Image

from cdk_dask.archive.decoding import UnreadableImage, open_image
from cdk_dask.readers.alignment import RAW_EXTENSIONS as RAW_EXTENSIONS

MAX_RAW_BYTES = 512 * 2**20

# The EXIF orientation for each of LibRaw's `flip` codes.
_ORIENTATIONS = {1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}


@contextmanager
def open_preview(file: IO[bytes]) -> Iterator[tuple[Image.Image, IO[bytes]]]:
    """The largest preview of the raw `file`, marked with the photo's orientation, and its bytes."""
    try:
        import rawpy
    except ImportError:
        raise UnreadableImage(
            "a raw file with no JPEG beside it needs the raw extra: pip install rawpy"
        ) from None
    if file.seek(0, io.SEEK_END) > MAX_RAW_BYTES:
        raise UnreadableImage(f"too large: the limit for a raw file is {MAX_RAW_BYTES // 2**20} MB")
    file.seek(0)
    try:
        with rawpy.RawPy() as raw:
            raw.open_buffer(cast(BinaryIO, file))
            thumb = raw.extract_thumb()
            flip = raw.sizes.flip
    except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
        raise UnreadableImage("this raw file holds no preview that can be read") from None
    except rawpy.LibRawError:
        raise UnreadableImage("not a raw file of a known camera, or damaged") from None
    if isinstance(thumb.data, bytes):
        preview = io.BytesIO(thumb.data)
    else:
        Image.fromarray(thumb.data).save(preview := io.BytesIO(), "PPM")
    with open_image(preview) as image:
        image.getexif()[ExifTags.Base.Orientation] = _ORIENTATIONS.get(flip, 1)
        yield image, preview
