import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

import cdk_dask
from cdk_dask.archive.write_back import can_undo, confident, refuse_keywords
from cdk_dask.cli import main
from tests.images.archive import contents, packet, picture, tags


def command(*words):
    return CliRunner().invoke(main, list(map(str, words)))


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """A run over reddish and bluish photos, of which every fifth has no keyword."""
    place, rng = tmp_path_factory.mktemp("archive"), np.random.default_rng(0)
    (place / "photos").mkdir()
    for number in range(60):
        name, colour = (("red", (200, 30, 30)), ("blue", (30, 30, 200)))[number % 2]
        pixels = (colour + rng.integers(-25, 25, (24, 24, 3))).astype(np.uint8)
        own = packet([name] if number % 5 else [])
        Image.fromarray(pixels).save(place / f"photos/{name}-{number}.jpg", xmp=own)
    cdk_dask.run(images=place / "photos", views="colour", concepts=["red", "blue"], out=place / "result")
    return place


def test_write_back_adds_what_the_run_assigned_and_undo_takes_it_back(place):
    photos, result = place / "photos", place / "result"
    before, own = contents(photos), tags(photos)
    assigned = pd.read_csv(result / "annotations.csv").dropna()
    expected = {
        f"{id}: +{name}" for id, name in zip(assigned.id, assigned.concepts, strict=True) if not own[id]
    }
    shown = command("write-back", result, "--dry-run", "--confidence", 0).stdout.splitlines()
    assert set(shown[:-1]) == expected and len(expected) == 12 and contents(photos) == before
    assert "Changed 12 sidecars: 12 keywords added" in command("write-back", result, "--confidence", 0).stdout
    assert tags(photos) == own
    assert "12 keywords withdrawn from 12 photos" in command("write-back", result, "--undo").stdout
    assert contents(photos) == before


def test_keywords_follow_the_picture_and_not_its_name(place):
    moved, new = place / "photos/moved.jpg", place / "photos/red-0.jpg"
    new.rename(moved)
    picture(0).save(new)
    added = cdk_dask.write_back(place / "result", dry_run=True, confidence=0).added
    moved.replace(new)
    assert added["moved.jpg"] == ["red"] and "red-0.jpg" not in added


def test_it_says_where_the_photos_are_or_were(place):
    photos = place / "photos"
    said = command("write-back", place / "result", "--dry-run", "--confidence", 1).stderr
    assert f"photos are in {photos}" in said and "not sure enough to write" in said
    photos.rename(place / "away")
    said = command("write-back", place / "result").stderr
    (place / "away").rename(photos)
    assert f"photos were in {photos}" in said and "repeat the `run`" in said


def test_sidecars_in_a_folder_of_their_own_hide_nothing(place, tmp_path):
    picture(0).save(tmp_path / "a.jpg", xmp=packet(["Ann"], attributes='xmp:Rating="3"'))
    (tmp_path / "a.xmp").write_bytes(packet(["red"], other='<crop xmlns="urn:x">1</crop>'))
    cdk_dask.annotate(place / "result/model", images=tmp_path, out=tmp_path / "out", format="xmp", top=2)
    sidecar = ElementTree.parse((tmp_path / "out/a.jpg.xmp").replace(tmp_path / "a.jpg.xmp"))
    assert {item.text for item in sidecar.iterfind(".//{*}subject/*/*")} == {"Ann", "red", "blue"}
    assert (sidecar.findtext(".//{*}Rating"), sidecar.findtext(".//{*}crop")) == ("3", "1")
    assert tags(tmp_path) == {"a.jpg": {"Ann", "red"}}


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("photos", [], "not a folder that `run` has written"),
        ("result", ["--undo"], "no write-back to undo"),
        ("result", ["--undo", "--put-back"], "has no effect with --undo"),
        ("result", ["--confidence", "80"], "from 0 to 1"),
    ],
)
def test_refusals(place, folder, options, message):
    result = command("write-back", place / folder, *options)
    assert result.exit_code == 1 and message in result.stderr


def test_a_url_is_refused():
    assert "only on local or mounted folders" in command("write-back", "memory://result", "--undo").stderr


def test_a_tagged_photo_needs_a_higher_score():
    found = cdk_dask.Annotations(list("ab"), list("wxyz"), [[0.99, 0.96, 0.92, 0.5]] * 2, [[0, 1, 1, 1]] * 2)
    tagged = np.array([True, False])
    assert confident(found, tagged, None).assigned_lists() == [["x"], ["x", "y"]]
    assert confident(found, tagged, 0.4).assigned_lists() == [["x", "y", "z"]] * 2


@pytest.fixture
def disks(place, tmp_path):
    """The same photos on two disks, and a run over them with a tree of concepts."""
    for colour in ("red", "blue"):
        (tmp_path / colour).mkdir()
        for photo in (place / "photos").glob(f"{colour}-*.jpg"):
            shutil.copy(photo, tmp_path / colour)
    (listed := tmp_path / "concepts.txt").write_text("Paint|Warm|red\nPaint|blue\n")
    images = [tmp_path / "red", tmp_path / "blue"]
    cdk_dask.run(images=images, views="colour", concepts=listed, out=tmp_path / "result")
    return tmp_path


def test_trees_marks_refusals_and_several_disks(disks):
    result, listed, sidecar = disks / "result", disks / "concepts.txt", disks / "red/red-0.jpg.xmp"
    preview = cdk_dask.write_back(result, dry_run=True, confidence=0)
    assert {word: len(keys) for word, keys in preview.by_keyword().items()} == {"red": 6, "blue": 6}
    refuse_keywords(result, [(preview.keys["red/red-10.jpg"], "red")])
    (disks / "red/red-10.jpg").rename(disks / "blue/moved.jpg")
    assert (
        not can_undo(result) and command("write-back", result, "--confidence", 0, "--own-tree").exit_code == 0
    )
    assert can_undo(result) and len(list(disks.glob("*/*.xmp"))) == 11
    assert (
        ">Paint|Warm|red<" in sidecar.read_text() and "(machine-made)|Paint|Warm|red<" in sidecar.read_text()
    )

    listed.write_text("Paint|Warm @no-write\nPaint|Warm|red\nPaint|blue\n")
    assert len(cdk_dask.write_back(result, confidence=0).withdrawn) == 5 and not sidecar.exists()
    listed.write_text("Paint|Warm|red\n")
    assert repr(cdk_dask.write_back(result, confidence=0)).endswith("6 keywords withdrawn from 6 photos.")
    listed.write_text("Paint|Warm|red: crimson\n")
    assert "has changed since the run" in command("write-back", result).stderr

    (disks / "blue").rename(disks / "away")
    assert command("write-back", result, "--undo").exit_code == 1
    (disks / "away").rename(disks / "blue")
    assert [command("write-back", result, "--undo").exit_code for _ in range(3)] == [0] * 3
    assert not can_undo(result) and not list(disks.glob("*/*.xmp"))


def test_a_moved_run_folder_is_the_same_run_and_a_second_one_is_not(disks):
    cdk_dask.write_back(disks / "result", confidence=0)
    images = [disks / "red", disks / "blue"]
    cdk_dask.run(images=images, views="colour", concepts=["red", "blue"], out=disks / "second")
    assert not cdk_dask.write_back(disks / "second", confidence=1).withdrawn
    (disks / "result").rename(disks / "moved")
    assert len(cdk_dask.write_back(disks / "moved", confidence=1).withdrawn) == 12
