"""An image keeps its key whatever becomes of it, and no other image ever gets that key."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import cdk_dask
from cdk_dask.archive.photos import list_images
from cdk_dask.collection.catalogue import PictureFiles
from cdk_dask.collection.keys import locate
from cdk_dask.errors import InputError


def picture(seed):
    blots = np.random.default_rng(seed).integers(60, 200, (10, 14, 3), np.uint8)
    return Image.fromarray(blots).resize((140, 100), Image.Resampling.BICUBIC)


def taken(time, orientation=1):
    exif = Image.Exif()
    exif[0x0112], exif.get_ifd(0x8769)[0x9003] = orientation, f"2020:05:01 12:00:{time:02}"
    return exif


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for seed in range(4):
        picture(seed).save(tmp_path / f"photos/{seed}.jpg")
    return tmp_path / "photos"


def keys(photos, **options):
    options = {"views": "colour", "update": "overwrite" not in options} | options
    found = cdk_dask.ingest(photos.parent / "c", images=photos, inline=True, **options)
    assert len(set(found.keys)) == len(found) and found.verify()
    return dict(zip(found.ids, found.keys.tolist(), strict=True))


@pytest.mark.parametrize("options", [{}, {"overwrite": True, "views": "texture"}])
def test_swapped_turned_and_replaced_at_once(photos, options):
    before = keys(photos)
    for name, new in (("0.jpg", "aside"), ("1.jpg", "0.jpg"), ("aside", "1.jpg")):
        (photos / name).rename(photos / new)
    picture(2).rotate(90, expand=True).save(photos / "turned.jpg")
    picture(8).save(photos / "2.jpg"), picture(9).save(photos / "3.jpg")
    after = keys(photos, **options)
    assert [after[name] for name in ("1.jpg", "0.jpg", "turned.jpg")] == list(before.values())[:3]
    assert {after["2.jpg"], after["3.jpg"]}.isdisjoint(before.values())
    picture(3).save(photos / "back.jpg")
    assert keys(photos, **options) == after | {"back.jpg": before["3.jpg"]}


def test_edits_keep_the_key_but_the_next_shot_of_a_series_does_not(photos):
    picture(3).save(photos / "3.jpg", exif=taken(1)), picture(4).save(photos / "4.jpg", exif=taken(2))
    before = keys(photos)
    ImageEnhance.Brightness(picture(0)).enhance(1.25).save(photos / "0.jpg")
    picture(1).crop((14, 10, 140, 100)).save(photos / "1.jpg")
    picture(2).convert("L").save(photos / "2.jpg")
    picture(3).crop((0, 0, 50, 50)).save(photos / "3.jpg", exif=taken(1, orientation=6))
    picture(4).save(photos / "4.jpg", exif=taken(3), quality=90)
    after = keys(photos)
    assert after.pop("4.jpg") != before.pop("4.jpg") and after == before


def test_a_copy_has_a_key_of_its_own_even_where_its_original_was(photos):
    first = keys(photos)["0.jpg"]
    (photos / "z").mkdir(), (photos / "0.jpg").rename(photos / "z/0.jpg")
    shutil.copy(photos / "z/0.jpg", photos / "copy.jpg")
    assert keys(photos)["z/0.jpg"] == first
    shutil.copy(photos / "z/0.jpg", photos / "0.jpg")
    assert keys(photos)["z/0.jpg"] == first


def test_feature_rows_are_known_by_their_features_and_then_by_their_ids(tmp_path):
    rows = np.random.default_rng(0).random((6, 5))
    first = cdk_dask.ingest(tmp_path / "c", rows[:4], ids=list("abcd"))
    seen = first.keys.tolist(), first.ids, first.fingerprints.tolist()
    assert seen[0] == seen[2]
    second = cdk_dask.ingest(tmp_path / "c", rows[[1, 0, 4]], ids=list("axc"), overwrite=True)
    assert locate(second, *seen).tolist() == [1, 0, 2, -1]
    third = cdk_dask.ingest(tmp_path / "c", rows[[5]], ids=["d"], append=True)
    assert locate(third, *seen).tolist() == [1, 0, 2, -1]
    other = cdk_dask.ingest(tmp_path / "other", rows[[5, 0, 2]], ids=list("bzc"))
    assert locate(other, *(each * 2 for each in seen)).tolist() == [1, 0, 2, -1] * 2


def test_a_collection_finds_the_photos_that_came_with_it(photos, tmp_path):
    keys(photos)
    for name in ("c", "photos"):
        shutil.copytree(tmp_path / name, tmp_path / "copy" / name)
    copy = cdk_dask.Collection(tmp_path / "copy/c")
    assert copy.picture_folders == [str(tmp_path / "copy/photos")]
    PictureFiles(copy).check_own()

    for seed in range(4):  # Other pictures lie beside it, under the same names.
        picture(seed + 10).save(tmp_path / f"copy/photos/{seed}.jpg")
    with pytest.raises(InputError, match="is a copy of"):
        PictureFiles(cdk_dask.Collection(tmp_path / "copy/c")).check_own()
    shutil.rmtree(tmp_path / "c")
    moved = cdk_dask.Collection(tmp_path / "copy/c")
    assert moved.picture_folders == [str(photos)]
    PictureFiles(moved).check_own()


def test_a_file_is_the_picture_that_was_seen_only_with_its_pixels(photos, tmp_path):
    keys(photos)
    (photos / "0.jpg").replace(photos / "1.jpg"), picture(9).save(photos / "2.jpg")
    files = PictureFiles(cdk_dask.Collection(tmp_path / "c"))
    assert [files.holds(row, photos) for row in range(4)] == [False, False, False, True]
    assert files.find(photos, list_images(photos)) == [0, -1, 3]
