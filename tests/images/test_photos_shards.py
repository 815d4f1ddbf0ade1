import io
import json

import fsspec
import numpy as np
import pytest
from PIL import Image

import cdk_dask
from cdk_dask.archive.photo_text import photo_text
from cdk_dask.archive.photos import UnreadableImage, batches, list_images, load_image
from cdk_dask.errors import InputError
from tests.images.archive import jpeg
from tests.images.shards import parquet, tar, write_layouts


def fill(folder, files):
    fs, root = fsspec.url_to_fs(str(folder))
    fs.makedirs(root, exist_ok=True)
    for name, content in files.items():
        fs.pipe_file(f"{root}/{name}", content)


def texts(source):
    return {photo.id: photo_text(source, photo) for photo in list_images(source)}


def assert_shows(source, photo, seed):
    for asked in (photo, photo.id):
        assert np.array_equal(load_image(source, asked, 500), Image.open(io.BytesIO(jpeg(seed))))


SAMPLES = {
    "2.jpg": jpeg(2),
    "2.cls": b"1\n",
    "filler.bin": bytes(2**20 - 4096),  # The next picture then lies across two blocks.
    "1.jpg": jpeg(1),
    "1.txt": "\ufeffa café\n".encode(),
    "1.json": json.dumps({"caption": "a café", "tags": "Paris, 1999", "url": "x", "width": 96}).encode(),
    "classnames.txt": b"cat\nhot dog\n",
}


@pytest.mark.parametrize("protocol", ["", "memory://"])
def test_a_tar_reads_like_the_folder_that_it_was_made_from(tmp_path, protocol):
    plain, sharded = f"{protocol}{tmp_path}/plain", f"{protocol}{tmp_path}/shards [1]"
    fill(plain, SAMPLES)
    members = {f"./{name}": content for name, content in SAMPLES.items()} | {
        "1.mask.png": b"",
        "._1.jpg": b"",
    }
    notes = parquet({"key": ["1", "2"], "caption": ["a café", None]})
    fill(sharded, {"0.tar": tar(members), "0.parquet": notes, "classnames.txt": SAMPLES["classnames.txt"]})
    expected = {"1.jpg": (["Paris", "1999"], "a café"), "2.jpg": (["hot dog"], "")}
    assert texts(plain) == expected
    for source in (sharded, f"{sharded}/0.tar", f"{sharded}/*.tar"):
        assert texts(source) == {f"0.tar/{id}": text for id, text in expected.items()}
        for seed, photo in enumerate(list_images(source), 1):
            assert_shows(source, photo, seed)
        with pytest.raises(UnreadableImage, match="missing"):
            load_image(source, "0.tar/3.jpg", 500)


def test_patterns_and_ranges_choose_shards_and_no_batch_spans_two(tmp_path, monkeypatch):
    fill(
        tmp_path,
        {f"{name}.tar": tar({"a.jpg": b"", "b.jpg": b""}) for name in ("t-08", "t-09", "t-10", "v-08")},
    )
    monkeypatch.chdir(tmp_path)
    for pattern in (tmp_path / "t-*.tar", tmp_path / "t-{08..10}.tar", "t-*"):
        runs = [[photo.id for photo in run] for run in batches(list_images(pattern), 3)]
        assert runs == [[f"t-{n}.tar/a.jpg", f"t-{n}.tar/b.jpg"] for n in ("08", "09", "10")]
    with pytest.raises(InputError, match="t-11.tar: no such file"):
        list_images(tmp_path / "t-{08..11}.tar")
    with pytest.raises(InputError, match="no .tar or .parquet shard fits"):
        list_images(tmp_path / "x-*.tar")


def test_a_tar_among_loose_photos_is_left_alone(tmp_path):
    fill(tmp_path, {"a.jpg": jpeg(0), "backup.tar": tar({"a.jpg": jpeg(0)})})
    assert list(texts(tmp_path)) == ["a.jpg"]


@pytest.mark.parametrize(
    ("extra", "path", "names"),
    [({}, None, "012"), ({}, "same.jpg", "012"), ({"image_id": [7, 5, 6]}, None, "756")],
)
def test_hugging_faces_parquet(tmp_path, extra, path, names):
    images = [{"bytes": content, "path": path} for content in (jpeg(0), None, jpeg(2))]
    columns = {"image": images, "label": [1, -1, 0], "text": ["two dogs", None, "x"], **extra}
    fill(tmp_path, {"train.parquet": parquet(columns, ["cat", "dog"], rows_a_group=2)})
    expected = [(["dog"], "two dogs"), ([], ""), (["cat"], "x")]
    assert texts(tmp_path) == {f"train.parquet/{n}": text for n, text in zip(names, expected, strict=True)}
    photos = list_images(tmp_path)
    for row in (2, 0):
        assert_shows(tmp_path, photos[row], row)
    with pytest.raises(UnreadableImage, match="holds no picture"):
        load_image(tmp_path, photos[1], 500)


def test_img2datasets_parquet(tmp_path):
    fill(tmp_path, {"0.parquet": parquet({"key": ["007"], "jpg": [jpeg(0)], "caption": ["a dog"]})})
    assert texts(tmp_path) == {"0.parquet/007": ([], "a dog")}
    assert_shows(tmp_path, list_images(tmp_path)[0], 0)


def test_class_numbers_are_never_tags(tmp_path):
    fill(tmp_path, {"0.tar": tar({"a.jpg": b"", "a.cls": b"3"})})
    with pytest.raises(InputError, match="0.tar/a.jpg has the class number 3.*classnames.txt"):
        texts(tmp_path)


WHOLE = tar({"a.jpg": bytes(1024), "b.jpg": bytes(1024)})


@pytest.mark.parametrize(
    ("name", "content"),
    [("1.tar", WHOLE[:end]) for end in (0, 1000, 1536, 1600)]
    + [("1.tar", WHOLE[:1536] + b"x" * 512 + WHOLE[2048:]), ("1.parquet", parquet({"jpg": [b"x"]})[:-9])],
    ids=["empty", "in a member", "between members", "in a header", "garbled", "parquet"],
)
def test_a_broken_shard_is_named(tmp_path, name, content):
    fill(tmp_path, {"0.tar": WHOLE, name: content})
    with pytest.raises(InputError, match=f"{name} is damaged"):
        list_images(tmp_path)


def test_shards_give_the_scores_of_a_folder_and_skip_a_broken_sample(tmp_path):
    samples = [(jpeg(n) if n != 7 else b"<html>", [["cat"], ["dog"], []][n % 3]) for n in range(45)]
    scores = []
    for name, folder in write_layouts(tmp_path, samples, 20).items():
        source = folder / "*.tar" if name == "tar" else folder
        collection = cdk_dask.ingest(tmp_path / f"{name}.zarr", images=source, views="colour")
        assert [id[-13:] for id in collection.skipped.id] == ["000000007.jpg"]
        assert collection.tags.to_lists() == [tags for _, tags in samples[:7] + samples[8:]]
        model = cdk_dask.train(collection, ["cat", "dog"], tmp_path / f"{name}-model.zarr")
        scores.append(model.annotate(collection).scores)
    assert np.ptp(scores[0]) > 0
    np.testing.assert_array_equal(scores[1:], [scores[0]] * 2)
