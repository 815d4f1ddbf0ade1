"""From an image file's bytes to sRGB pixels, with Pillow."""

import errno
import io
import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, TiffImagePlugin, UnidentifiedImageError

from cdk_dask.archive import jpeg_xl
from cdk_dask.archive.jpeg import START, Jpeg
from cdk_dask.errors import InputError

EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp"),
    *(".avif", ".heic", ".heif", ".hif", ".jxl", ".jp2", ".pbm", ".pgm", ".ppm"),
)
# Pixels that we decode. A JPEG is decoded at up to an eighth of its side, so it may have more.
MAX_PIXELS, MAX_JPEG_PIXELS = 64_000_000, 256_000_000
# Each row costs memory of its own, however short it is.
MAX_SIDE = 65_535

# Content decides the format, whatever the extension. The list keeps out EPS, which would run Ghostscript.
_FORMATS = ("PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "HEIF", "JXL", "JPEG2000", "PPM")
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
BROKEN = (
    *(OSError, ValueError, SyntaxError, EOFError, RuntimeError),
    *(LookupError, TypeError, ArithmeticError, struct.error),
)
_TOO_LARGE = (
    f"too large: the limit is {MAX_JPEG_PIXELS // 10**6} megapixels for JPEG "
    f"and {MAX_PIXELS // 10**6} for other formats"
)
_SAMPLE_KINDS = {1: "whole-number", 2: "signed", 3: "floating-point"}
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadableImage(InputError):
    """One image cannot be used. The message is the reason alone; the caller knows the file."""


@contextmanager
def open_image(file: IO[bytes]) -> Iterator[ImageFile.ImageFile]:
    """Read the header. A decoder's error, here or inside the `with` block, becomes `UnreadableImage`."""
    with blaming_the_image(file):
        formats = _formats()
        file.seek(0)
        start = file.read(12)
        if start.startswith(jpeg_xl.STARTS) and math.prod(jpeg_xl.claimed_size(file)) > MAX_PIXELS:
            raise UnreadableImage(_TOO_LARGE)
        file.seek(0)
        with Jpeg(file) if start.startswith(START) else Image.open(file, formats=formats) as image:
            _check_claim(image, file)
            yield image


@contextmanager
def blaming_the_image(file: IO[bytes]) -> Iterator[None]:
    """Turn what a parser raises about `file` into `UnreadableImage`."""
    try:
        yield
    except UnreadableImage:
        raise
    except UnidentifiedImageError:
        raise UnreadableImage(_why_unidentified(file)) from None
    except Image.DecompressionBombError:
        raise UnreadableImage(_TOO_LARGE) from None
    except MemoryError:
        raise UnreadableImage("too large: decoding it needs more memory than there is") from None
    except BROKEN as error:
        # A failing disk or network is not the image's fault, and must not drop it from a collection.
        if getattr(error, "errno", None) not in (None, errno.EINVAL) or isinstance(
            error, ConnectionError | TimeoutError
        ):
            raise
        raise UnreadableImage(f"broken image: {' '.join(str(error).split())}") from None


def to_rgb(image: Image.Image, longest: int) -> np.ndarray:
    """Decode the first frame: reduced, upright, in sRGB, on white."""
    scale = min(1.0, longest / max(image.size))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    image.draft(None, size)
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImage(
            f"too large: {image.width} x {image.height} pixels; the limit is {MAX_PIXELS // 10**6} megapixels"
        )
    stored_size = image.size
    image.load()
    if image.size != stored_size:  # Some decoders turn the image upright themselves.
        size = size[::-1]
    small = _eight_bits(image).resize(size, Image.Resampling.HAMMING, reducing_gap=2.0)
    small = _in_srgb(small, image.info.get("icc_profile"))
    if small.mode == "RGBA":
        small = Image.alpha_composite(Image.new("RGBA", small.size, "white"), small)
    if (orientation := orientation_of(image)) != 1:
        small = small.transpose(_UPRIGHT[orientation])
    return np.asarray(small.convert("RGB"))


def orientation_of(image: Image.Image) -> int:
    """The EXIF code for how to turn the `image`; 1 leaves it as it is."""
    with suppress(*BROKEN):  # Damaged EXIF does not spoil the pixels.
        if (orientation := image.getexif()[ExifTags.Base.Orientation]) in _UPRIGHT:
            return int(orientation)
    return 1


@cache
def _formats() -> tuple[str, ...]:
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener(decode_threads=1)
    with suppress(ImportError):
        from pillow_jxl import JpegXLImagePlugin

        JpegXLImagePlugin.DECODE_THREADS = 0
    # MAX_PIXELS takes the place of this warning.
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    Image.init()
    return tuple(name for name in _FORMATS if name in Image.OPEN)


def _check_claim(image: ImageFile.ImageFile, file: IO[bytes]) -> None:
    """Refuse a shape that would make a decoder reserve memory for pixels that are not there."""
    shape = f"{image.width} x {image.height} pixels"
    if max(image.size) > MAX_SIDE:
        raise UnreadableImage(f"too large: {shape}; the limit is {MAX_SIDE:,} a side")
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        width, height = (
            image.tag_v2.get(tag, 0) for tag in (ExifTags.Base.TileWidth, ExifTags.Base.TileLength)
        )
        if width * height > MAX_PIXELS:
            raise UnreadableImage(f"broken image: it claims tiles of {width} x {height} pixels")
    if isinstance(image, Jpeg):
        if image.width * image.height > MAX_JPEG_PIXELS:
            raise UnreadableImage(_TOO_LARGE)
        place, size = file.tell(), file.seek(0, io.SEEK_END)
        file.seek(place)
        if image.width * image.height > 512 * size:  # Even a blank block of 64 pixels takes a bit.
            raise UnreadableImage(f"broken image: it claims {shape}, but has only {size:,} bytes")


def _why_unidentified(file: IO[bytes]) -> str:
    file.seek(0)
    start = file.read(12)
    if not start:
        return "the file is empty"
    if start[4:] in _HEIC_BRANDS and "HEIF" not in _formats():
        return "HEIC needs the heic extra: pip install pillow-heif"
    if start.startswith(jpeg_xl.STARTS) and "JXL" not in _formats():
        return "JPEG XL needs the jxl extra: pip install pillow-jxl-plugin"
    with suppress(*BROKEN):
        tags = tiff_tags(file)
        bits, kind = tags[ExifTags.Base.BitsPerSample][0], tags.get(ExifTags.Base.SampleFormat, (1,))[0]
        channels = tags.get(ExifTags.Base.SamplesPerPixel, 1)
        if kind != 1 or bits > 16 or channels > 4:
            return (
                f"a TIFF with {channels} {_SAMPLE_KINDS[kind]} channels of {bits} bits, "
                "which is not supported; save it as RGB with 8 or 16 bits"
            )
    return "not an image in a known format, or its header is damaged"


def tiff_tags(file: IO[bytes]) -> TiffImagePlugin.ImageFileDirectory_v2:
    """The first directory of a file that is laid out as a TIFF, whatever its pixels are."""
    file.seek(0)
    header = file.read(16)
    tags = TiffImagePlugin.ImageFileDirectory_v2(header if header[2] == 43 else header[:8])  # 43: BigTIFF
    file.seek(tags.next)
    tags.load(file)
    return tags


def _eight_bits(image: Image.Image) -> Image.Image:
    """The image as L, RGB, RGBA or CMYK: the modes that Pillow resizes smoothly."""
    if image.mode[0] in "IF":
        return _deep_grey(image)
    if image.has_transparency_data:
        mode = "RGBA"
    else:
        mode = {"1": "L", "L": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    return image if image.mode == mode else image.convert(mode)


def _deep_grey(image: Image.Image) -> Image.Image:
    """Pillow would clip at 255.

    Scanners and microscopes put 10, 12 or 14 bits in a 16-bit file and do not say so. White is therefore
    the first usual top of a range that holds the brightest pixel, or else that pixel.
    """
    values = np.nan_to_num(np.array(image, dtype=np.float32), copy=False, posinf=0, neginf=0)
    brightest = float(values.max())
    tops = (1,) if image.mode == "F" else (2**bits - 1 for bits in (8, 10, 12, 14, 16))
    white = next((top for top in tops if top >= brightest), brightest)
    if "transparency" in image.info:
        values[values == image.info["transparency"]] = white
    values *= 255 / white
    return Image.fromarray(values.clip(0, out=values).round(out=values).astype(np.uint8))


def _in_srgb(image: Image.Image, profile: object) -> Image.Image:
    if not isinstance(profile, bytes) or image.mode == "L":
        return image
    transform = _srgb_transform(profile, image.mode)
    return transform.apply(image) if transform else image


@lru_cache(maxsize=16)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB" if mode == "CMYK" else mode
        )
    except (ImageCms.PyCMSError, OSError):  # Viewers, too, ignore a profile that does not fit.
        return None
