"""The metadata inside a picture as one packet: its XMP, and what a sidecar would hide of IPTC and EXIF."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from lxml import etree
from PIL.ExifTags import Base

from cdk_dask.archive import xmp_editing as editing
from cdk_dask.archive import xmp_fields as xmp
from cdk_dask.archive.containers import Blocks, read_blocks
from cdk_dask.archive.decoding import BROKEN, blaming_the_image
from cdk_dask.archive.photos import PhotoFile, UnreadableImage, open_file
from cdk_dask.archive.xmp_fields import Field, Fields
from cdk_dask.readers.bookkeeping import is_filler
from cdk_dask.readers.sources import PathLike

# digiKam shows IPTC's urgency as stars, but XMP's as a colour label. No other program reads these stars.
_STARS = Field("MicrosoftPhoto", "Rating")
_PERCENT_OF_URGENCY = {"8": "0", "6": "1", "5": "25", "4": "50", "2": "75", "1": "99"}
# By number, the IPTC records that digiKam takes for deleted if a sidecar lacks them.
_IPTC = {
    5: xmp.TITLE,
    10: _STARS,
    15: Field("photoshop", "Category"),
    20: Field("photoshop", "SupplementalCategories", "Bag"),
    25: xmp.IPTC_KEYWORDS,
    40: Field("photoshop", "Instructions"),
    80: xmp.CREATOR,
    85: Field("photoshop", "AuthorsPosition"),
    90: Field("photoshop", "City"),
    92: Field("Iptc4xmpCore", "Location"),
    95: Field("photoshop", "State"),
    100: Field("Iptc4xmpCore", "CountryCode"),
    101: Field("photoshop", "Country"),
    103: Field("photoshop", "TransmissionReference"),
    105: xmp.HEADLINE,
    110: Field("photoshop", "Credit"),
    115: Field("photoshop", "Source"),
    116: xmp.RIGHTS,
    120: xmp.DESCRIPTION,
    122: Field("photoshop", "CaptionWriter"),
}
_EXIF = {
    Base.ImageDescription: xmp.DESCRIPTION,
    Base.Artist: xmp.CREATOR,
    Base.Copyright: xmp.RIGHTS,
    Base.Rating: xmp.RATING,
}
# No sidecar hides these, so they are only read.
_WINDOWS = {
    Base.XPKeywords: xmp.WINDOWS_KEYWORDS,
    Base.XPTitle: xmp.TITLE,
    Base.XPSubject: xmp.HEADLINE,
    Base.XPComment: xmp.DESCRIPTION,
}
_PNG = {"Title": xmp.TITLE, "Description": xmp.DESCRIPTION, "Keywords": xmp.PNG_KEYWORDS}
# Where digiKam looks for a caption in XMP, after `dc:description`.
_OTHER_CAPTIONS = (Field("exif", "UserComment"), Field("tiff", "ImageDescription"), Field("acdsee", "notes"))
_TAKEN, _DIGITISED = Field("exif", "DateTimeOriginal"), Field("xmp", "CreateDate")
_DATES = {
    _TAKEN: (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal),
    _DIGITISED: (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
}
_XMP_DATES = (_TAKEN, Field("photoshop", "DateCreated"), _DIGITISED, Field("xmp", "ModifyDate"))
_EXIF_DATE = re.compile(r"([12]\d{3}):(\d\d):(\d\d) (\d\d:\d\d:\d\d)")
_ZONE = re.compile(r"[-+]\d\d:\d\d")
_CONTROLS = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(x0*(1?[0-8bcef]|1[9ad])|0);", re.IGNORECASE)
_EXTENDED = "{http://ns.adobe.com/xmp/note/}HasExtendedXMP"
_LARGEST_EXTENDED = 2**18  # A phone keeps a depth map or a second picture there, which is no metadata.

Found = Iterator[tuple[Field, str]]


class Embedded(NamedTuple):
    root: etree._Element  # what a sidecar must say to hide nothing
    fields: Fields  # each block's keywords apart, and all blocks' captions together
    is_whole: bool  # False if there is XMP that cannot be read


def read_embedded(folder: PathLike, photo: str | PhotoFile) -> Embedded:
    """The metadata inside the `photo` below `folder`. Whatever is broken gives none."""
    blocks, is_whole = Blocks(), False
    with suppress(UnreadableImage), open_file(folder, photo) as file, blaming_the_image(file):
        blocks, is_whole = read_blocks(file), True
    root = _parsed(blocks.xmp)
    is_whole &= root is not None or not blocks.xmp.strip(b"\0 \r\n")
    root = editing.new_packet() if root is None else root
    for element in editing.properties(_parsed(blocks.more_xmp)).values():
        if sum(map(len, editing.texts(element))) <= _LARGEST_EXTENDED:
            editing.put(root, element)
    etree.strip_attributes(root, _EXTENDED)
    etree.strip_elements(root, _EXTENDED)
    fields, iptc, exif = xmp.read_fields(root), _gathered(_iptc(blocks.iptc)), _gathered(_exif(blocks.exif))
    for block in (iptc, _gathered(_windows(blocks.exif)), exif, _gathered(_png(blocks.text))):
        for field in block.keys() & {*xmp.CAPTIONS, *xmp.OLDER_KEYWORDS}:
            fields[field] = fields.get(field, []) + block[field]
    for field in fields.keys() & xmp.CAPTIONS:
        fields[field] = list(dict.fromkeys(fields[field]))
    _complete(root, blocks, iptc, exif)
    return Embedded(root, fields, is_whole)


def _parsed(packet: bytes) -> etree._Element | None:
    """Other readers step over control characters, and over what follows the packet's end."""
    root = xmp.parse_xmp(packet) if packet else None
    if root is None and packet:
        root = xmp.parse_xmp(_CONTROLS.sub(b" ", packet.partition(b"<?xpacket end")[0]))
    return None if root is None or xmp.graph_of(root) is None else root


def _complete(root: etree._Element, blocks: Blocks, iptc: Fields, exif: Fields) -> None:
    """Add what only IPTC or EXIF says. Where they differ, the choice is digiKam's."""
    own, older = editing.properties(root), exif | iptc
    older.pop(xmp.IPTC_KEYWORDS, None)
    captions = [_user_comment(blocks.exif.get(Base.UserComment), blocks.byte_order)]
    captions += exif.get(xmp.DESCRIPTION, []) + iptc.get(xmp.DESCRIPTION, [])
    if captions := [text for text in captions if text and not is_filler(text)]:
        first = [xmp.value_of(xmp.items(own[field.tag])[0]) for field in _OTHER_CAPTIONS if field.tag in own]
        captions = [*filter(None, [*first, editing.clean(decoded(blocks.comment))]), *captions]
    older[xmp.DESCRIPTION] = captions
    urgency = [] if xmp.RATING in exif else older.get(_STARS, [])
    older[_STARS] = [_PERCENT_OF_URGENCY[value] for value in urgency if value in _PERCENT_OF_URGENCY]
    for field, values in older.items():
        said = "".join(editing.texts(own[field.tag])) if field.tag in own else ""
        # For places and credits, digiKam asks IPTC first. Its text may be XMP's, cut short.
        comes_first = field.prefix in ("photoshop", "Iptc4xmpCore") and not field.container
        if values and (not said or (comes_first and not said.startswith(values[0]))):
            editing.set_values(root, field, values if field.container in ("Bag", "Seq") else values[:1])
    if any(date.tag in own for date in _XMP_DATES):
        _put_exif_dates(root, own, blocks.exif)


def _put_exif_dates(root: etree._Element, own: dict[str, etree._Element], tags: dict[int, Any]) -> None:
    """Inside a picture, EXIF's dates come before XMP's. In a sidecar, any date comes before the picture's."""
    # digiKam goes by the first date that two fields agree on, so one EXIF field alone overrules nothing.
    is_confirmed = tags.get(Base.DateTimeOriginal) == tags.get(Base.DateTimeDigitized)
    for field, parts in _DATES.items():
        date, fraction, zone = (str(tags.get(tag, "")).strip("\0 ") for tag in parts)
        if found := _EXIF_DATE.match(date):
            date = found.expand(r"\1-\2-\3T\4")
            said = "".join(editing.texts(own[field.tag])) if field.tag in own else None
            is_overruled = (
                said is not None and not said.startswith(date) and (is_confirmed or field != _TAKEN)
            )
            if is_overruled or (said is None and field == _TAKEN):
                date += f".{fraction}" * fraction.isdecimal() + zone * bool(_ZONE.fullmatch(zone))
                editing.set_values(root, field, [date])


def _gathered(block: Found) -> Fields:
    fields: Fields = {}
    with suppress(*BROKEN):
        for field, text in block:
            if value := editing.clean(text):
                fields.setdefault(field, []).append(value)
    return fields


def _iptc(block: bytes) -> Found:
    """Pillow reads these records only from a JPEG or TIFF whose pixels it supports."""
    records = io.BytesIO(block)
    if block.startswith(b"8BIM"):  # Photoshop's wrapping: a name of even length, then a size
        name = block.index(b"8BIM\x04\x04") + 6
        records.seek(name + (block[name] + 2) // 2 * 2 + 4)
    while len(head := records.read(5)) == 5 and head[0] == 0x1C:
        length = int.from_bytes(head[3:])
        if length >= 0x8000:
            length = int.from_bytes(records.read(length - 0x8000))
        value = records.read(length)
        if head[1] == 2 and head[2] in _IPTC:
            yield _IPTC[head[2]], decoded(value)


def _exif(tags: dict[int, Any]) -> Found:
    for tag, field in _EXIF.items():
        if isinstance(value := tags.get(tag), str | int):
            yield field, _repaired(str(value))


def _windows(tags: dict[int, Any]) -> Found:
    for tag, field in _WINDOWS.items():
        text = bytes(tags.get(tag, b"")).decode("utf-16-le", "replace")
        yield from ((field, value) for value in (text.split(";") if tag == Base.XPKeywords else [text]))


def _png(text: dict[str, str]) -> Found:
    for key, field in _PNG.items():
        value = _repaired(text.get(key, ""))
        yield from ((field, part) for part in (re.split("[,;]", value) if key == "Keywords" else [value]))


def _user_comment(value: Any, byte_order: str) -> str:
    """Eight bytes name its encoding. UTF-16 should have the file's byte order, unless its zeros differ."""
    if not isinstance(value, bytes):
        return editing.clean(_repaired(value)) if isinstance(value, str) else ""
    kind, text = value[:8], value[8:]
    if kind.startswith(b"UNICODE"):
        zeros = text[::2].count(0) - text[1::2].count(0)
        order = byte_order if 4 * abs(zeros) < len(text) else "be" if zeros > 0 else "le"
        return editing.clean(text.decode(f"utf-16-{order}", "replace").removeprefix("\ufeff"))
    text = text.rstrip(b"\0")  # Phones keep binary data of their own here.
    return "" if _CONTROLS.search(text) else editing.clean(decoded(text))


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
