import errno
import io
import os
import struct
import subprocess
import sys
import zlib

import cv2
import fsspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from cdk_dask.archive.decoding import open_image, to_rgb
from cdk_dask.archive.digest import picture_digest
from cdk_dask.archive.photos import UnreadableImage, list_images, load_image
from cdk_dask.errors import InputError
from tests.images.archive import dng, packet, picture

QUARTERS = np.array([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [220, 220, 40]]], np.uint8)
PICTURE = Image.fromarray(QUARTERS.repeat(32, axis=0).repeat(48, axis=1))


def encoded(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def loaded(folder, content, longest=500):
    (folder / "a.img").write_bytes(content)
    return load_image(folder, "a.img", longest)


def assert_looks_like(pixels, expected):
    expected = np.asarray(expected)
    assert pixels.dtype == np.uint8 and pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() < 6


def ids(folder):
    return [photo.id for photo in list_images(folder)]


NAMES = ["b.JPG", "a/z.png", "a/deep/[1] é::x.tiff", "._b.JPG", ".cache/c.jpg", "@eaDir/t.jpg", "notes.txt"]
NAMES += ["#recycle/a.jpg", "a/#snapshot/1/a.jpg", "@Recently-Snapshot/a.jpg", "My Previews.lrdata/a.jpg"]
LISTED = ["a/deep/[1] é::x.tiff", "a/z.png", "b.JPG"]


@pytest.mark.parametrize("protocol", ["", "memory://"])
def test_lists_and_loads_nested_images_but_not_hidden_files(tmp_path, protocol):
    folder = f"{protocol}{tmp_path}/photos [2019]"
    fs, root = fsspec.url_to_fs(folder)
    content = encoded(PICTURE, "PNG")
    for name in NAMES:
        fs.makedirs(os.path.split(f"{root}/{name}")[0], exist_ok=True)
        fs.pipe_file(f"{root}/{name}", content)
    assert ids(folder) == ids(folder + "/") == LISTED
    for photo in list_images(folder):
        assert photo.size == len(content) and photo.modified > 0
        assert_looks_like(load_image(folder, photo.id, 500), PICTURE)


def test_follows_links_without_loops_or_repeated_folders(tmp_path):
    for name in ("photos/real", "outside"):
        (tmp_path / name).mkdir(parents=True)
        PICTURE.save(tmp_path / name / "a.png")
    photos = tmp_path / "photos"
    links = {"alias": "real", "real/up": "..", "top": "..", "away": "../outside", "b.png": "real/a.png"}
    for name, target in {**links, "lost.png": "nothing", "self.png": "self.png"}.items():
        (photos / name).symlink_to(target)
    assert ids(photos) == ["away/a.png", "b.png", "lost.png", "real/a.png", "self.png"]
    with pytest.raises(UnreadableImage, match="link to nothing"):
        load_image(photos, "lost.png", 100)
    with pytest.raises(UnreadableImage, match="leads back to itself"):
        load_image(photos, "self.png", 100)
    with pytest.raises(InputError, match="self.png: a link that leads back to itself"):
        list_images(photos / "self.png")


def test_a_missing_or_imageless_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: no such folder"):
        list_images(tmp_path / "absent")
    with pytest.raises(InputError, match=f"{tmp_path}: no images"):
        list_images(tmp_path)


@pytest.mark.parametrize(
    ("mode", "format"),
    [("RGB", name) for name in ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000")]
    + [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "GIF"), ("P", "PNG"), ("RGBA", "PNG"), ("LAB", "TIFF")],
)
def test_modes_and_formats_give_the_same_picture(tmp_path, mode, format):
    image = PICTURE.quantize() if mode == "P" else PICTURE.convert(mode)
    assert_looks_like(loaded(tmp_path, encoded(image, format)), PICTURE)


@pytest.mark.parametrize(
    ("dtype", "white", "format"),
    [("u1", 255, "PNG"), ("<u2", 65535, "PNG"), (">u2", 65535, "TIFF"), ("f4", 1, "TIFF")]
    + [("<u2", 2**bits - 1, format) for bits in (8, 10, 12, 14) for format in ("PNG", "TIFF")],
)
def test_deep_greys_are_scaled_not_clipped(tmp_path, dtype, white, format):
    grey = PICTURE.convert("L")
    deep = Image.fromarray((np.asarray(grey) / 255 * white).astype(dtype))
    assert_looks_like(loaded(tmp_path, encoded(deep, format)), grey.convert("RGB"))


@pytest.mark.parametrize(
    ("mode", "options"),
    [("RGBA", {}), ("LA", {}), ("RGB", {"transparency": (0, 0, 0)})]
    + [(mode, {"transparency": 0}) for mode in ("P", "L", "I;16")],
)
def test_transparent_pixels_are_white(tmp_path, mode, options):
    assert (loaded(tmp_path, encoded(Image.new(mode, (40, 30)), "PNG", **options), 20) == 255).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, format):
    marked = PICTURE.copy()
    marked.getexif()[0x0112] = orientation
    upright = ImageOps.exif_transpose(marked)
    content = (
        encoded(PICTURE, format, exif=marked.getexif().tobytes(), quality=95) if format != "TIFF" else None
    )
    content = content or encoded(PICTURE, format, exif=marked.getexif())
    assert_looks_like(loaded(tmp_path, content), upright)
    assert_looks_like(loaded(tmp_path, content, 48), upright.reduce(2))


def test_a_colour_profile_is_applied_and_a_damaged_one_ignored(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    assert_looks_like(
        loaded(tmp_path, encoded(PICTURE, "PNG", icc_profile=swapped)), np.asarray(PICTURE)[..., ::-1]
    )
    assert_looks_like(loaded(tmp_path, encoded(PICTURE, "PNG", icc_profile=profile[:60])), PICTURE)


def test_heic_is_read_upright(tmp_path):
    pytest.importorskip("pillow_heif").register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encoded(PICTURE, "HEIF", exif=exif.tobytes(), quality=90)
    assert_looks_like(loaded(tmp_path, content), PICTURE.rotate(-90, expand=True))


def test_heic_without_the_extra_says_what_to_install(tmp_path):
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    script = (
        "import sys; sys.modules['pillow_heif'] = None\n"
        "from cdk_dask.archive.photos import load_image; load_image(sys.argv[1], 'a.heic', 9)"
    )
    result = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert "UnreadableImage: HEIC needs the heic extra" in result.stderr


@pytest.mark.parametrize(
    ("size", "shape"), [((1, 1), (1, 1)), ((3000, 1), (1, 100)), ((900, 1800), (100, 50))]
)
def test_images_are_reduced_but_never_enlarged(tmp_path, size, shape):
    assert loaded(tmp_path, encoded(Image.new("RGB", size), "JPEG"), 100).shape == (*shape, 3)


def test_a_200_megapixel_jpeg_is_read(tmp_path):
    """Each block of this flat grey picture takes two bits."""
    content = encoded(Image.new("L", (16, 16), 128), "JPEG", optimize=True)
    shape, scan = content.index(b"\xff\xc0") + 5, content.index(b"\xff\xda") + 10
    header = content[:shape] + struct.pack(">HH", 12_240, 16_320) + content[shape + 4 : scan]
    pixels = loaded(tmp_path, header + bytes(12_240 * 16_320 // 256) + b"\xff\xd9", 192)
    assert_looks_like(pixels, np.full((144, 192, 3), 128))


@pytest.mark.parametrize(
    ("format", "options", "end"),
    [("JPEG", {}, 2), ("JPEG", {"progressive": True}, 2), ("JPEG", {}, 1), ("PNG", {}, 12), ("GIF", {}, 1)],
)
def test_a_file_that_lacks_only_its_end_marker_is_whole(tmp_path, format, options, end):
    for seed in range(10):
        content = encoded(picture(seed), format, **options)
        assert np.array_equal(loaded(tmp_path, content[:-end]), loaded(tmp_path, content))
        with pytest.raises(UnreadableImage, match="truncated"):
            loaded(tmp_path, content[: len(content) * 2 // 3])


@pytest.mark.parametrize(("orientation", "angle"), [(1, 0), (3, 180), (6, -90), (8, 90)])
def test_a_raw_file_is_read_from_its_preview(tmp_path, orientation, angle):
    pytest.importorskip("rawpy")
    (tmp_path / "a.dng").write_bytes(dng(PICTURE, orientation))
    assert_looks_like(load_image(tmp_path, "a.dng", 500), PICTURE.rotate(angle, expand=True))
    (tmp_path / "b.nef").write_bytes(b"not raw")
    with pytest.raises(UnreadableImage, match="not a raw file"):
        load_image(tmp_path, "b.nef", 500)


def test_a_raw_file_without_the_extra_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    (tmp_path / "a.dng").write_bytes(dng(PICTURE))
    with pytest.raises(UnreadableImage, match="needs the raw extra"):
        load_image(tmp_path, "a.dng", 500)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_the_digest_ignores_keywords_but_not_pixels_or_orientation(tmp_path, format):
    def digest(image, trailer=b"", **options):
        (tmp_path / "a.img").write_bytes(encoded(image, format, **options) + trailer)
        return picture_digest(tmp_path, "a.img")

    turned, edited = Image.Exif(), PICTURE.copy()
    turned[0x0112] = 3
    edited.paste("black", (80, 56, 96, 64))
    assert digest(PICTURE) == digest(PICTURE, b"a video", xmp=packet(["dog"]))
    assert len({digest(PICTURE), digest(edited), digest(PICTURE, exif=turned)}) == 3


def png_claiming(side):
    content = encoded(PICTURE, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not an image"),
        (encoded(PICTURE, "EPS"), "not an image"),
        (encoded(PICTURE, "JPEG")[:-20], "truncated"),
        (png_claiming(9_000), "9000 x 9000 pixels; the limit is 64 megapixels"),
        (png_claiming(100_000), "too large"),
        (
            cv2.imencode(".tif", np.ones((4, 4, 3), "f4"), [259, 1])[1].tobytes(),
            "3 floating-point channels of 32",
        ),
    ],
    ids=["empty", "html", "eps", "truncated", "large", "huge", "float"],
)
def test_unreadable_files_have_a_reason(tmp_path, content, reason):
    with pytest.raises(UnreadableImage, match=reason):
        loaded(tmp_path, content)


def test_a_failing_disk_is_not_blamed_on_the_image():
    class Failing(io.BytesIO):
        def read(self, size=-1):
            raise OSError(errno.EIO, "Input/output error")

    with pytest.raises(OSError, match="Input/output"), open_image(Failing()):
        pass


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    st.sampled_from(["JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP"]),
    st.lists(st.tuples(st.integers(0, 250), st.integers(0, 255)), min_size=1, max_size=3),
)
def test_a_damaged_file_loads_or_is_unreadable(format, damage):
    content = bytearray(encoded(PICTURE.reduce(4), format))
    for place, value in damage:
        content[place % len(content)] = value
    try:
        with open_image(io.BytesIO(content)) as image:
            pixels = to_rgb(image, 16)
    except UnreadableImage as error:
        assert str(error) and "\n" not in str(error)
    else:
        assert pixels.shape[2] == 3 and max(pixels.shape[:2]) <= 16
