import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, PngImagePlugin

from cdk_dask.archive.photo_text import photo_text
from cdk_dask.archive.photos import list_images
from cdk_dask.archive.sidecar import OurKeywords, Sidecar
from cdk_dask.readers.our_keywords import KEYWORD_ROOT
from tests.images.archive import dng, packet, picture, tags

PICTURE = Image.new("RGB", (8, 8))


def keywords_of(folder, id):
    return photo_text(folder, next(photo for photo in list_images(folder) if photo.id == id)).tags


def iptc_segment(keywords, utf8=False):
    fields = [(1, 90, b"\x1b%G")] * utf8 + [(2, 25, word) for word in keywords]
    records = b"".join(struct.pack(">BBBH", 0x1C, *key, len(value)) + value for *key, value in fields)
    body = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + struct.pack(">I", len(records)) + records
    return b"\xff\xed" + struct.pack(">H", len(body) + 2) + body


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
def test_xmp_inside_the_file(tmp_path, name):
    content = packet(["New York", " 東京 ", "R&amp;B", "", "New York"])
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", content.decode())
    PICTURE.save(tmp_path / name, xmp=content + b"\0", pnginfo=text, tiffinfo={700: content})
    assert keywords_of(tmp_path, name) == ["New York", "東京", "R&B"]


@pytest.mark.parametrize("keywords", [["café"], ["café", "dog"]])
@pytest.mark.parametrize(("encoding", "declared"), [("utf-8", True), ("utf-8", False), ("cp1252", False)])
def test_iptc_in_either_encoding(tmp_path, keywords, encoding, declared):
    segment = iptc_segment([word.encode(encoding) for word in keywords], declared)
    PICTURE.save(tmp_path / "a.jpg", extra=segment)
    assert keywords_of(tmp_path, "a.jpg") == keywords


def test_all_sources_are_merged(tmp_path):
    PICTURE.save(tmp_path / "a.b.jpg", xmp=packet(["one"]), extra=iptc_segment([b"one", b"two"]))
    (tmp_path / "a.b.jpg.xmp").write_bytes(b"\xef\xbb\xbf" + packet(["three"]))
    (tmp_path / "a.b.XMP").write_bytes(packet(["four"]).decode().encode("utf-16"))
    (tmp_path / "a.xmp").write_bytes(packet(["another image's"]))
    assert keywords_of(tmp_path, "a.b.jpg") == ["one", "two", "three", "four"]


def test_our_own_sidecars_do_not_come_back_as_tags(tmp_path):
    PICTURE.save(tmp_path / "a.jpg", xmp=packet(["dog"]))
    (tmp_path / "a.jpg.xmp").write_bytes(
        Sidecar("", []).with_keywords(OurKeywords(dict.fromkeys(["dog", "sky", "a|b", "R&B"], set())))[0]
    )
    assert keywords_of(tmp_path, "a.jpg") == ["dog"]


def test_machine_made_keywords_stay_out_after_a_photo_manager_merged_them(tmp_path):
    hierarchy = [f"{KEYWORD_ROOT}|sky", f"{KEYWORD_ROOT}|dog", "pets|dog"]
    content = packet([KEYWORD_ROOT, "sky", "dog", "Rex"], hierarchy)
    PICTURE.save(tmp_path / "a.jpg", xmp=content, extra=iptc_segment([b"sky"]))
    assert keywords_of(tmp_path, "a.jpg") == ["dog", "Rex", "pets"]


def test_hierarchies_give_every_level_and_captions_stay_text(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.XPKeywords] = "Oslo;Ærø\0".encode("utf-16-le")
    exif[ExifTags.Base.XPTitle] = "A day out".encode("utf-16-le")
    exif[ExifTags.Base.ImageDescription] = "OLYMPUS DIGITAL CAMERA    "
    face = "<f xmlns='urn:x'><rdf:Description><dc:title>a face</dc:title></rdf:Description></f>"
    title = "<dc:description><rdf:Alt><rdf:li>No dogs, sadly</rdf:li></rdf:Alt></dc:description>"
    PICTURE.save(
        tmp_path / "a.jpg", exif=exif, xmp=packet([], ["music|AC/DC"], ["pets/cat"], other=face + title)
    )
    [photo] = list_images(tmp_path)
    expected = ["Oslo", "Ærø", "music", "AC/DC", "pets", "cat"]
    assert photo_text(tmp_path, photo) == (expected, "A day out\nNo dogs, sadly")


def test_png_text_after_the_pixels(tmp_path):
    PICTURE.save(path := tmp_path / "a.png")
    content = path.read_bytes()
    with path.open("wb") as file:
        file.write(content[:-12])
        PngImagePlugin.putchunk(file, b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + packet(["late"]))
        PngImagePlugin.putchunk(file, b"tEXt", b"Keywords\0caf\xe9, dog")
        file.write(content[-12:])
    assert keywords_of(tmp_path, "a.png") == ["late", "café", "dog"]


def test_a_raw_file_and_its_jpeg_are_one_photo_with_the_keywords_of_both(tmp_path):
    PICTURE.save(tmp_path / "a.JPG", xmp=packet(["jpeg"]))
    PICTURE.save(tmp_path / "a.tif")
    (tmp_path / "a.dng").write_bytes(dng(picture(0), xmp=packet(["raw"])))
    (tmp_path / "a.dng.xmp").write_bytes(packet(["sidecar"]))
    (tmp_path / "b.CR3").write_bytes(b"")
    (tmp_path / "b.xmp").write_bytes(packet(["alone"]))
    assert tags(tmp_path) == {"a.JPG": {"jpeg", "raw", "sidecar"}, "a.tif": set(), "b.CR3": {"alone"}}


def test_entities_are_not_expanded(tmp_path):
    PICTURE.save(tmp_path / "a.jpg")
    (tmp_path / "a.xmp").write_bytes(b'<!DOCTYPE x [<!ENTITY e "expanded">]>' + packet(["&e;"]))
    assert keywords_of(tmp_path, "a.jpg") == []


def test_a_broken_image_keeps_its_sidecar_and_broken_xmp_its_iptc(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"broken")
    (tmp_path / "a.xmp").write_bytes(packet(["kept"]))
    PICTURE.save(tmp_path / "b.jpg", xmp=packet(["lost"])[:200], extra=iptc_segment([b"kept"]))
    assert keywords_of(tmp_path, "a.jpg") == keywords_of(tmp_path, "b.jpg") == ["kept"]


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.integers(0, 800), st.binary(min_size=1, max_size=4))
def test_damaged_metadata_never_raises(tmp_path_factory, place, noise):
    path = tmp_path_factory.mktemp("damaged") / "a.jpg"
    PICTURE.save(path, xmp=packet(["one"]), extra=iptc_segment([b"two", b"three"], utf8=True))
    content = path.read_bytes()
    path.write_bytes(content[:place] + noise + content[place + len(noise) :])
    assert all(isinstance(word, str) and word for word in keywords_of(path.parent, path.name))
