"""Files that ask for far more memory than they are worth, read by a process that has little to spare."""

import io
import json
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import Image

READ_UNDER_A_CAP = """
import json, resource, sys, psutil
from cdk_dask.archive.photos import UnreadableImage, list_images, load_image
from cdk_dask.archive.photo_text import photo_text

load_image(sys.argv[1], "plain.png", 8)
cap = psutil.Process().memory_info().vms + 200 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
found = {}
for photo in list_images(sys.argv[1]):
    try:
        load_image(sys.argv[1], photo.id, 192)
        found[photo.id] = photo_text(sys.argv[1], photo).tags
    except UnreadableImage as error:
        found[photo.id] = str(error)
print(json.dumps(found))
"""
OPENING = (
    b'<rdf:RDF xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b"<rdf:Description><dc:subject><rdf:Bag><rdf:li>dog</rdf:li></rdf:Bag></dc:subject>"
)
CLOSING = b"</rdf:Description></rdf:RDF>"
LAUGHS = b"".join(b'<!ENTITY e%d "%s">' % (n + 1, b"&e%d;" % n * 10) for n in range(12))


def small(format, **options):
    file = io.BytesIO()
    Image.new("RGB", (16, 16)).save(file, format, **options)
    return file.getvalue()


def png(width, height):
    content = small("PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def progressive_jpeg(side):
    content = small("JPEG", progressive=True)
    at = content.index(b"\xff\xc2") + 5
    return content[:at] + struct.pack(">HH", side, side) + content[at + 4 :]


def tiled_tiff(side):
    tags = {256: 16, 257: 16, 258: 8, 259: 8, 262: 1, 322: side, 323: side, 324: 8, 325: 4}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_huge_claims_and_huge_sidecars_are_refused_in_little_memory(tmp_path):
    pictures = {
        "wide.png": (png(30_000, 30_000), "too large"),
        "thin.png": (png(1, 60_000_000), "65,535 a side"),
        "allowed.png": (png(8_000, 8_000), "more memory"),
        "progressive.jpg": (progressive_jpeg(13_000), "claims 13000 x 13000 pixels"),
        "tiles.tif": (tiled_tiff(40_000), "tiles of 40000 x 40000"),
    }
    sidecars = {
        "plain": OPENING + CLOSING,
        "laughs": b'<!DOCTYPE r [<!ENTITY e0 "ha">' + LAUGHS + b"]>" + OPENING + b"&e12;" + CLOSING,
        "crowded": OPENING + b"<a/>" * 4_000_000 + CLOSING,
        "deep": OPENING + b"<dc:subject>" * 100_000 + b"</dc:subject>" * 100_000 + CLOSING,
        "endless": OPENING + CLOSING,
    }
    for name, (content, _) in pictures.items():
        (tmp_path / name).write_bytes(content)
    for name, content in sidecars.items():
        (tmp_path / f"{name}.png").write_bytes(small("PNG"))
        (tmp_path / f"{name}.xmp").write_bytes(content)
    with (tmp_path / "endless.xmp").open("r+b") as file:
        file.truncate(2**32)
    command = [sys.executable, "-c", READ_UNDER_A_CAP, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    for name, (_, reason) in pictures.items():
        assert reason in found[name]
    assert found["plain.png"] == ["dog"]
    assert found["laughs.png"] == found["deep.png"] == found["crowded.png"] == found["endless.png"] == []
