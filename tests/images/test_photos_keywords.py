import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from cdk_dask.readers.photos_keywords import KEYWORD_ROOT, embedded_keywords
from cdk_dask.writers import xmp as xmp_writer

PICTURE = Image.new("RGB", (8, 8))


def xmp(keywords, hierarchy=()):
    flat, nested = ("".join(f"<rdf:li>{word}</rdf:li>" for word in words) for words in (keywords, hierarchy))
    return f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:lr="http://ns.adobe.com/lightroom/1.0/">
<dc:creator><rdf:Seq><rdf:li>not a keyword</rdf:li></rdf:Seq></dc:creator>
<dc:subject><rdf:Bag>{flat}</rdf:Bag></dc:subject>
<lr:hierarchicalSubject><rdf:Bag>{nested}</rdf:Bag></lr:hierarchicalSubject>
</rdf:Description></rdf:RDF></x:xmpmeta>   <?xpacket end="w"?>""".encode()


def iptc_segment(keywords, utf8=False):
    fields = [(1, 90, b"\x1b%G")] * utf8 + [(2, 25, word) for word in keywords]
    records = b"".join(struct.pack(">BBBH", 0x1C, *key, len(value)) + value for *key, value in fields)
    body = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + struct.pack(">I", len(records)) + records
    return b"\xff\xed" + struct.pack(">H", len(body) + 2) + body


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
def test_xmp_inside_the_file(tmp_path, name):
    packet = xmp(["New York", " 東京 ", "R&amp;B", "", "New York"])
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", packet.decode())
    PICTURE.save(tmp_path / name, xmp=packet + b"\0", pnginfo=text, tiffinfo={700: packet})
    assert embedded_keywords(tmp_path, name) == ["New York", "東京", "R&B"]


@pytest.mark.parametrize("keywords", [["café"], ["café", "dog"]])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_iptc_in_its_declared_encoding(tmp_path, keywords, encoding):
    segment = iptc_segment([word.encode(encoding) for word in keywords], encoding == "utf-8")
    PICTURE.save(tmp_path / "a.jpg", extra=segment)
    assert embedded_keywords(tmp_path, "a.jpg") == keywords


def test_all_sources_are_merged(tmp_path):
    PICTURE.save(tmp_path / "a.b.jpg", xmp=xmp(["one"]), extra=iptc_segment([b"one", b"two"]))
    (tmp_path / "a.b.jpg.xmp").write_bytes(b"\xef\xbb\xbf" + xmp(["three"]))
    (tmp_path / "a.b.XMP").write_bytes(xmp(["four"]).decode().encode("utf-16"))
    (tmp_path / "a.xmp").write_bytes(xmp(["another image's"]))
    assert embedded_keywords(tmp_path, "a.b.jpg") == ["one", "two", "three", "four"]


def test_our_own_sidecars_do_not_come_back_as_tags(tmp_path):
    PICTURE.save(tmp_path / "a.jpg", xmp=xmp(["dog"]))
    (tmp_path / "a.jpg.xmp").write_bytes(xmp_writer._sidecar(["dog", "sky", "black|white", "R&B"]))
    assert embedded_keywords(tmp_path, "a.jpg") == ["dog"]


def test_machine_made_keywords_stay_out_after_a_photo_manager_merged_them(tmp_path):
    hierarchy = [f"{KEYWORD_ROOT}|sky", f"{KEYWORD_ROOT}|dog", "pets|dog"]
    packet = xmp([KEYWORD_ROOT, "sky", "dog", "Rex"], hierarchy)
    PICTURE.save(tmp_path / "a.jpg", xmp=packet, extra=iptc_segment([b"sky"]))
    assert embedded_keywords(tmp_path, "a.jpg") == ["dog", "Rex", "pets"]


def test_entities_are_not_expanded(tmp_path):
    (tmp_path / "a.xmp").write_bytes(b'<!DOCTYPE x [<!ENTITY e "expanded">]>' + xmp(["&e;"]))
    assert embedded_keywords(tmp_path, "a.jpg") == []


def test_a_broken_image_keeps_its_sidecar_and_broken_xmp_its_iptc(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"broken")
    (tmp_path / "a.xmp").write_bytes(xmp(["kept"]))
    PICTURE.save(tmp_path / "b.jpg", xmp=xmp(["lost"])[:200], extra=iptc_segment([b"kept"]))
    assert embedded_keywords(tmp_path, "a.jpg") == embedded_keywords(tmp_path, "b.jpg") == ["kept"]


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.integers(0, 800), st.binary(min_size=1, max_size=4))
def test_damaged_metadata_never_raises(tmp_path_factory, place, noise):
    path = tmp_path_factory.getbasetemp() / "damaged.jpg"
    PICTURE.save(path, xmp=xmp(["one"]), extra=iptc_segment([b"two", b"three"], utf8=True))
    content = path.read_bytes()
    path.write_bytes(content[:place] + noise + content[place + len(noise) :])
    assert all(isinstance(word, str) and word for word in embedded_keywords(path.parent, path.name))
