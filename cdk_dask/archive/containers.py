"""Where each kind of picture file keeps its blocks of metadata. No pixel is decoded."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

import pyarrow as pa
from PIL import PngImagePlugin, TiffImagePlugin
from PIL.ExifTags import IFD, Base

from cdk_dask.archive.decoding import BROKEN, UnreadableImage, open_image
from cdk_dask.archive.jpeg import Jpeg
from cdk_dask.archive.xmp_fields import MAX_XMP_BYTES

_IPTC_RESOURCE = 0x0404
_PANASONIC_PREVIEW = 0x002E  # the tag of the JPEG inside an RW2
_FUJI_PREVIEW = 84  # where a RAF gives the place and length of the JPEG inside it
_XMP_EXTENSION = b"http://ns.adobe.com/xmp/extension/\0"  # then a digest, the length and this part's offset
_XMP_BOX = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_CANON_BOX = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_IPTC_BOX = bytes.fromhex("33c7a4d2b81d4723a0baf1a3e097ad38")
_EXIF_BOX = b"JpgTiffExif->JP2"
_SEARCHED_BYTES = 128 * 2**20


@dataclass
class Blocks:
    xmp: bytes = b""
    more_xmp: bytes = b""  # what did not fit into a JPEG's first packet
    iptc: bytes = b""
    exif: dict[int, Any] = field(default_factory=dict)  # the first directory's tags, and the camera's
    byte_order: str = "be"  # of `exif`
    text: dict[str, str] = field(default_factory=dict)  # a PNG's
    comment: bytes = b""  # a JPEG's

    def add_exif(self, block: bytes | None) -> None:
        if block:
            with suppress(*BROKEN):
                self.add_tiff(io.BytesIO(block.removeprefix(b"Exif\0\0")))

    def add_tiff(self, file: IO[bytes]) -> None:
        """Most raw files are laid out as a TIFF, some under a number of their maker's in place of 42."""
        file.seek(0)
        header = file.read(16)
        self.byte_order = "le" if header[:2] == b"II" else "be"
        if header[2] != 43:  # BigTIFF
            header = (b"II*\0" if header[:2] == b"II" else b"MM\0*") + header[4:8]
        offset = TiffImagePlugin.ImageFileDirectory_v2(header).next
        for _ in ("first", "camera's"):
            tags = TiffImagePlugin.ImageFileDirectory_v2(header)
            file.seek(offset)
            tags.load(file)
            for tag in tags:
                if tag in (Base.IPTCNAA, Base.XMLPacket, Base.ImageResources):
                    tags.tagtype[tag] = 1  # These are bytes, whatever a program calls them.
                if tag in _WANTED and tag not in self.exif:
                    with suppress(*BROKEN):
                        self.exif[tag] = tags[tag]
            if not (offset := tags.get(IFD.Exif)):
                break


_WANTED = {
    *(Base.IPTCNAA, Base.XMLPacket, Base.ImageResources, _PANASONIC_PREVIEW),
    *(Base.XPKeywords, Base.XPTitle, Base.XPSubject, Base.XPComment, Base.ImageDescription, Base.UserComment),
    *(Base.Artist, Base.Copyright, Base.Rating, Base.DateTimeOriginal, Base.DateTimeDigitized),
    *(Base.SubsecTimeOriginal, Base.SubsecTimeDigitized, Base.OffsetTimeOriginal, Base.OffsetTimeDigitized),
}


def read_blocks(file: IO[bytes]) -> Blocks:
    """What the picture `file` holds, as far as it can be read. Its content decides its kind."""
    blocks, start = Blocks(), file.read(12)
    with suppress(UnreadableImage, *(kind for kind in BROKEN if kind is not OSError)):
        if start.startswith((b"II", b"MM")) and start[6:10] != b"HEAP":  # not Canon's CRW
            blocks.add_tiff(file)
            blocks.xmp = blocks.exif.get(Base.XMLPacket, b"")
            blocks.iptc = blocks.exif.get(Base.IPTCNAA) or blocks.exif.get(Base.ImageResources, b"")
            if start[2:3] == b"U" and (preview := blocks.exif.get(_PANASONIC_PREVIEW)):
                _add_image(blocks, io.BytesIO(preview))
        elif start.startswith(b"FUJIFILM"):
            file.seek(_FUJI_PREVIEW)
            offset, length = struct.unpack(">II", file.read(8))
            file.seek(offset)
            _add_image(blocks, io.BytesIO(file.read(min(length, _SEARCHED_BYTES))))
        elif start.startswith(b"\x89PNG"):
            _add_png(blocks, file)
        elif start[4:] == b"ftypcrx " or start[4:8] in (b"jP  ", b"JXL "):
            _add_boxes(blocks, file, 0, file.seek(0, io.SEEK_END))
        elif start.startswith((b"GIF", b"II", b"\0MRM", b"FOVb")):
            _add_found_packet(blocks, file)
        else:
            _add_image(blocks, file)
    return blocks


def _add_image(blocks: Blocks, file: IO[bytes]) -> None:
    with open_image(file) as image:
        blocks.xmp = blocks.xmp or image.info.get("xmp") or b""
        blocks.iptc = blocks.iptc or image.info.get("photoshop", {}).get(_IPTC_RESOURCE, b"")
        blocks.add_exif(image.info.get("exif"))
        if isinstance(image, Jpeg):
            blocks.comment = image.info.get("comment", b"")
            parts = [
                data[len(_XMP_EXTENSION) :] for _, data in image.applist if data.startswith(_XMP_EXTENSION)
            ]
            blocks.more_xmp = b"".join(part[40:] for part in sorted(parts) if part[:32] in blocks.xmp)


def _add_png(blocks: Blocks, file: IO[bytes]) -> None:
    """Text may follow the pixels, where Pillow would find it only by decoding them."""
    file.seek(8)
    stream = PngImagePlugin.PngStream(file)
    with suppress(SyntaxError, struct.error, ValueError):
        while (chunk := stream.read())[0] != b"IEND":
            kind, start, length = chunk
            if kind in (b"tEXt", b"zTXt", b"iTXt", b"eXIf"):
                stream.call(kind, start, length)
            file.seek(start + length + 4)
    blocks.text = text = stream.im_text

    def profile(name: str) -> bytes:
        """ImageMagick's way to keep another format's block: a name, a length, then hexadecimal digits."""
        with suppress(ValueError):
            return bytes.fromhex(text.get(f"Raw profile type {name}", "").lstrip().split("\n", 2)[-1])
        return b""

    blocks.xmp = stream.im_info.get("xmp") or text.get("XML:com.adobe.xmp", "").encode() or profile("xmp")
    blocks.iptc = profile("iptc") or profile("8bim")
    blocks.add_exif(stream.im_info.get("exif") or profile("exif") or profile("APP1"))


def _add_boxes(blocks: Blocks, file: IO[bytes], start: int, end: int, depth: int = 0) -> None:
    """CR3, JPEG 2000 and JPEG XL."""
    for kind, first, last in _boxes(file, start, end):
        if kind in (b"moov", _CANON_BOX) and depth < 2:
            _add_boxes(blocks, file, first, last, depth + 1)
        elif kind in (b"xml ", _XMP_BOX, _IPTC_BOX, b"Exif", _EXIF_BOX, b"CMT1", b"CMT2", b"brob"):
            content = file.read(min(last - first, MAX_XMP_BYTES + 1))
            if kind == b"brob":  # another box, compressed
                stream = pa.CompressedInputStream(pa.BufferReader(content[4:]), "brotli")
                kind, content = content[:4], b""
                with suppress(OSError):
                    content = stream.read(MAX_XMP_BYTES + 1)
            if kind in (b"xml ", _XMP_BOX):
                blocks.xmp = blocks.xmp or content * (b"rdf:RDF" in content)
            elif kind == _IPTC_BOX:
                blocks.iptc = content
            else:
                blocks.add_exif(content[4 + int.from_bytes(content[:4]) :] if kind == b"Exif" else content)


def _boxes(file: IO[bytes], start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Each box's kind or UUID, and the span of its content, at whose start the `file` then stands."""
    while start + 8 <= end:
        file.seek(start)
        size, kind = struct.unpack(">I4s", file.read(8))
        size = int.from_bytes(file.read(8)) if size == 1 else size or end - start
        kind = file.read(16) if kind == b"uuid" else kind
        if start + size < file.tell():
            return
        yield kind, file.tell(), min(start + size, end)
        start += size


def _add_found_packet(blocks: Blocks, file: IO[bytes]) -> None:
    """XMP is made to be found without knowing the file's layout."""
    file.seek(0)
    _, opening, rest = file.read(_SEARCHED_BYTES).partition(b"<x:xmpmeta")
    blocks.xmp = opening + b"".join(rest.partition(b"</x:xmpmeta>")[:2])
