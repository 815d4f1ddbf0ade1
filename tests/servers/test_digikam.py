"""The real digiKam's database, before and after a write-back and an undo."""

import shutil
import subprocess
from pathlib import Path

import pytest

from cdk_dask.readers.our_keywords import KEYWORD_ROOT
from tests.images.archive import Archive, contents, dng, packet, picture
from tests.servers.digikam import DigiKam

pytestmark = pytest.mark.servers

FACE = (
    "-XMP-mwg-rs:RegionInfo={AppliedToDimensions={W=96,H=64,Unit=pixel},RegionList=[{Name=Oma Berta,"
    "Type=Face,Area={X=0.5,Y=0.5,W=0.2,H=0.2,Unit=normalized}}]}"
)
XMP = [
    *(
        FACE,
        "-XMP-exif:DateTimeOriginal=1962:07:01 12:00:00",
        "-XMP:GPSLatitude=54.3",
        "-XMP:GPSLongitude=10.1",
    ),
    *("-XMP-digiKam:PickLabel=3", "-XMP-digiKam:ColorLabel=2", "-XMP:Rating=4", "-XMP-photoshop:City=Kiel"),
    *("-XMP:Title=Quay", "-XMP:Description=At the quay", "-XMP:Description-de=Am Kai", "-XMP:Creator=Ann"),
    *("-HierarchicalSubject=Trips|North|Kiel", "-Subject=Kiel", "-Subject=only plain"),
    *("-XMP:Credit=An agency", "-XMP:State=North", "-XMP:Location=Quay", "-XMP:Source=An album"),
]
IPTC = [
    f"-IPTC:{name}=its {name}"
    for name in (
        *("ObjectName", "Caption-Abstract", "By-line", "By-lineTitle", "City", "Sub-location", "Headline"),
        *("Province-State", "Country-PrimaryLocationName", "Credit", "Source", "CopyrightNotice"),
        *("SpecialInstructions", "OriginalTransmissionReference", "Writer-Editor"),
    )
] + ["-IPTC:Keywords=St. Pauli", "-IPTC:Keywords=AC/DC", "-IPTC:Urgency=2", "-IPTC:DateCreated=1971:02:03"]
TAKEN = ["-EXIF:DateTimeOriginal=2020:01:01 10:00:00", "-EXIF:CreateDate=2020:01:01 10:00:00"]
EXIF = [
    *(
        *TAKEN,
        "-EXIF:ImageDescription=Smörgåsbord",
        "-EXIF:Rating=3",
        "-EXIF:Make=Example",
        "-Orientation#=6",
    ),
    *("-XPKeywords=snow;Ærø", "-XPTitle=Winter", "-EXIF:GPSLatitude=1.5", "-EXIF:GPSLatitudeRef=N"),
    *("-EXIF:GPSLongitude=2.5", "-EXIF:GPSLongitudeRef=E"),
]
OLD = "1962:07:01 12:00:00"
INSIDE = {
    **{f"xmp-{kind}.{kind}": XMP for kind in ("jpg", "tif", "png", "webp", "heic", "dng", "jp2")},
    **{f"iptc-{kind}.{kind}": IPTC for kind in ("jpg", "tif", "png", "dng")},
    **{f"exif-{kind}.{kind}": EXIF for kind in ("jpg", "tif", "png", "heic", "dng")},
    "all.jpg": XMP + IPTC + EXIF,
    "bare.jpg": [],
    "slash.jpg": ["-HierarchicalSubject=Music|AC/DC", "-Subject=AC/DC"],
    "plain.jpg": ["-Subject=AC/DC", "-Subject=a|b", "-IPTC:Keywords=only in IPTC"],
    "acdsee.jpg": ['-XMP-acdsee:Categories=<Categories><Category Assigned="0">Pets<Category Assigned="1">Rex'
                   "</Category></Category></Categories>"],
    "comment.jpg": ["-UserComment=雪の日", "-ImageDescription=second", "-IPTC:Caption-Abstract=third"],
    "camera.jpg": ["-ImageDescription=OLYMPUS DIGITAL CAMERA"],
    "created.jpg": [*TAKEN, f"-XMP-photoshop:DateCreated={OLD}"],
    "digitised.jpg": [*TAKEN, f"-XMP-xmp:CreateDate={OLD}"],
    "redated.jpg": [*TAKEN, f"-XMP-photoshop:DateCreated={OLD}", f"-XMP-exif:DateTimeOriginal={OLD}"],
    "scanned.jpg": [TAKEN[0], f"-XMP-photoshop:DateCreated={OLD}", f"-XMP-exif:DateTimeOriginal={OLD}"],
    "beside.jpg": [],
    "short.jpg": ["-Subject=inside"],
    "rated.jpg": XMP,
    "edited.jpg": ["-TagsList=trip", "-TagsList=old name", "-XMP:Description=old text"],
}  # fmt: skip
BESIDE = {
    "beside.jpg.xmp": XMP,
    "short.xmp": XMP,
    "rated.jpg.xmp": ["-XMP:Rating=1"],
    "edited.jpg.xmp": ["-TagsList=trip"],
}
OURS = {("ImageTags", (KEYWORD_ROOT, *path)) for path in (("sky",), ("Animals", "Heron"), ("R&B\\Soul",))}


def test_only_our_keywords_differ(tmp_path):
    pytest.importorskip("pillow_heif").register_heif_opener()
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/archives/format-2.zip", tmp_path / "0.2.0")
    archive, jobs = Archive(tmp_path), []
    for name in INSIDE:
        (archive / name).write_bytes(dng(picture(name), xmp=packet())) if "dng" in name else archive.add(name)
    for name, options in (INSIDE | BESIDE).items():
        jobs += [*options, "-overwrite_original", archive / name, "-execute"] * bool(options)
    subprocess.run(["exiftool", *jobs[:-1]], check=True, capture_output=True, timeout=120)
    shutil.copy(tmp_path / "0.2.0/photos/scan.jpg", archive.folder)
    digikam, files = DigiKam(archive.folder, tmp_path / "home"), contents(archive.folder)

    before = digikam.scan()
    assert before.keys() == {*INSIDE, "scan.jpg"}
    for name in ("xmp-jpg.jpg", "xmp-tif.tif", "xmp-png.png", "beside.jpg", "short.jpg"):
        for shown in ("tagRegion", "Oma Berta", "1962-07-01", "54.3", "Pick Label", "Color Label", "Am Kai"):
            assert shown in str(before[name]), name

    shutil.copy(tmp_path / "0.2.0/photos/scan.jpg.xmp", archive.folder)  # which hides that picture's label
    assert not archive.write("sky", "Animals|Heron", "R&B/Soul").left
    after, kept = digikam.scan(), {("ImageTags", (KEYWORD_ROOT, word)) for word in ("sea", "boat")}
    expected = {name: rows | OURS | (kept if name == "scan.jpg" else set()) for name, rows in before.items()}
    # This digiKam reads nothing inside a HEIC file, so there the sidecar brings the metadata to light.
    assert "Oma Berta" in str(after["xmp-heic.heic"]) and after["exif-heic.heic"] >= OURS
    expected = {name: rows for name, rows in expected.items() if not name.endswith(".heic")}
    wrong = [f"{name} lost {row}" for name, rows in expected.items() for row in rows - after[name]]
    wrong += [f"{name} gained {row}" for name, rows in expected.items() for row in after[name] - rows]
    assert not wrong, "\n".join(sorted(wrong))

    assert not archive.undo().left
    (archive / "scan.jpg.xmp").unlink()
    assert contents(archive.folder) == files and digikam.scan() == before
