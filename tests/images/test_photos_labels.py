"""Labels as exports and data sets keep them, and what a listing leaves out."""

import io
import json
import tarfile

import click
import numpy as np
import pytest
from PIL import Image

from cdk_dask import cli
from cdk_dask.archive import listing, shard_patterns
from cdk_dask.archive.folder_tags import folder_tags
from cdk_dask.archive.jpeg_xl import claimed_size
from cdk_dask.archive.photo_text import photo_text
from cdk_dask.archive.photos import UnreadableImage, list_images, load_image
from cdk_dask.errors import InputError
from tests.images.archive import jpeg, packet, picture
from tests.images.shards import parquet, tar


def read(folder, files, source=""):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    source = f"{folder}/{source}".rstrip("/")
    return {photo.id: photo_text(source, photo) for photo in list_images(source, report=True)}


LONG = "a_name_that_is_so_long_that_takeout_cuts_even_into_it.jpg"


def test_each_of_takeouts_names(tmp_path, caplog):
    names = {
        "a.jpg": "a.jpg.json",
        "b.jpg": "b.jpg.supplemental-metadata.json",
        "b(1).jpg": "b.jpg.supplemental-metadata(1).json",
        "c(2).jpg": "c.jpg(2).json",
        "Party (3).jpg": "Party (3).jpg.supplemental-metadata.json",
        "PXL_20240101_120000000.PORTRAIT.jpg": "PXL_20240101_120000000.PORTRAIT.jpg.supplement.json",
        "d.jpg": "d.jpg..json",
        LONG: f"{LONG[:46]}.json",
    }
    files = {note: {"title": name, "description": f"of {note}"} for name, note in names.items()}
    names["b-edited.jpg"] = names["b.jpg"]
    files |= dict.fromkeys([*names, "e.mp4", "f.MOV", "g.psd", "g.aae"], b"")
    found = read(tmp_path, files | {"e.mp4.supplemental-metadata.json": {}})
    assert found == {name: ([], f"of {note}") for name, note in names.items()}
    assert caplog.messages == [
        f"Left out of {tmp_path}: videos: 2 (such as e.mp4); .psd files: 1 (such as g.psd)"
    ]


def test_the_sidecars_of_osxphotos(tmp_path):
    ours = "cdk-dask (machine-made)"
    grouped = {
        "IPTC:Keywords": ["dog"],
        "XMP:Subject": "wall",
        "XMP:TagsList": ["Pets/dog"],
        "XMP:Title": "Rex",
    }
    plain = {"Subject": ["sea", "sky", ours], "HierarchicalSubject": f"{ours}|sky", "Description": "SONY DSC"}
    records = {"a": grouped, "b": plain, "c": {"Subject": ["sky", ours]}}
    files = {f"{name}.jpg.json": [{"SourceFile": f"{name}.jpg"} | record] for name, record in records.items()}
    found = read(tmp_path, files | {f"{name}.jpg": b"" for name in records})
    assert found == {"a.jpg": (["dog", "wall", "Pets"], "Rex"), "b.jpg": (["sea"], ""), "c.jpg": ([], "")}


@pytest.mark.parametrize(
    "keywords",
    [
        {"flat": ["jpg", "Mellow", "rose"], "lightroom": ["darktable|format|jpg", "darktable|style|Mellow"]},
        {"flat": ["darktable", "format", "jpg", "exported", "rose"]},
        {"flat": ["darktable|changed", "geo:lat=48.1", "geotagged", "rose"]},
        {"digikam": ["_Digikam_Internal_Tags_/Color Label Red", "rose"]},
    ],
)
def test_a_programs_own_tags_are_none(tmp_path, keywords):
    assert read(tmp_path, {"a.jpg": b"", "a.jpg.xmp": packet(**keywords)}) == {"a.jpg": (["rose"], "")}


def test_a_cameras_filler_is_no_caption(tmp_path):
    filler = ["KODAK Digital Still Camera", "DCF 1.0", "SAMSUNG", "Exif_JPEG_420", "IMG_0012", "oznor", "   "]
    files = {}
    for number, text in enumerate([*filler, "Dad and his Kodak", "1975"]):
        (exif := Image.Exif())[0x010E] = text
        picture(0).save(file := io.BytesIO(), "JPEG", exif=exif)
        files[f"{number}.jpg"] = file.getvalue()
    assert [text.caption for text in read(tmp_path, files).values()] == [""] * 7 + [
        "Dad and his Kodak",
        "1975",
    ]


def test_folder_names_as_tags():
    ids = ["Takeout/Google Photos/Photos from 2019/a.jpg", "2020/03 Ski trip (2)/DCIM/101APPLE/b.jpg"]
    ids += ["val/n01440764/c.jpg", "0.tar/hot_dog/d.jpg", "Garden/Roses 2021/e.jpg"]
    expected = [[], ["Ski trip"], ["n01440764"], ["hot_dog"], ["Garden", "Roses"]]
    assert folder_tags(ids).to_lists() == expected


@pytest.mark.parametrize("size", [(96, 64), (64, 64), (301, 999), (640, 480)])
def test_jpeg_xl(tmp_path, size, monkeypatch):
    pytest.importorskip("pillow_jxl")
    for name, boxed in (("a.jxl", False), ("b.jxl", True)):
        picture(0, size).save(tmp_path / name, lossless=True, use_container=boxed, effort=1)
        assert claimed_size(io.BytesIO((tmp_path / name).read_bytes())) == size
    for photo in list_images(tmp_path):
        assert np.array_equal(load_image(tmp_path, photo, 999), picture(0, size))
    (tmp_path / "a.jxl").write_bytes((tmp_path / "a.jxl").read_bytes()[:40])
    with pytest.raises(UnreadableImage):
        load_image(tmp_path, "a.jxl", 99)
    monkeypatch.setattr("cdk_dask.archive.decoding.MAX_PIXELS", 100)
    with pytest.raises(UnreadableImage, match="too large: the limit"):
        load_image(tmp_path, "b.jxl", 99)


@pytest.mark.parametrize("name", ["metadata.jsonl", "metadata.csv", "metadata.parquet"])
def test_an_image_folder_with_its_metadata(tmp_path, name, caplog):
    columns = {"file_name": ["x/0.jpg", "./1.jpg", "9.jpg"], "text": ["a cat, asleep", "", "z"]}
    columns["label"] = ["cat", "dog", "z"]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    content = {
        "metadata.jsonl": "\n".join(map(json.dumps, rows)).encode(),
        "metadata.csv": b'file_name,text,label\nx/0.jpg,"a cat, asleep",cat\n./1.jpg,,dog\n9.jpg,z,z\n',
        "metadata.parquet": parquet(columns),
    }
    files = dict.fromkeys(["train/x/0.jpg", "train/1.jpg", "test/1.jpg"], b"") | {
        f"train/{name}": content[name]
    }
    assert read(tmp_path, files | {"labels.csv": b"id,tags"}) == {
        "test/1.jpg": ([], ""),
        "train/1.jpg": (["dog"], ""),
        "train/x/0.jpg": (["cat"], "a cat, asleep"),
    }
    assert "name no picture: 1 (such as train/9.jpg)" in caplog.text
    assert "Not read for labels" in caplog.text and "such as labels.csv" in caplog.text


def test_numbers_beside_a_picture_are_no_caption(tmp_path):
    files = {"a.jpg": b"", "a.txt": b"1 0.5 0.5 0.2 0.1\n0 0.1 0.1 0.1 0.1\n", "classes.txt": b"cat\ndog\n"}
    assert read(tmp_path, files) == {"a.jpg": (["dog", "cat"], "")}
    with pytest.raises(InputError, match="a.txt holds a row of 0 and 1"):
        read(tmp_path, {"a.txt": b"1 0 0 1 1"})


def test_a_samples_key_ends_at_the_first_dot(tmp_path, caplog):
    members = {"0.left.png": b"", "0.right.png": b"", "0.txt": b"zero", "0.cls": b"3"}
    members |= {"1.jpg": b"", "1.caption.txt": b"one", "1.url.txt": b"http", "1.tags.txt": b"a,b"}
    members |= {"2.jpg": b"", "2.mask.png": b"", "2.info.json": b'{"tags": ["two"]}', "3.mp4": b""}
    members |= {"cat.1.jpg": b"", "cat.2.jpg": b"", "cat.1.txt": b"first"}
    assert read(tmp_path, {"s.tar": tar(members)}) == {
        "s.tar/0.left.png": ([], "zero"),
        "s.tar/0.right.png": ([], "zero"),
        "s.tar/1.jpg": (["a", "b"], "one"),
        "s.tar/2.jpg": (["two"], ""),
        "s.tar/cat.1.jpg": ([], "first"),
        "s.tar/cat.2.jpg": ([], ""),
    }
    assert all(
        f"such as s.tar/{name})" in caplog.text for name in ("2.mask.png", "3.mp4", "1.url.txt", "0.cls")
    )


def test_joined_tars_repeated_keys_and_links_lose_no_sample(tmp_path):
    with tarfile.open(fileobj=(linked := io.BytesIO()), mode="w") as archive:
        link = tarfile.TarInfo("2.jpg")
        link.type, link.linkname = tarfile.LNKTYPE, "1.jpg"
        archive.addfile(link)
    parts = [{"0.jpg": jpeg(0), "1.jpg": jpeg(1)}, {"0.caption": b"again", "0.jpg": jpeg(2)}]
    found = read(tmp_path, {"s.tar": b"".join(map(tar, parts)) + linked.getvalue()})
    seeds = {"s.tar/0.jpg": 0, "s.tar/0~2.jpg": 2, "s.tar/1.jpg": 1, "s.tar/2.jpg": 1}
    assert found == {id: ([], "again" * (seed == 2)) for id, seed in seeds.items()}
    for id, seed in seeds.items():
        assert np.array_equal(load_image(tmp_path, id, 99), Image.open(io.BytesIO(jpeg(seed))))


def test_a_converted_shard_and_rows_of_several_pictures(tmp_path, caplog):
    images = [[{"bytes": jpeg(seed), "path": None} for seed in seeds] for seeds in ([0, 1], [], [2])]
    converted = {"jpg": images[2], "txt": ["a cat"], "json": [{"tags": ["pet"]}], "__key__": ["k"]}
    files = {
        "a.parquet": parquet({"images": images, "caption": list("xyz")}),
        "b.parquet": parquet(converted),
    }
    assert read(tmp_path, files | {"c.parquet": parquet({"url": ["u"]})}) == {
        "a.parquet/0": ([], "x"),
        "a.parquet/0~2": ([], "x"),
        "a.parquet/2": ([], "z"),
        "b.parquet/k": (["pet"], "a cat"),
    }
    assert np.array_equal(load_image(tmp_path, "a.parquet/0~2", 99), Image.open(io.BytesIO(jpeg(1))))
    assert "such as a.parquet/1)" in caplog.text and "such as c.parquet)" in caplog.text


def test_a_pattern_may_hold_several_lists_and_ranges(tmp_path):
    names = [f"{split}/s-{n:02}.tar" for split in ("a", "b", "c") for n in (8, 9, 10)]
    found = read(tmp_path, dict.fromkeys(names, tar({"0.jpg": b""})), "{a,c}/s-{09..10}.tar")
    assert list(found) == [f"{split}/s-{n}.tar/0.jpg" for split in "ac" for n in ("09", "10")]


def test_a_pattern_with_the_backslashes_of_windows(tmp_path, monkeypatch):
    locate = shard_patterns.locate
    for module in (shard_patterns, listing):
        monkeypatch.setattr(module, "locate", lambda path: locate(path.replace("\\", "/")))
    monkeypatch.setattr(shard_patterns, "os", type("Windows", (), {"sep": "\\", "fspath": str}))
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "0.tar").touch()
    root = str(tmp_path).replace("/", "\\")
    assert shard_patterns.split_source(rf"{root}\*\{{0,1}}.tar") == (root, "*/{0,1}.tar")
    assert [shard.id for shard in shard_patterns.named_shards(rf"{root}\*\*.tar")] == ["a/0.tar"]


def test_the_command_leaves_a_pattern_alone_on_windows(monkeypatch):
    seen = {}
    monkeypatch.setattr(click.Group, "main", lambda _, *args, **options: seen.update(options))
    cli.main()
    assert seen == {"windows_expand_args": False}
