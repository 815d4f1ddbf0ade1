"""An archive on several disks."""

import shutil

import pytest
from click.testing import CliRunner

import cdk_dask
from cdk_dask import descriptors
from cdk_dask.archive.roots import roots_of
from cdk_dask.cli import main
from cdk_dask.errors import InputError
from cdk_dask.reporting.picture_source import PictureSource
from tests.ingest.stores import written
from tests.ingest.test_archive import Photo


@pytest.fixture
def disks(tmp_path):
    """Two folders of one name, whose files have the same names too."""
    folders = [tmp_path / "a/photos", tmp_path / "b/photos"]
    for folder, colour, first in zip(folders, ("red", "blue"), (0, 100), strict=True):
        for number in range(10):
            Photo(first + number, colour, [colour]).save(folder / f"trip/{number}.jpg")
    return folders


def update(tmp_path, images):
    found = cdk_dask.ingest(tmp_path / "c", images=images, views="colour", update=True, inline=True)
    return dict(zip(found.ids, found.keys.tolist(), strict=True))


def test_every_command_takes_both(disks, tmp_path):
    (tmp_path / "list.txt").write_text("red\nblue\n")
    both = ["--images", disks[1], "--images", disks[0]]
    line = ["run", *both, "--out", tmp_path / "r", "--views", "colour", "--concepts", tmp_path / "list.txt"]
    with cdk_dask.connect(inline=True):
        assert CliRunner().invoke(main, list(map(str, line))).exit_code == 0
        found = cdk_dask.annotate(
            tmp_path / "r/model", images=disks, out=tmp_path / "xmp", format="xmp", top=1
        )
    collection = cdk_dask.Collection(tmp_path / "r/collection")
    ids = [f"{disk}/photos/trip/{number}.jpg" for disk in "ab" for number in range(10)]
    assert collection.ids == found.ids == ids
    assert collection.tags.to_lists() == found.assigned_lists() == [["red"]] * 10 + [["blue"]] * 10
    assert "blue" in (tmp_path / "xmp/b/photos/trip/3.jpg.xmp").read_text()
    assert cdk_dask.labels(concepts=["red", "blue"], images=disks).positives.tolist() == [10, 10]
    for chosen in (None, disks):
        source = PictureSource(ids, chosen, collection.picture_folders)
        colours = [source.load(image, 8).getpixel((0, 0)) for image in ids]
        assert [red > blue for red, _, blue in colours] == [True] * 10 + [False] * 10


def test_a_second_disk_changes_no_id_and_an_unplugged_one_loses_nothing(disks, tmp_path, monkeypatch):
    first = update(tmp_path, disks[0])
    both = update(tmp_path, disks)
    assert first.items() < both.items() and "photos/trip/0.jpg" in both and len(both) == 20
    again = cdk_dask.ingest(tmp_path / "c", images=disks, views="colour", overwrite=True, inline=True)
    assert again.ids == list(both)
    monkeypatch.setattr(descriptors, "describe", lambda *_: pytest.fail("described again"))
    disks[0].rename(tmp_path / "unplugged")
    before = written(tmp_path / "c")
    with pytest.raises(InputError, match="a/photos has no pictures now, so nothing is changed"):
        update(tmp_path, disks)
    assert written(tmp_path / "c") == before
    assert update(tmp_path, disks[1]).items() == both.items() - first.items()
    (tmp_path / "unplugged").rename(disks[0])
    assert update(tmp_path, disks[::-1]) == both


def test_a_copy_of_everything_keeps_its_ids(disks, tmp_path):
    before = update(tmp_path, disks[0]) | update(tmp_path, disks)
    for name in "abc":
        shutil.copytree(tmp_path / name, tmp_path / "copy" / name)
    copies = [tmp_path / "copy/a/photos", tmp_path / "copy/b/photos"]
    assert cdk_dask.Collection(tmp_path / "copy/c").picture_folders == list(map(str, copies))
    assert update(tmp_path / "copy", copies) == before


def test_prefixes_never_start_each_other_or_a_subfolder(tmp_path):
    (tmp_path / "one/trip").mkdir(parents=True)
    folders = [tmp_path / name for name in ("one", "x/trip", "y/x", "z/trip")]
    prefixes = [root.prefix for root in roots_of(folders, {str(folders[0]): ""})]
    assert prefixes == ["", "x/trip/", "y/x/", "z/trip/"]
    assert [root.prefix for root in roots_of([folders[0], f"{folders[0]}/"])] == [""]
    known = {"/old/one": "", "/old/x/trip": "x/trip/"}
    assert [root.prefix for root in roots_of(folders[:2], known)] == ["", "x/trip/"]
    with pytest.raises(InputError, match="lies in"):
        roots_of([folders[0], folders[0] / "trip"])


def test_a_disk_s_name_is_no_tag(disks, tmp_path):
    found = cdk_dask.ingest(tmp_path / "c", images=disks, views="colour", folder_tags=True, inline=True)
    assert set(found.tags.vocabulary) == {"red", "blue", "trip"}
