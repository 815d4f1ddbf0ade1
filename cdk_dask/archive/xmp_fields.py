"""The XMP fields that matter here, and reading them from a packet."""

from collections.abc import Iterator
from typing import NamedTuple

from lxml import etree

# Our keywords are filed under this parent. As a plain keyword, it says that a file holds some of ours.
KEYWORD_ROOT = "cdk-dask (machine-made)"
MAX_XMP_BYTES = 16 * 2**20
MAX_XMP_ELEMENTS = 200_000

RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
    "cdk": "urn:cdk-dask:xmp:1/",
}

Levels = tuple[str, ...]  # a hierarchical keyword, from the top down


class Field(NamedTuple):
    prefix: str
    name: str
    container: str = ""  # Bag, Seq or Alt; none for a single value
    separator: str = ""  # between the levels of a hierarchical keyword

    @property
    def tag(self) -> str:
        return f"{{{NAMESPACES[self.prefix]}}}{self.name}"

    def levels(self, value: str) -> Levels:
        """A level that holds the separator is spelt with the other field's, as Immich does."""
        levels = (level.strip().replace("|", "/") for level in value.split(self.separator))
        return tuple(filter(None, levels))

    def spell(self, levels: Levels) -> str:
        other = "|" if self.separator == "/" else "/"
        return self.separator.join(level.replace(self.separator, other) for level in levels)


SUBJECT = Field("dc", "subject", "Bag")
LIGHTROOM = Field("lr", "hierarchicalSubject", "Bag", "|")
DIGIKAM = Field("digiKam", "TagsList", "Seq", "/")
HIERARCHIES = (
    LIGHTROOM,
    DIGIKAM,
    Field("MicrosoftPhoto", "LastKeywordXMP", "Bag", "/"),
    Field("mediapro", "CatalogSets", "Bag", "|"),
)
# Every photo manager reads at least one of these, so keywords are written to all of them.
KEYWORD_FIELDS = (SUBJECT, LIGHTROOM, DIGIKAM)

TITLE = Field("dc", "title", "Alt")
HEADLINE = Field("photoshop", "Headline")
DESCRIPTION = Field("dc", "description", "Alt")
CREATOR = Field("dc", "creator", "Seq")
RIGHTS = Field("dc", "rights", "Alt")
RATING = Field("xmp", "Rating")
LABEL = Field("xmp", "Label")
CAPTIONS = (TITLE, HEADLINE, DESCRIPTION)
# darktable forgets a picture's own values of these when it has a sidecar.
DETAILS = (TITLE, DESCRIPTION, CREATOR, RIGHTS, RATING, LABEL)

# The values that we copied into a sidecar from elsewhere, each as `name=value`.
COPIED = Field("cdk", "Copied", "Bag")

Fields = dict[Field, list[str]]

# Programs disagree about a namespace's last slash.
_BY_TAG = {
    tag: field
    for field in (SUBJECT, *HIERARCHIES, HEADLINE, *DETAILS, COPIED)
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


def properties(root: etree._Element) -> Iterator[tuple[Field, etree._Element]]:
    """The known fields below `root` that are written as elements."""
    for description in descriptions(root):
        yield from ((_BY_TAG[child.tag], child) for child in description if child.tag in _BY_TAG)


def items(element: etree._Element) -> list[etree._Element]:
    """The elements that hold a property's values."""
    return element.findall(f"*/{RDF}li") or [element]


def read_fields(root: etree._Element | None) -> Fields:
    """The values of each known field below `root` that has any."""
    if root is None:
        return {}
    found = [(field, item.text) for field, element in properties(root) for item in items(element)]
    for description in descriptions(root):
        found += [(_BY_TAG[tag], value) for tag, value in description.items() if tag in _BY_TAG]
    fields: Fields = {}
    for field, text in found:
        if value := (text or "").strip():
            fields.setdefault(field, []).append(value)
    return fields


def copies(fields: Fields, field: Field) -> list[str]:
    """The values of `field` that we copied into the sidecar with these `fields`.

    Once a program has dropped one of the keyword fields, a copy may be all that is left of a keyword.
    """
    if field in KEYWORD_FIELDS and not all(keywords in fields for keywords in KEYWORD_FIELDS):
        return []
    entries = (entry.partition("=") for entry in fields.get(COPIED, ()))
    return [value for name, _, value in entries if name == field.name]


def originals(fields: Fields) -> Fields:
    """A sidecar's `fields` without our copies, which are read where they came from."""
    copied = {field: set(copies(fields, field)) for field in fields}
    return {field: [v for v in values if v not in copied[field]] for field, values in fields.items()}
