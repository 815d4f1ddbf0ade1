"""Write-back and files: their owners, modes and links, and the metadata of each kind of picture."""

import io
import os
import struct

import pyarrow as pa
import pytest
from PIL import ExifTags, Image

from cdk_dask.archive.identity import Sighting
from cdk_dask.archive.sidecar_files import PhotoFolders
from tests.images.archive import Archive, contents, packet, picture, tags

UNKNOWN = '<u:mood xmlns:u="urn:unknown/" rdf:parseType="Resource"><u:name>wistful</u:name></u:mood>'
XMP = packet(["Ann"], attributes='xmp:Label="Red"', other=UNKNOWN)


@pytest.fixture
def archive(tmp_path):
    return Archive(tmp_path)


def saved(kind, **options):
    picture(0).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def box(kind, content):
    return struct.pack(">I", len(content) + 8) + kind + content


def artist():
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "Berta"
    return exif.tobytes()


def extended_jpeg():
    first = packet(attributes=f'xmlns:n="http://ns.adobe.com/xmp/note/" n:HasExtendedXMP="{"A" * 32}"')
    head = b"http://ns.adobe.com/xmp/extension/\0" + b"A" * 32 + struct.pack(">I", len(XMP))
    parts = [head + struct.pack(">I", at) + XMP[at : at + 300] for at in range(0, len(XMP), 300)]
    segments = b"".join(b"\xff\xe1" + struct.pack(">H", len(part) + 2) + part for part in reversed(parts))
    return saved("JPEG", xmp=first, exif=artist(), extra=segments)


JPEG = saved("JPEG", xmp=XMP, exif=artist())
CANON = box(b"uuid", bytes.fromhex("85c0b687820f11e08111f4ce462b6a48") + box(b"CMT1", artist()[6:]))
XMP_BOX = box(b"uuid", bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + XMP)
PACKED = box(b"brob", b"xml " + pa.compress(XMP, "brotli", asbytes=True))
KINDS = {
    "cr3": box(b"ftyp", b"crx \0\0\0\1") + box(b"moov", CANON) + XMP_BOX + box(b"mdat", bytes(9)),
    "raf": b"FUJIFILMCCD-RAW ".ljust(84) + struct.pack(">II", 92, len(JPEG)) + JPEG,
    "rw2": b"IIU\0" + struct.pack("<IHHHIII", 8, 1, 0x2E, 7, len(JPEG), 26, 0) + JPEG,
    "jxl": box(b"JXL ", b"\r\n\x87\n") + box(b"Exif", bytes(4) + artist()[6:]) + PACKED,
    "webp": saved("WEBP", xmp=XMP, exif=artist()),
    "jpg": extended_jpeg(),
    "jpeg": saved("JPEG", xmp=XMP.replace(b"Red", b"Red\x01") + b"junk", exif=artist()),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_sidecar_starts_from_all_that_is_inside(archive, monkeypatch, kind):
    (archive / f"a.{kind}").write_bytes(KINDS[kind])
    monkeypatch.setattr("tests.images.archive.sight", lambda _, photo: Sighting(photo.id, "no pixels"))
    assert archive.write("sky").added
    sidecar = (archive / f"a.{kind}.xmp").read_text()
    assert all(text in sidecar for text in (">Ann<", ">Red", ">wistful<", ">Berta<"))
    assert "HasExtendedXMP" not in sidecar and tags(archive.folder) == {f"a.{kind}": {"Ann"}}


def test_a_picture_whose_xmp_cannot_be_read_gets_no_sidecar(archive):
    archive.add("a.jpg", xmp=XMP[:300])
    archive.add("b.jpg")
    changes = archive.write("sky")
    assert "would hide" in changes.left["a.jpg"] and list(changes.added) == ["b.jpg"]


@pytest.mark.parametrize("linked", ["no", "hard", "symbolic"])
def test_a_sidecar_keeps_all_that_the_file_system_knows(archive, tmp_path, linked):
    archive.add("a.jpg")
    sidecar, other = archive / "a.jpg.xmp", tmp_path / "elsewhere.xmp"
    other.write_bytes(XMP)
    {
        "no": other.rename,
        "hard": lambda at: at.hardlink_to(other),
        "symbolic": lambda at: at.symlink_to(other),
    }[linked](sidecar)
    sidecar.chmod(0o660)
    if os.geteuid() == 0:
        os.chown(sidecar, 1501, 1600)
    os.setxattr(sidecar, "user.colour", b"green")

    def known():
        status = sidecar.stat()
        return (
            status.st_uid,
            status.st_gid,
            status.st_mode,
            status.st_nlink,
            os.getxattr(sidecar, "user.colour"),
        )

    before = known()
    for step, has_ours in ((lambda: archive.write("sky"), True), (archive.undo, False)):
        step()
        assert known() == before and sidecar.is_symlink() == (linked == "symbolic")
        assert (b">sky<" in (sidecar if linked == "no" else other).read_bytes()) == has_ours
    assert sidecar.read_bytes() == XMP


@pytest.mark.parametrize(
    ("mode", "short", "expected"), [(0o600, 0o644, 0o600), (0o775, 0o666, 0o664), (0o444, 0o640, 0o640)]
)
def test_a_new_sidecar_is_no_more_readable_than_its_sources(archive, mode, short, expected):
    archive.add("a.jpg")
    (archive / "a.xmp").write_bytes(XMP)
    (archive / "a.jpg").chmod(mode)
    (archive / "a.xmp").chmod(short)
    archive.write("sky")
    assert (archive / "a.jpg.xmp").stat().st_mode & 0o777 == expected


def test_a_sidecar_of_several_pictures_gets_nobodys_keywords(archive):
    for name in ("a.jpg", "a.png", "b.jpg", "c.jpg"):
        archive.add(name)
    for name in ("a.xmp", "b.jpg.xmp"):
        (archive / name).write_bytes(XMP)
    (archive / "c.jpg.xmp").hardlink_to(archive / "b.jpg.xmp")
    changes = archive.write("sky")
    assert list(changes.added) == ["a.jpg", "a.png"] and list(changes.left) == ["b.jpg", "c.jpg"]
    assert (archive / "a.xmp").read_bytes() == (archive / "b.jpg.xmp").read_bytes() == XMP


def test_a_name_with_no_room_for_a_sidecar_stops_no_other(archive):
    archive.add(long := "a" * 250 + ".jpg")
    archive.add("b.jpg")
    changes = archive.write("sky")
    assert list(changes.left) == [long] and list(changes.added) == ["b.jpg"]


def test_a_dry_run_shows_the_keywords_of_protected_photos(archive):
    archive.add("a.jpg")
    (archive / "a.jpg.xmp").write_bytes(XMP)
    (archive / "a.jpg.xmp").chmod(0o444)
    changes = archive.write("sky", dry_run=True)
    assert changes.added == {"a.jpg": ["sky"]} and "write-protected" in repr(changes) and not changes.left


def test_a_sidecar_torn_by_a_power_cut_is_mended(archive, monkeypatch):
    archive.add("a.jpg")
    (sidecar := archive / "a.jpg.xmp").write_bytes(XMP)

    def torn(self, id, content, sources=()):
        sidecar.write_bytes(content[: len(XMP) - 60] + XMP[-60:].replace(b"<", b"\0"))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PhotoFolders, "put", torn)
        archive.write("sky")
    assert archive.write("sky").added == {"a.jpg": ["sky"]}
    assert not archive.undo().left and sidecar.read_bytes() == XMP


def test_an_undo_is_repeated_for_a_disk_that_was_away(archive, tmp_path):
    archive.add("a.jpg")
    archive.add("disk/b.jpg")
    states = [contents(archive.folder)]
    archive.write("sky")
    states.append(contents(archive.folder))
    archive.write("sky", "sea")
    (archive / "disk").rename(tmp_path / "away")
    assert list(archive.undo().left) == ["disk/b.jpg"]
    (tmp_path / "away").rename(archive / "disk")
    for state in reversed(states):
        assert not archive.undo().left
        assert contents(archive.folder) == state
