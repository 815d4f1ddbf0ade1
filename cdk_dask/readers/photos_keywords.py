"""The keywords that photo managers keep in an image (XMP, IPTC) or beside it (`.xmp` sidecars)."""

import posixpath
from contextlib import suppress
from xml.etree import ElementTree

from defusedxml.ElementTree import fromstring
from PIL import ImageFile, IptcImagePlugin

from cdk_dask.readers.photos import Folder, UnreadableImage, open_file
from cdk_dask.readers.photos_decoding import open_image

# Our sidecars file their keywords under this parent, which photo managers keep when they rewrite a file.
KEYWORD_ROOT = "cdk-dask (machine-made)"
MAX_XMP_BYTES = 16 * 2**20
MAX_XMP_ELEMENTS = 200_000

_SUBJECT = "{http://purl.org/dc/elements/1.1/}subject"
_ITEM = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"
_HIERARCHY = "{http://ns.adobe.com/lightroom/1.0/}hierarchicalSubject"
_IPTC_KEYWORDS, _IPTC_CHARSET, _IPTC_UTF8 = (2, 25), (1, 90), b"\x1b%G"


def embedded_keywords(folder: Folder, id: str) -> list[str]:
    """The distinct keywords of the image and its sidecars. Whatever is broken contributes none."""
    keywords = []
    with suppress(UnreadableImage), open_file(folder, id) as file, open_image(file) as image:
        keywords += _people_made(_xmp_packet(image), _iptc_keywords(image))
    for stem in (id, posixpath.splitext(id)[0]):
        for extension in (".xmp", ".XMP"):
            with suppress(UnreadableImage), open_file(folder, stem + extension) as file:
                keywords += _people_made(file.read(MAX_XMP_BYTES + 1), [])
    return list(dict.fromkeys(keywords))


def _people_made(packet: bytes, iptc: list[str]) -> list[str]:
    """One file's keywords, less our own annotations: a model must not learn from its predictions."""
    root = _parse(packet)
    paths = [path.split("|") for path in _items(root, _HIERARCHY)]
    ours = {word for path in paths if path[0] == KEYWORD_ROOT for word in path}
    theirs = {word for path in paths if path[0] != KEYWORD_ROOT for word in path}
    machine_made = ours - theirs
    keywords = _items(root, _SUBJECT) + iptc
    return [word for word in keywords if word and word.replace("|", "/") not in machine_made]


def _xmp_packet(image: ImageFile.ImageFile) -> bytes:
    packet = image.info.get("xmp")
    return packet.rstrip(b"\0") if isinstance(packet, bytes) else b""  # Cameras pad it with zero bytes.


def _iptc_keywords(image: ImageFile.ImageFile) -> list[str]:
    try:
        fields = IptcImagePlugin.getiptcinfo(image) or {}
    except (OSError, SyntaxError, LookupError, TypeError):
        return []
    values = fields.get(_IPTC_KEYWORDS) or []
    encoding = "utf-8" if fields.get(_IPTC_CHARSET) == _IPTC_UTF8 else "cp1252"
    listed = values if isinstance(values, list) else [values]
    return [value.decode(encoding, "replace").strip("\0 ") for value in listed if value]


def _parse(packet: bytes) -> ElementTree.Element:
    """XMP has no document type. Refusing one rules out entities, internal and external."""
    if len(packet) <= MAX_XMP_BYTES and packet.count(b"<") + packet.count(b"=") <= 2 * MAX_XMP_ELEMENTS:
        with suppress(ElementTree.ParseError, ValueError, LookupError):
            return fromstring(packet.lstrip(), forbid_dtd=True)
    return ElementTree.Element("empty")


def _items(root: ElementTree.Element, name: str) -> list[str]:
    return [(item.text or "").strip() for item in root.iterfind(f".//{name}/*/{_ITEM}")]
