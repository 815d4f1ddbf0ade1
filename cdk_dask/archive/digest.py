"""A digest of a picture that stays the same when it is moved, renamed or retagged."""

from xxhash import xxh3_128

from cdk_dask.archive.decoding import orientation_of, to_rgb
from cdk_dask.archive.jpeg import END, Jpeg
from cdk_dask.archive.photos import PhotoFile, open_picture
from cdk_dask.readers.sources import PathLike

SIDE = 384


def picture_digest(folder: PathLike, photo: str | PhotoFile) -> str:
    """A digest of the `photo` below `folder`.

    Of its metadata, only orientation and colour profile count. A JPEG is not decoded.
    Raises `UnreadableImage`.
    """
    with open_picture(folder, photo) as (image, file):
        if not isinstance(image, Jpeg):
            pixels = to_rgb(image, SIDE)
            return xxh3_128(str(pixels.shape).encode() + pixels.tobytes()).hexdigest()
        tables = sorted(image.quantization.items())
        digest = xxh3_128(repr((image.size, tables, orientation_of(image))).encode())
        digest.update(image.info.get("icc_profile") or b"")
        # The header has been read. What follows the end marker, such as a phone's video, is not the picture.
        while block := file.read(2**20):
            coded, ended, _ = (block + file.read(block.endswith(END[:1]))).partition(END)
            digest.update(coded)
            if ended:
                break
        return digest.hexdigest()
