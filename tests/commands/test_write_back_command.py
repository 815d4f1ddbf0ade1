from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

import cdk_dask
from cdk_dask.archive.write_back import confident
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
    (tmp_path / "a.jpg.xmp").write_bytes(packet(["red"], other='<crop xmlns="urn:x">1</crop>'))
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
