"""A synthetic photo archive that changes, and one `run` command that follows it."""

import random
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cdk_dask
from cdk_dask import descriptors
from cdk_dask.answers.log import AnswerLog
from cdk_dask.archive.write_back import write_back
from cdk_dask.errors import InputError
from cdk_dask.run_folder.folder import RunFolder
from cdk_dask.store import Writer
from tests.ingest.stores import assert_same, written

COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}
XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:subject><rdf:Bag>{}</rdf:Bag></dc:subject>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


class Interrupt(BaseException):
    pass


@dataclass
class Photo:
    seed: int
    colour: str
    keywords: list

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(self.seed).integers(-30, 30, (24, 32, 3))
        xmp = XMP.format("".join(f"<rdf:li>{word}</rdf:li>" for word in self.keywords))
        Image.fromarray((noise + COLOURS[self.colour]).astype(np.uint8)).save(path, xmp=xmp.encode())


class Archive:
    """Changes its files as a photo manager would, and knows each photo's own keywords."""

    def __init__(self, folder):
        self.folder, self.out = folder / "photos", folder / "result"
        self.photos, self.random, self.made = {}, random.Random(0), 0

    def add(self, album, count):
        for _ in range(count):
            colour, self.made = self.random.choice(list(COLOURS)), self.made + 1
            keywords = [colour, album][self.random.random() < 0.3 :] * (self.random.random() < 0.85)
            self.put(f"{album}/{self.made}.jpg", Photo(self.made, colour, keywords))

    def put(self, name, photo):
        self.photos[name] = photo
        photo.save(self.folder / name)

    def move(self, name, new):
        self.photos[new] = self.photos.pop(name)
        (self.folder / new).parent.mkdir(exist_ok=True)
        for file in list(self.folder.glob(f"{name}*")):  # with its sidecar
            file.rename(f"{self.folder / new}{file.name.partition('.jpg')[2]}")

    def delete(self, name):
        for file in list(self.folder.glob(f"{name}*")):
            file.unlink()
        return self.photos.pop(name)

    def some(self, count):
        return self.random.sample(sorted(self.photos), count)

    def run(self, **options):
        given = {"images": self.folder, "out": self.out, "views": "colour", "concepts": list(COLOURS)}
        return cdk_dask.run(**given | options, folds=2, inline=True)


@pytest.fixture
def archive(tmp_path):
    archive = Archive(tmp_path)
    archive.add("home", 40)
    return archive


@pytest.fixture
def described(monkeypatch):
    """How often each picture has been described. Setting `stop_after` interrupts after so many batches."""
    counts, describe = Counter(), descriptors.describe
    counts.stop_after = None

    def counting(images, *others):
        if counts.stop_after == 0:
            raise Interrupt
        counts.stop_after = counts.stop_after and counts.stop_after - 1
        counts.update(image.tobytes() for image in images)
        return describe(images, *others)

    monkeypatch.setattr(descriptors, "describe", counting)
    return counts


def test_twelve_months(archive, described, tmp_path):
    answers, binned = {}, []  # by the photo's seed, which a move does not change
    archive.run()
    for month in range(12):
        # An answer in the app, about a photo that then moves before any run has seen the answer.
        [asked] = archive.some(1)
        answers[archive.photos[asked].seed] = present = month % 2 == 0
        AnswerLog(archive.out / "answers.jsonl").append(asked, "red", present)
        for name in {asked, *archive.some(4)}:
            archive.move(name, f"sorted-{month}/{archive.photos[name].seed}.jpg")
        archive.add(f"trip{month}", 20 if month == 5 else 5)
        for name in archive.some(3):
            archive.photos[name].keywords = [archive.photos[name].colour, f"event{month}"]
            archive.put(name, archive.photos[name])
        edited, *deleted = [name for name in archive.some(12) if archive.photos[name].seed not in answers][:3]
        archive.put(edited, Photo(1000 + month, "blue", archive.photos[edited].keywords))
        binned += map(archive.delete, deleted)
        if month % 4 == 3:
            archive.put(f"restored/{month}.jpg", binned.pop(0))
        if month == 5:  # interrupted, and the folder changes again before the next attempt
            described.stop_after = 1
            with pytest.raises(Interrupt):
                archive.run()
            described.stop_after = None
            archive.add("late", 2)
        outcome = archive.run()
        write_back(archive.out)
        assert outcome.collection.ids == sorted(archive.photos)
        held = {archive.photos[each.id].seed: each.present for each in outcome.model.answers.all}
        assert held == answers
    outcome = archive.run()
    assert len(list(archive.folder.rglob("*.xmp"))) > 10  # a photo that has all our keywords gets none
    assert set(described.values()) == {1} and len(described) >= archive.made

    for name, photo in archive.photos.items():
        photo.save(tmp_path / "clean" / name)
    rows = [(name, "red", answers[p.seed]) for name, p in archive.photos.items() if p.seed in answers]
    table = pd.DataFrame(rows, columns=["id", "concept", "present"])
    fresh = archive.run(images=tmp_path / "clean", out=tmp_path / "fresh", corrections=table)
    assert_same(outcome.collection, fresh.collection)
    assert list(map(set, fresh.collection.tags.to_lists())) == [
        set(archive.photos[name].keywords) for name in fresh.collection.ids
    ]
    ours, expected = RunFolder(archive.out).open().scores[:], RunFolder(tmp_path / "fresh").open().scores[:]
    np.testing.assert_allclose(ours.scores, expected.scores, atol=1e-3)
    np.testing.assert_array_equal(ours.assigned, expected.assigned)


def test_a_drafted_concept_list_is_used_and_its_edits_are_followed(archive):
    archive.add("trip", 80)
    assert set(COLOURS) <= set(archive.run(concepts=None).model.concepts)
    (archive.out / "concepts.txt").write_text("red\nsea: blue\n")
    for overwrite in (False, True):
        assert archive.run(concepts=None, overwrite=overwrite).model.concepts == ["red", "sea"]


def test_an_update_says_what_changed(archive, caplog):
    archive.run()
    first, second, third, fourth, fifth = sorted(archive.photos)[:5]
    archive.move(first, "swap.jpg"), archive.move(second, first), archive.move("swap.jpg", second)
    with Image.open(archive.folder / third) as image:
        image.rotate(180).save(archive.folder / third, xmp=image.info["xmp"], quality=95)
    archive.photos[fourth].keywords = ["holiday"]
    archive.put(fourth, archive.photos[fourth])
    archive.delete(fifth)
    archive.add("trip", 3)
    with caplog.at_level("INFO", "cdk_dask"):
        archive.run()
    assert "3 new, 1 edited, 2 moved, 1 retagged, 1 deleted; 42 in all" in caplog.text


@pytest.mark.parametrize("broken", [False, True])
def test_an_unchanged_archive_changes_no_file(archive, broken):
    if broken:
        (archive.folder / "broken.jpg").write_text("no picture")
    archive.run()
    before = written(archive.out)
    archive.run()
    assert written(archive.out) == before


@pytest.mark.parametrize("left", [[], ["stray.jpg"]])
def test_an_unmounted_disk_deletes_nothing(archive, left):
    archive.run()
    before = written(archive.out)
    shutil.rmtree(archive.folder / "home")
    for name in left:
        Photo(99, "red", []).save(archive.folder / name)
    with pytest.raises(InputError, match="none of the 40 pictures .* nothing is changed"):
        archive.run()
    assert written(archive.out) == before


def test_a_table_of_answers_follows_photos_that_moved_before_it_was_taken_in(archive, tmp_path):
    archive.run()
    (table := tmp_path / "answers.csv").write_text(
        "id,concept,present\nhome/1.jpg,red,yes\nhome/2.jpg,red,no\n"
    )
    archive.move("home/1.jpg", "sorted/1.jpg")
    archive.put("home/1.jpg", Photo(99, "blue", []))
    for _ in range(2):  # The second time, the table's name for the photo is a stranger's.
        held = archive.run(corrections=table).model.answers.all
        assert {each.id: each.present for each in held} == {"sorted/1.jpg": True, "home/2.jpg": False}
    shutil.rmtree(archive.out / "model")
    assert len(archive.run(corrections=table).model.answers.all) == 2


def test_a_moved_archive_and_copies_are_recognised(archive, described, tmp_path):
    archive.run()
    shutil.copytree(archive.folder / "home", tmp_path / "disk/a", copy_function=shutil.copy)
    shutil.copytree(archive.folder / "home", tmp_path / "disk/b")
    collection = archive.run(images=tmp_path / "disk").collection
    assert len(collection) == 80 and collection.picture_folders == [str(tmp_path / "disk")]
    assert set(described.values()) == {1}


def test_an_update_keeps_its_views_and_overwrite_describes_again(archive, described):
    archive.run()
    archive.add("trip", 1)
    assert [view.name for view in archive.run(views=None).collection.views] == ["colour"]
    with pytest.raises(InputError, match="other --views"):
        archive.run(views="texture")
    archive.run(overwrite=True)
    assert set(described.values()) == {2}


def test_a_first_ingest_resumes_though_its_folder_has_changed(archive, described, monkeypatch, tmp_path):
    options = {"images": archive.folder, "views": "colour,sift", "inline": True}
    with monkeypatch.context() as patch, suppress(Interrupt):
        patch.setattr(Writer, "commit", lambda *_: (_ for _ in ()).throw(Interrupt))
        cdk_dask.ingest(tmp_path / "c", **options)
    archive.delete("home/1.jpg"), archive.add("a", 2)
    resumed = cdk_dask.ingest(tmp_path / "c", **options)
    assert set(described.values()) == {1} and resumed.verify()
    assert_same(resumed, cdk_dask.ingest(tmp_path / "fresh", images=archive.folder, like=resumed))


def test_append_after_a_folder_was_renamed_doubles_nothing(archive, described, tmp_path):
    old = cdk_dask.ingest(tmp_path / "c", images=archive.folder, views="colour")
    names, tags = old.ids, old.tags.to_lists()
    (archive.folder / "home").rename(archive.folder / "house")
    archive.add("trip", 1)
    new = cdk_dask.ingest(tmp_path / "c", images=archive.folder, append=True)
    assert new.ids == [name.replace("home", "house") for name in names] + ["trip/41.jpg"]
    assert new.tags.to_lists()[:40] == tags and set(described.values()) == {1}
