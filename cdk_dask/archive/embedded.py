"""The keywords, titles and ratings inside a picture: XMP, IPTC, EXIF and PNG text, under XMP's names."""

import io
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

from PIL import ExifTags, Image, PngImagePlugin

from cdk_dask.archive import xmp_fields as xmp
from cdk_dask.archive.decoding import BROKEN, blaming_the_image, open_image, tiff_tags
from cdk_dask.archive.photos import PhotoFile, UnreadableImage, open_file
from cdk_dask.archive.xmp_fields import Field, Fields
from cdk_dask.readers.sources import PathLike

_IPTC = {
    25: xmp.SUBJECT,
    5: xmp.TITLE,
    105: xmp.HEADLINE,
    120: xmp.DESCRIPTION,
    80: xmp.CREATOR,
    116: xmp.RIGHTS,
}
_WINDOWS = {
    ExifTags.Base.XPKeywords: xmp.SUBJECT,
    ExifTags.Base.XPTitle: xmp.TITLE,
    ExifTags.Base.XPSubject: xmp.HEADLINE,
    ExifTags.Base.XPComment: xmp.DESCRIPTION,
}
_EXIF = {
    ExifTags.Base.ImageDescription: xmp.DESCRIPTION,
    ExifTags.Base.Artist: xmp.CREATOR,
    ExifTags.Base.Copyright: xmp.RIGHTS,
    ExifTags.Base.Rating: xmp.RATING,
}
_PNG = {"Title": xmp.TITLE, "Description": xmp.DESCRIPTION}
# What cameras put where a caption belongs.
_NO_CAPTION = re.compile(r"[A-Z ]*(DIGITAL (STILL )?CAMERA|DSC)|default|DCIM[\\/].*")
_TIFF_STARTS = (b"II", b"MM")  # Most raw files, too, are laid out as a TIFF.
_IPTC_RESOURCE = 0x0404

Found = Iterator[tuple[Field, str]]


def embedded_fields(folder: PathLike, photo: str | PhotoFile) -> Fields:
    """The fields inside the `photo` below `folder`, XMP's values first. Whatever is broken gives none."""
    fields: Fields = {}
    with suppress(UnreadableImage), open_file(folder, photo) as file, blaming_the_image(file):
        for block in _blocks(file):
            known = {(field, value) for field, values in fields.items() for value in values}
            known.discard((xmp.SUBJECT, xmp.KEYWORD_ROOT))  # Each block that has ours says so.
            with suppress(*BROKEN):
                for field, text in block:
                    value = text.strip("\0 \t\r\n")
                    if value and (field, value) not in known and not _is_filler(field, value):
                        fields.setdefault(field, []).append(value)
    return fields


def _is_filler(field: Field, value: str) -> bool:
    return field in xmp.CAPTIONS and bool(_NO_CAPTION.fullmatch(value))


def _blocks(file: IO[bytes]) -> list[Found]:
    if file.read(2) in _TIFF_STARTS:
        tags = tiff_tags(file)
        tags.tagtype[ExifTags.Base.IPTCNAA] = 7  # These are bytes, though Photoshop calls them numbers.
        return [_xmp(tags.get(ExifTags.Base.XMLPacket)), _iptc(tags.get(ExifTags.Base.IPTCNAA)), _exif(tags)]
    with open_image(file) as image:
        if image.format == "PNG":
            return _png_blocks(file)
        iptc = image.info.get("photoshop", {}).get(_IPTC_RESOURCE)
        return [_xmp(image.info.get("xmp")), _iptc(iptc), _exif_block(image.info.get("exif"))]


def _png_blocks(file: IO[bytes]) -> list[Found]:
    """Text may follow the pixels, where Pillow would find it only by decoding them."""
    file.seek(8)
    stream = PngImagePlugin.PngStream(file)
    with suppress(SyntaxError, struct.error, ValueError):
        while (chunk := stream.read())[0] != b"IEND":
            kind, start, length = chunk
            if kind in (b"tEXt", b"zTXt", b"iTXt", b"eXIf"):
                stream.call(kind, start, length)
            file.seek(start + length + 4)
    text = stream.im_text

    def profile(name: str) -> bytes:
        """ImageMagick's way to keep another format's block: a name, a length, then hexadecimal digits."""
        with suppress(ValueError):
            return bytes.fromhex(text.get(f"Raw profile type {name}", "").lstrip().split("\n", 2)[-1])
        return b""

    plain = [(field, text.get(key, "")) for key, field in _PNG.items()]
    plain += [(xmp.SUBJECT, word) for word in re.split("[,;]", text.get("Keywords", ""))]
    return [
        _xmp(stream.im_info.get("xmp") or text.get("XML:com.adobe.xmp") or profile("xmp")),
        _iptc(profile("iptc") or profile("8bim")),
        _exif_block(stream.im_info.get("exif") or profile("exif") or profile("APP1")),
        ((field, _repaired(value)) for field, value in plain),
    ]


def _xmp(packet: Any) -> Found:
    packet = packet[0] if isinstance(packet, tuple) else packet
    if packet:
        fields = xmp.read_fields(xmp.parse_xmp(packet.encode() if isinstance(packet, str) else packet))
        yield from ((field, value) for field, values in fields.items() for value in values)


def _iptc(block: Any) -> Found:
    """Pillow reads these records only from a JPEG or TIFF whose pixels it supports."""
    records = io.BytesIO(block or b"")
    if records.getvalue().startswith(b"8BIM"):  # Photoshop's wrapping: a name of even length, then a size
        name = records.getvalue().index(b"8BIM\x04\x04") + 6
        records.seek(name + (block[name] + 2) // 2 * 2 + 4)
    while len(head := records.read(5)) == 5 and head[0] == 0x1C:
        length = int.from_bytes(head[3:])
        if length >= 0x8000:
            length = int.from_bytes(records.read(length - 0x8000))
        value = records.read(length)
        if head[1] == 2 and head[2] in _IPTC:
            yield _IPTC[head[2]], decoded(value)


def _exif_block(block: bytes | None) -> Found:
    if block:
        exif = Image.Exif()
        exif.load(block)
        yield from _exif(exif)


def _exif(tags: Mapping[int, Any]) -> Found:
    for tag, field in _WINDOWS.items():
        text = bytes(tags.get(tag, b"")).decode("utf-16-le", "replace")
        yield from ((field, value) for value in (text.split(";") if field == xmp.SUBJECT else [text]))
    for tag, field in _EXIF.items():
        if isinstance(value := tags.get(tag), str | int):
            yield field, _repaired(str(value))


def decoded(value: bytes) -> str:
    """Programs write UTF-8 without declaring it. Text in the older encoding is almost never valid UTF-8."""
    try:
        return value.decode()
    except UnicodeDecodeError as error:
        if error.reason == "unexpected end of data" and len(value) in (32, 64):  # cut at a field's limit
            return value.decode(errors="ignore")
        return value.decode("cp1252", "replace")


def _repaired(text: str) -> str:
    """Pillow takes the bytes of EXIF and plain PNG text for Latin-1."""
    try:
        return decoded(text.encode("latin-1"))
    except UnicodeEncodeError:
        return text
