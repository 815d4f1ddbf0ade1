"""Models of what digiKam, darktable and Immich show of a JPEG, and of what they save.

They follow digiKam's `loadSidecarData`, `getImageTagsPath` and `setImageTagsPath`; darktable's `exif.cc`; and
Immich's `metadata.service.ts`. They share no code with the package.
"""

import struct
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from tests.images.archive import picture

RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
LISTS = ("subject", "hierarchicalSubject", "TagsList", "LastKeywordXMP", "CatalogSets")
PLACES = {
    "subject": "http://purl.org/dc/elements/1.1/",
    "description": "http://purl.org/dc/elements/1.1/",
    "hierarchicalSubject": "http://ns.adobe.com/lightroom/1.0/",
    "TagsList": "http://www.digikam.org/ns/1.0/",
    "PickLabel": "http://www.digikam.org/ns/1.0/",
    "LastKeywordXMP": "http://ns.microsoft.com/photo/1.0/",
    "CatalogSets": "http://ns.iview-multimedia.com/mediapro/1.0/",
    "Rating": "http://ns.adobe.com/xap/1.0/",
    "City": "http://ns.adobe.com/photoshop/1.0/",
    "xmp_version": "http://darktable.sf.net/",
    "Note": "urn:cdk-dask:xmp:1/",
}
IPTC = {"Keywords": 25, "City": 90, "description": 120}
EXIV2, EXIFTOOL = "XMP Core 4.4.0-Exiv2", "Image::ExifTool 12.57"


def serialised(values, toolkit):
    def text(name, value):
        items = "".join(f"<rdf:li>{escape(item)}</rdf:li>" for item in value)
        return f"<rdf:Bag>{items}</rdf:Bag>" if name in LISTS else escape(value)

    body = "".join(f'<n:{n} xmlns:n="{PLACES[n]}">{text(n, v)}</n:{n}>' for n, v in values.items() if v)
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="{toolkit}"><rdf:RDF xmlns:rdf="{RDF[1:-1]}">'
        f'<rdf:Description rdf:about="">{body}</rdf:Description></rdf:RDF></x:xmpmeta>'
    ).encode()


def read(path):
    """A sidecar's values by name, or None."""
    if path is None or not path.exists():
        return None
    values = {}
    for element in ElementTree.parse(path).iterfind(f".//{RDF}Description/*"):
        name = element.tag.rpartition("}")[2]
        items = [item.text or "" for item in element.iter(f"{RDF}li")]
        values[name] = items if name in LISTS else (items or [element.text])[0]
    return values


@dataclass
class Photo:
    path: Path
    xmp: dict = field(default_factory=dict)
    iptc: dict = field(default_factory=dict)
    linked: Path | None = None  # the sidecar that Immich knows

    def save(self):
        pairs = [(IPTC[n], v) for n, vs in self.iptc.items() for v in (vs if n == "Keywords" else [vs])]
        records = b"".join(struct.pack(">BBBH", 0x1C, 2, n, len(v)) + v.encode() for n, v in pairs)
        body = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + struct.pack(">I", len(records)) + records
        segment = b"\xff\xed" + struct.pack(">H", len(body) + 2) + body
        picture(self.path.name).save(self.path, xmp=serialised(self.xmp, "Adobe XMP Core"), extra=segment)

    @property
    def long(self):
        return self.path.with_suffix(".jpg.xmp")

    @property
    def short(self):
        return self.path.with_suffix(".xmp")


def _paths(values, separator):
    return {tuple(value.split(separator)) for value in values if value}


class DigiKam:
    """It reads one sidecar in place of the picture's XMP and IPTC, and saves all its tags in every field."""

    details = ("description", "Rating", "PickLabel", "City")

    def _sidecar(self, photo):
        return photo.short if photo.short.exists() else photo.long

    def _values(self, photo):
        found = read(self._sidecar(photo))
        city = {name: value for name, value in photo.iptc.items() if name == "City"}
        return photo.iptc | photo.xmp | city if found is None else found

    def show(self, photo):
        values, tags = self._values(photo), set()
        for name in (
            "TagsList",
            "LastKeywordXMP",
            "hierarchicalSubject",
            "CatalogSets",
            "subject",
            "Keywords",
        ):
            tags = tags or _paths(values.get(name, ()), "|" if name[0] in "hC" else "/")
        return tags, {name: values[name] for name in self.details if values.get(name)}

    def save(self, photo, tags, details):
        values = {n: v for n, v in self._values(photo).items() if n not in (*self.details, "Keywords")}
        values |= {name: ["/".join(tag) for tag in sorted(tags)] for name in ("TagsList", "LastKeywordXMP")}
        values |= {n: ["|".join(tag) for tag in sorted(tags)] for n in ("hierarchicalSubject", "CatalogSets")}
        values["subject"] = [tag[-1] for tag in sorted(tags)]
        self._sidecar(photo).write_bytes(serialised(values | details, EXIV2))


class Darktable:
    """It knows only `a.jpg.xmp`, and there only two keyword fields. All else in the file stays."""

    details = ("description", "Rating")

    def show(self, photo):
        found = read(photo.long)
        values = photo.iptc | photo.xmp if found is None else found
        tags = _paths(values.get("hierarchicalSubject") or values.get("subject", ()), "|")
        tags |= _paths(values.get("Keywords", ()), "|")
        return tags, {name: values[name] for name in self.details if values.get(name)}

    def save(self, photo, tags, details):
        values = {name: value for name, value in (read(photo.long) or {}).items() if name not in self.details}
        values["hierarchicalSubject"] = ["|".join(tag) for tag in sorted(tags)]
        values["subject"] = sorted({level for tag in tags for level in tag})
        photo.long.write_bytes(serialised(values | details | {"xmp_version": "5"}, EXIV2))


class Immich:
    """It keeps to the sidecar that it has linked, whose fields win one by one. It saves tags in one field."""

    details = ("description", "Rating")

    def _sidecar(self, photo):
        photo.linked = next((p for p in (photo.linked, photo.long, photo.short) if p and p.exists()), None)
        return photo.linked

    def show(self, photo):
        values = photo.iptc | photo.xmp | (read(self._sidecar(photo)) or {})
        name = next((n for n in ("TagsList", "hierarchicalSubject") if values.get(n)), "Keywords")
        tags = _paths(values.get(name, ()), "|" if name == "hierarchicalSubject" else "/")
        return tags, {name: values[name] for name in self.details if values.get(name)}

    def save(self, photo, tags, details):
        (old_tags, old_details), path = self.show(photo), self._sidecar(photo) or photo.long
        values = (read(path) or {}) | {n: v for n, v in details.items() if old_details.get(n) != v}
        if tags != old_tags:
            values["TagsList"] = ["/".join(tag) for tag in sorted(tags)] or [""]
        path.write_bytes(serialised(values, EXIFTOOL))
        photo.linked = path
