"""The XMP fields that matter here, and reading them from a packet."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lxml import etree

from cdk_dask.readers.bookkeeping import Levels
from cdk_dask.readers.our_keywords import spelling

MAX_XMP_BYTES = 16 * 2**20
MAX_XMP_ELEMENTS = 200_000

RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
    "acdsee": "http://ns.acdsee.com/iptc/1.0/",
    "cdk": "urn:cdk-dask:xmp:1/",
}
_CATEGORY = re.compile(r'<Category Assigned="(\d)">([^<]*)|</Category>')


class Field(NamedTuple):
    prefix: str
    name: str
    container: str = ""  # Bag, Seq or Alt; none for a single value
    separator: str = ""  # between the levels of a hierarchical keyword

    @property
    def tag(self) -> str:
        return f"{{{NAMESPACES[self.prefix]}}}{self.name}"

    def levels(self, value: str) -> Levels:
        levels = value.split(self.separator) if self.separator else [value]
        return tuple(filter(None, (spelling(level.strip()) for level in levels)))

    def spell(self, levels: Levels) -> str:
        """A plain field takes the last level. A slash inside a level is written as digiKam writes it."""
        if self.separator == "/":
            return "/".join(level.replace("/", "\\") for level in levels)
        return "|".join(map(spelling, levels)) if self.separator else levels[-1]


SUBJECT = Field("dc", "subject", "Bag")
LIGHTROOM = Field("lr", "hierarchicalSubject", "Bag", "|")
DIGIKAM = Field("digiKam", "TagsList", "Seq", "/")
MICROSOFT = Field("MicrosoftPhoto", "LastKeywordXMP", "Bag", "/")
MEDIA_PRO = Field("mediapro", "CatalogSets", "Bag", "|")
ACDSEE = Field("acdsee", "categories", "", "/")  # one text, with a tree in XML of its own
HIERARCHIES = (LIGHTROOM, DIGIKAM, MICROSOFT, MEDIA_PRO, ACDSEE)
KEYWORD_FIELDS = (SUBJECT, *HIERARCHIES)
# A picture's plain keywords outside its XMP.
IPTC_KEYWORDS, WINDOWS_KEYWORDS, PNG_KEYWORDS = (Field(kind, "keywords") for kind in ("IPTC", "EXIF", "PNG"))
OLDER_KEYWORDS = (IPTC_KEYWORDS, WINDOWS_KEYWORDS, PNG_KEYWORDS)

TITLE = Field("dc", "title", "Alt")
HEADLINE = Field("photoshop", "Headline")
DESCRIPTION = Field("dc", "description", "Alt")
CAPTIONS = (TITLE, HEADLINE, DESCRIPTION)
CREATOR = Field("dc", "creator", "Seq")
RIGHTS = Field("dc", "rights", "Alt")
RATING = Field("xmp", "Rating")
LABEL = Field("xmp", "Label")

NOTE = Field("cdk", "Note")  # see `sidecar_note`
COPIED = Field("cdk", "Copied", "Bag")  # what 0.2.0 copied into a sidecar, each as `name=value`

Fields = dict[Field, list[str]]

# Programs disagree about a namespace's last slash.
BY_TAG = {
    tag: field
    for field in (*KEYWORD_FIELDS, *CAPTIONS, NOTE, COPIED)
    for tag in (field.tag, field.tag.replace("/}", "}"))
}


def parse_xmp(packet: bytes) -> etree._Element | None:
    """The root of the `packet`, or None if it is damaged, past the limits, or has a document type."""
    if len(packet) > MAX_XMP_BYTES or packet.count(b"<") + packet.count(b"=") > 2 * MAX_XMP_ELEMENTS:
        return None
    if packet.endswith(b"\0") and b"\0" not in packet[:4]:  # Cameras pad UTF-8 with zero bytes.
        packet = packet.rstrip(b"\0")
    try:
        root = etree.fromstring(packet.lstrip(), etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError:
        return None
    return None if root.getroottree().docinfo.doctype else root


def graph_of(root: etree._Element) -> etree._Element | None:
    return next(root.iter(f"{RDF}RDF"), None)


def descriptions(root: etree._Element) -> list[etree._Element]:
    """The elements that describe the photo itself, and not a face or an ingredient of it."""
    return [] if (graph := graph_of(root)) is None else graph.findall(f"{RDF}Description")


def elements(root: etree._Element) -> Iterator[tuple[Field, etree._Element]]:
    """The known fields below `root` that are written as elements."""
    for description in descriptions(root):
        yield from ((BY_TAG[child.tag], child) for child in description if child.tag in BY_TAG)


def items(element: etree._Element) -> list[etree._Element]:
    """The elements that hold a property's values."""
    return element.findall(f"*/{RDF}li") or [element]


def value_of(item: etree._Element) -> str:
    """An item with qualifiers has its value under `rdf:value`, as an element or an attribute."""
    for part in item.iter(etree.Element):
        if text := part.text if part.tag == f"{RDF}value" else part.get(f"{RDF}value"):
            return str(text).strip()
    return (item.text or "").strip()


def read_fields(root: etree._Element | None) -> Fields:
    """The values of each known field below `root`. A field that was emptied is there, with none."""
    if root is None:
        return {}
    found = [(field, value_of(item)) for field, element in elements(root) for item in items(element)]
    for description in descriptions(root):
        found += [(BY_TAG[tag], value.strip()) for tag, value in description.items() if tag in BY_TAG]
    fields: Fields = {}
    for field, value in found:
        fields.setdefault(field, []).extend(_categories(value) if field == ACDSEE else filter(None, [value]))
    return fields


def _categories(tree: str) -> Iterator[str]:
    levels: list[str] = []
    for found in _CATEGORY.finditer(tree):
        levels = [*levels, found[2]] if found[1] else levels[:-1]
        if found[1] == "1":
            yield ACDSEE.spell(tuple(levels))
