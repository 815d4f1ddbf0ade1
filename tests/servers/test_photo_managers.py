"""Our reading and writing of keywords, against exiftool, exiv2 and darktable."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from cdk_dask.archive.digest import picture_digest
from cdk_dask.archive.photo_text import photo_text
from cdk_dask.archive.photos import list_images
from cdk_dask.readers.our_keywords import KEYWORD_ROOT
from tests.images.archive import Archive, dng, picture, tags

pytestmark = pytest.mark.servers

# Each field by exiftool's name: exiv2's name, the values, and what parts a value into tags (None for text).
FIELDS = {
    "XMP-dc:Subject": ("Xmp.dc.subject", ["New York", "東京", "AC/DC"], "$^"),
    "XMP-lr:HierarchicalSubject": ("Xmp.lr.hierarchicalSubject", ["pets|cat", "music|AC/DC"], r"\|"),
    "XMP-digiKam:TagsList": ("Xmp.digiKam.TagsList", ["Orte/Köln", "beach"], "/"),
    "XMP-microsoft:LastKeywordXMP": ("Xmp.MicrosoftPhoto.LastKeywordXMP", ["people/Zoë"], "/"),
    "XMP-mediapro:CatalogSets": ("Xmp.mediapro.CatalogSets", ["trips|Ærø"], r"\|"),
    "IPTC:Keywords": ("Iptc.Application2.Keywords", ["Brücke", "dog"], "$^"),
    "EXIF:XPKeywords": (None, ["Schnee;雪"], ";"),
    "XMP-dc:Title": ("Xmp.dc.title", ["Am Meer"], None),
    "XMP-dc:Description": ("Xmp.dc.description", ["Two dogs, & a <cat>"], None),
    "XMP-photoshop:Headline": ("Xmp.photoshop.Headline", ["Storm"], None),
    "IPTC:ObjectName": ("Iptc.Application2.ObjectName", ["Küste"], None),
    "IPTC:Headline": ("Iptc.Application2.Headline", ["Flood"], None),
    "IPTC:Caption-Abstract": ("Iptc.Application2.Caption", ["Un café à Paris"], None),
    "EXIF:ImageDescription": ("Exif.Image.ImageDescription", ["Smörgåsbord"], None),
    "EXIF:XPTitle": (None, ["Été"], None),
    "EXIF:XPSubject": (None, ["Holiday"], None),
    "EXIF:XPComment": (None, ["It rained"], None),
    "PNG:Title": (None, ["Señor"], None),
    "PNG:Description": (None, ["雪の日"], None),
}
HOLDS = {
    "jpg": ("XMP", "IPTC", "EXIF"),
    "tif": ("XMP", "IPTC", "EXIF"),
    "dng": ("XMP", "IPTC", "EXIF"),
    "png": ("XMP", "IPTC", "EXIF", "PNG"),
    "webp": ("XMP", "EXIF"),
    "avif": ("XMP", "EXIF"),
    "heic": ("XMP", "EXIF"),
}


def program(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def exiftool(*arguments):
    rows = json.loads(program("exiftool", "-json", *arguments))
    return {Path(row.pop("SourceFile")).name: row for row in rows}


def as_list(value):
    return value if isinstance(value, list) else [value]


def test_our_reading_equals_exiftools_for_every_field(tmp_path):
    pytest.importorskip("pillow_heif").register_heif_opener()
    jobs, asked, digests = [], {}, {}
    for number, (field, (key, values, _)) in enumerate(FIELDS.items()):
        for kind in (kind for kind, groups in HOLDS.items() if field.startswith(groups)):
            for writer in ["exiftool"] + ["exiv2"] * bool(key and kind in ("jpg", "tif", "png", "webp")):
                path = tmp_path / f"{writer}-{number}-{kind}.{kind}"
                path.write_bytes(dng(picture(0))) if kind == "dng" else picture(0).save(path)
                asked[path.name], digests[path.name] = field, picture_digest(tmp_path, path.name)
                if writer == "exiftool":
                    jobs += [*(f"-{field}={v}" for v in values), "-overwrite_original", path, "-execute"]
                else:
                    verb = "add" if field.startswith("IPTC") else "set"
                    program("exiv2", *(f"-M{verb} {key} {value}" for value in values), path)
    program("exiftool", *jobs[:-1])
    options = [f"-{field}" for field in FIELDS]
    # exiv2 writes IPTC as UTF-8 without saying so, and exiftool has to be told.
    read = exiftool(*options, *tmp_path.glob("exiftool-*"))
    read |= exiftool("-charset", "iptc=utf8", *options, *tmp_path.glob("exiv2-*"))
    photos = list_images(tmp_path)
    assert len(photos) == len(asked) > 150
    for photo in photos:
        _, values, separator = FIELDS[asked[photo.id]]
        [theirs] = map(as_list, read[photo.id].values())
        assert theirs == values
        ours = photo_text(tmp_path, photo)
        if separator:
            assert ours == ([tag for value in theirs for tag in re.split(separator, value)], ""), photo.id
        else:
            assert ours == ([], theirs[0]), photo.id
        assert picture_digest(tmp_path, photo) == digests[photo.id]


@pytest.fixture
def archive(tmp_path):
    """One photo's keywords and rating are inside it, and the other's in a sidecar."""
    archive = Archive(tmp_path)
    own = ["-Subject=dog", "-HierarchicalSubject=dog", "-Subject=Oslo", "-HierarchicalSubject=places|Oslo"]
    own += ["-XMP:Rating=4", "-XMP:Title=Walk"]
    for name in ("inside.jpg", "beside.jpg"):
        archive.add(name)
        program("exiftool", "-overwrite_original", "-IPTC:Keywords=Ann", archive / name)
    program("exiftool", "-overwrite_original", *own, archive / "inside.jpg")
    program("exiftool", *own, "-Subject=Ann", "-HierarchicalSubject=Ann", archive / "beside.jpg.xmp")
    archive.write("sky", "dog")
    return archive


PEOPLES = {"dog", "places", "Oslo", "Ann"}


@pytest.mark.parametrize("name", ["inside.jpg", "beside.jpg"])
def test_exiftool_and_darktable_show_old_keywords_rating_and_ours(archive, tmp_path, name):
    [sidecar] = exiftool(archive / f"{name}.xmp").values()
    assert set(sidecar["Subject"]) == {"dog", "Oslo", "Ann", "sky", KEYWORD_ROOT}
    assert set(sidecar["TagsList"]) - {"Ann"} == {"dog", "places/Oslo", f"{KEYWORD_ROOT}/sky"}
    exported, config = archive / "exported" / name, tmp_path / "darktable"
    places = ["--configdir", config, "--cachedir", config, "--disable-opencl"]
    program("darktable-cli", archive / name, exported, "--core", *places)
    [shown] = exiftool(exported).values()
    assert set(shown["Subject"]) == PEOPLES | {"sky", KEYWORD_ROOT} and "HierarchicalSubject" not in shown
    assert (shown["Rating"], shown["Title"]) == (sidecar["Rating"], sidecar["Title"]) == (4, "Walk")
    assert tags(archive.folder)[f"exported/{name}"] == PEOPLES


def test_the_documented_command_for_adobes_programs(archive):
    page = (Path(__file__).parents[2] / "docs/archive.md").read_text()
    [command] = re.findall(r"^exiftool .*", page.replace("\\\n", " "), re.MULTILINE)
    archive.add("untouched.jpg")
    untouched = (archive / "untouched.jpg").read_bytes()
    for believed in ("sky", "sea"):
        (archive / "untouched.jpg").unlink()
        archive.write(believed)
        (archive / "untouched.jpg").write_bytes(untouched)
        program(*shlex.split(command), cwd=archive.folder.parent)
        for shown in exiftool(archive / "inside.jpg", archive / "beside.jpg").values():
            assert set(shown["Subject"]) == {"dog", "Oslo", "Ann", believed, KEYWORD_ROOT}
            assert set(shown["HierarchicalSubject"]) == {
                "dog",
                "places|Oslo",
                "Ann",
                f"{KEYWORD_ROOT}|{believed}",
            }
        assert tags(archive.folder) == {"inside.jpg": PEOPLES, "beside.jpg": PEOPLES, "untouched.jpg": set()}
    assert (archive / "untouched.jpg").read_bytes() == untouched


@pytest.mark.parametrize("dropped", [[], ["-XMP-lr:all=", "-XMP-digiKam:all="]])
def test_a_round_trip_through_exiftool_keeps_ours_apart(archive, dropped):
    program("exiftool", "-overwrite_original", "-XMP:Rating=5", *dropped, "-ext", "xmp", archive.folder)
    assert all({"dog", "Oslo", "Ann"} <= found <= PEOPLES for found in tags(archive.folder).values())
    assert archive.write("sea").withdrawn == {"inside.jpg": ["sky"], "beside.jpg": ["sky"]}
    for shown in exiftool("-ext", "xmp", archive.folder).values():
        assert set(shown["Subject"]) == {"dog", "Oslo", "Ann", "sea", KEYWORD_ROOT} and shown["Rating"] == 5
