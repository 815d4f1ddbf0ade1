"""Photos, raw files and sidecars for tests."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from cdk_dask.archive.digest import SIDE, picture_digest
from cdk_dask.archive.identity import Sighting, load_with_look
from cdk_dask.archive.ledger import word_mark
from cdk_dask.archive.photo_text import photo_text
from cdk_dask.archive.photos import list_images
from cdk_dask.archive.sidecar_changes import undo_keywords, write_keywords
from cdk_dask.archive.sidecar_files import PhotoFolders
from cdk_dask.archive.sidecar_journal import Journal
from cdk_dask.archive.sidecar_plan import Assignment, Author
from cdk_dask.store import Folder

NAMESPACES = (
    'xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:lr="http://ns.adobe.com/lightroom/1.0/" '
    'xmlns:digiKam="http://www.digikam.org/ns/1.0/" xmlns:xmp="http://ns.adobe.com/xap/1.0/"'
)


def picture(seed, size=(96, 64)):
    colours = np.random.default_rng(zlib.crc32(str(seed).encode())).integers(0, 256, (4, 6, 3), np.uint8)
    return Image.fromarray(colours).resize(size)


def jpeg(seed):
    picture(seed).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def packet(flat=(), lightroom=(), digikam=(), attributes="", other=""):
    lists = {"dc:subject": flat, "lr:hierarchicalSubject": lightroom, "digiKam:TagsList": digikam}
    body = "".join(
        f"<{name}><rdf:Bag>{''.join(f'<rdf:li>{word}</rdf:li>' for word in words)}</rdf:Bag></{name}>\n"
        for name, words in lists.items()
        if words
    )
    return f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" {NAMESPACES} {attributes}>
{body}{other}</rdf:Description></rdf:RDF></x:xmpmeta>   <?xpacket end="w"?>""".encode()


def dng(preview, orientation=1, xmp=None):
    """A raw file whose first directory is a JPEG preview, and whose sensor saw nothing."""
    preview.save(jpeg := io.BytesIO(), "JPEG", quality=95)
    jpeg, sensor, xmp = jpeg.getvalue(), bytes(2 * 64 * 64), xmp or packet()

    def directory(*entries):
        packed = (struct.pack("<HHII", *entry) for entry in sorted(entries))
        return (struct.pack("<H", len(entries)) + b"".join(packed)).ljust(300, b"\0")

    def image(kind, size, bits, compression, colours, samples, start, length):
        values = (kind, *size, bits, compression, colours, start, samples, size[1], length)
        return [
            (tag, 4, 1, v)
            for tag, v in zip((254, 256, 257, 258, 259, 262, 273, 277, 278, 279), values, strict=True)
        ]

    return b"".join(
        [
            b"II*\0\x08\0\0\0",
            directory(
                *image(1, preview.size, 8, 7, 6, 3, 624 + len(sensor), len(jpeg)),
                *[(271, 2, 8, 608), (272, 2, 8, 616), (274, 3, 1, orientation), (330, 4, 1, 308)],
                *[(700, 1, len(xmp), 624 + len(sensor) + len(jpeg)), (50706, 1, 4, 0x0401)],
            ),
            directory(
                *image(0, (64, 64), 16, 1, 32803, 1, 624, len(sensor)),
                *[(33421, 3, 2, 0x20002), (33422, 1, 4, 0x02010100)],
            ),
            b"Example\0Camera1\0" + sensor + jpeg + xmp,
        ]
    )


def tags(folder):
    return {photo.id: set(photo_text(folder, photo).tags) for photo in list_images(folder)}


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


class Archive:
    """A photo folder with a journal, and no model: a test says what is believed."""

    def __init__(self, place):
        self.folder, self.journal = place / "photos", Folder.at(place / "journal")
        self.folder.mkdir()

    def __truediv__(self, name):
        return self.folder / name

    def add(self, name, **options):
        (self / name).parent.mkdir(exist_ok=True)
        picture(name).save(self / name, **options)

    def write(self, *concepts, run="run", dry_run=False, **options):
        """Every photo gets the `concepts`. Each `run` has a journal of its own."""
        author = Author(run, self._journal(run), set(map(word_mark, concepts)), **options)
        return write_keywords(self._files, self._assignments(concepts), author, dry_run)

    def undo(self, run="run", **options):
        return undo_keywords(self._files, self._assignments(()), self._journal(run), **options)

    @property
    def _files(self):
        return PhotoFolders({"": str(self.folder)})

    def _journal(self, run):
        return Journal(self.journal if run == "run" else self.journal.parent / run)

    def _assignments(self, concepts):
        return [Assignment(photo, sight(self.folder, photo), concepts) for photo in list_images(self.folder)]


def sight(folder, photo):
    return Sighting(photo.id, picture_digest(folder, photo), load_with_look(folder, photo, SIDE)[1])
