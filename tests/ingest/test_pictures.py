import shutil

import numpy as np
import pytest
from PIL import Image

import cdk_dask
from cdk_dask.api import annotate
from cdk_dask.collection import pictures as pixels
from cdk_dask.errors import InputError
from tests.ingest.stores import assert_same, written

COLOURS = {"red": (200, 30, 30), "blue": (30, 30, 200)}
SIDECAR = """<rdf:RDF xmlns:dc="http://purl.org/dc/elements/1.1/"
xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description>
<dc:subject><rdf:Bag><rdf:li>{}</rdf:li></rdf:Bag></dc:subject></rdf:Description></rdf:RDF>"""


def draw(folder, numbers):
    """Noisy red and blue pictures by turns. Returns their tags."""
    folder.mkdir(parents=True, exist_ok=True)
    tags = {f"{number:02}.png": [list(COLOURS)[number % 2]] for number in numbers}
    for number, (name, [colour]) in zip(numbers, tags.items(), strict=True):
        noise = np.random.default_rng(number).integers(-25, 25, (12, 36, 3))
        Image.fromarray((noise + COLOURS[colour]).astype(np.uint8)).save(folder / name)
    return tags


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    tags = draw(folder / "photos", range(8))
    (folder / "photos" / "03 broken.jpg").write_text("no picture")
    collection = cdk_dask.ingest(folder / "c", images=folder / "photos", tags=tags, views="colour,sift")
    return collection, cdk_dask.train(collection, list(COLOURS), folder / "m", run=1, folds=1)


def test_a_broken_file_is_skipped_and_shifts_no_tags(trained):
    collection, _ = trained
    assert collection.ids == [f"{number:02}.png" for number in range(8)]
    assert collection.tags.to_lists() == [["red"], ["blue"]] * 4
    assert collection.skipped.id.tolist() == ["03 broken.jpg"]


@pytest.mark.parametrize("few", [64, 0], ids=["here", "on the cluster"])
def test_new_pictures_get_sidecars_elsewhere(few, trained, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(annotate, "_FEW_PICTURES", few)
    draw(tmp_path / "new" / "trip", [20, 21])
    (tmp_path / "new" / "empty.png").touch()
    before = written(tmp_path / "new")
    found = trained[1].annotate(images=tmp_path / "new", out=tmp_path / "xmp", format="xmp", top=1)
    assert (found.ids, found.assigned_lists()) == (["trip/20.png", "trip/21.png"], [["red"], ["blue"]])
    assert "<rdf:li>blue</rdf:li>" in (tmp_path / "xmp/trip/21.png.xmp").read_text()
    assert "Skipped empty.png" in caplog.text and "Skipped 1 of 3 images" in caplog.text
    for out, format in (("new", "xmp"), ("new/trip/20.png", "csv")):
        with pytest.raises(InputError, match="folder of their own|inside the input"):
            trained[1].annotate(images=tmp_path / "new", out=tmp_path / out, format=format, overwrite=True)
    assert written(tmp_path / "new") == before
    assert sorted(path.name for path in tmp_path.iterdir()) == [".cdk-dask-outputs.json", "new", "xmp"]


def test_append_reads_only_new_pictures_and_equals_a_fresh_ingest(trained, tmp_path, monkeypatch):
    photos, like = tmp_path / "photos", trained[1]
    tags = draw(photos, range(3))
    cdk_dask.ingest(tmp_path / "c", images=photos, tags=tags, like=like)
    cdk_dask.ingest(tmp_path / "c", tags=tags, replace_tags=True)
    tags |= draw(photos, [3, 4])
    fresh = cdk_dask.ingest(tmp_path / "fresh", images=photos, tags=tags, like=like)
    read, load = [], pixels.load_with_look
    monkeypatch.setattr(pixels, "load_with_look", lambda *given: read.append(given[1].id) or load(*given))
    for _ in range(2):
        assert_same(cdk_dask.ingest(tmp_path / "c", images=photos, tags=tags, append=True), fresh)
    assert read == ["03.png", "04.png"]
    assert like.annotate(tmp_path / "c", top=1).assigned_lists() == list(tags.values())


def test_append_refuses_another_folders_namesakes_but_follows_a_move(tmp_path):
    draw(tmp_path / "first", [0, 1])
    cdk_dask.ingest(tmp_path / "c", images=tmp_path / "first", views="colour")
    draw(tmp_path / "second", [0, 1, 2])
    with pytest.raises(InputError, match="2 files in .* took from another folder, such as '00.png'"):
        cdk_dask.ingest(tmp_path / "c", images=tmp_path / "second", append=True)
    shutil.rmtree(tmp_path / "first")
    assert len(cdk_dask.ingest(tmp_path / "c", images=tmp_path / "second", append=True)) == 3


def test_sidecars_give_the_tags_and_an_edit_is_noticed(tmp_path):
    draw(tmp_path / "photos", [0, 1])
    options = {"images": tmp_path / "photos", "views": "colour", "reuse": True, "overwrite": True}
    for keyword in ("cat", "horse"):
        (tmp_path / "photos" / "01.xmp").write_text(SIDECAR.format(keyword))
        assert cdk_dask.ingest(tmp_path / "c", **options).tags.to_lists() == [[], [keyword]]


def test_captions_are_stored_apart_from_tags(tmp_path):
    tags = draw(tmp_path / "photos", [0, 1])
    options = {"images": tmp_path / "photos", "views": "colour", "tags": tags}
    collection = cdk_dask.ingest(tmp_path / "c", captions={"01.png": "A blue sky"}, **options)
    assert (collection.tags.vocabulary, collection.tags.captions) == (["red", "blue"], ["", "A blue sky"])
    assert collection.block(slice(1, 2), ["colour"]).tags.captions == ["A blue sky"]


def test_codebooks_that_were_learned_apart_are_refused(trained, tmp_path):
    draw(tmp_path / "photos", [30])
    other = cdk_dask.ingest(tmp_path / "c", images=tmp_path / "photos", views="colour,sift")
    with pytest.raises(InputError, match="other codebooks.*--like"):
        trained[1].annotate(other)


def test_a_folder_with_nothing_readable(tmp_path):
    (tmp_path / "a.jpg").touch()
    with pytest.raises(InputError, match="none of its 1 images can be read"):
        cdk_dask.ingest(tmp_path / "c", images=tmp_path, views="sift")
    assert not written(tmp_path / "c", "c/*/*")
