import gzip
import zipfile

import fsspec
import pytest

from cdk_dask.errors import InputError
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.imageclef import find_split
from cdk_dask.readers.tables import read_tags

KEYWORDS = "feats_textual/webupv13_train_textual.keywords.gz"
PACKED = {
    "feats_visual/webupv13_train_visual_gist.feat.gz": "",
    "feats_visual/webupv13_train_visual_sift_1000.feat.gz": "",
    "feats_visual/webupv13_train_visual_csift_1000.feat.gz": "",
    "feats_visual/webupv13_devel_visual_gist.feat.gz": "",
    KEYWORDS: "cat 1 g kitten 20 b\n\ndog 3 y\n",
    "feats_textual/webupv13_train_textual.scofeat.gz": "c 1 bark 9\n-a 2 the 70 purr 30\n",
}
LISTS = {
    "train": {"iids": "-a\nb\nc\n"},
    "devel": {"iids": "d\n", "gnd": "d cat sunrise/sunset\n", "concepts": "cat\nsunrise/sunset\n"},
}


@pytest.fixture
def folder(tmp_path):
    for name, text in PACKED.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    for split, files in LISTS.items():
        with zipfile.ZipFile(tmp_path / f"webupv13_{split}_lists.zip", "w") as archive:
            for kind, text in files.items():
                archive.writestr(f"webupv13_{split}_lists/{split}_{kind}.txt", text)
    return tmp_path


def test_training_images_take_their_search_keywords(folder):
    split = find_split(folder, "train")
    assert list(split.features) == ["csift_1000", "gist", "sift_1000"]
    assert split.features["sift_1000"] == f"{folder}/feats_visual/webupv13_train_visual_sift_1000.feat.gz"
    assert split.ids == split.tags.ids == ["-a", "b", "c"]
    assert split.tags.tags.to_lists() == [["cat", "kitten"], [], ["dog"]]
    assert split.concepts is split.truth is None


def test_the_pages_words_stand_in_for_missing_keywords(folder):
    (folder / KEYWORDS).unlink()
    tags = find_split(folder, "train").tags
    assert (tags.ids, tags.tags.to_lists()) == (["c", "-a"], [["bark"], ["the", "purr"]])


@pytest.mark.parametrize("place", ["zipped", "unzipped", "relative", "remote"])
def test_the_development_lists_are_found(folder, place, monkeypatch):
    if place == "unzipped":
        with zipfile.ZipFile(folder / "webupv13_devel_lists.zip") as archive:
            archive.extractall(folder)
    elif place == "relative":
        monkeypatch.chdir(folder)
        folder = "."
    elif place == "remote":
        fsspec.filesystem("memory").put(f"{folder}/", "/clef", recursive=True)
        folder = "memory://clef/"
    split = find_split(folder, "devel")
    assert (split.ids, split.tags) == (["d"], None)
    assert read_tags(split.truth).tags.to_lists() == [["cat", "sunrise/sunset"]]
    assert [concept.name for concept in read_concepts(split.concepts)] == ["cat", "sunrise/sunset"]


def test_faults_are_named(folder):
    with pytest.raises(InputError, match="no features named like webupv13_test"):
        find_split(folder, "test")
    with pytest.raises(InputError, match="not a folder"):
        find_split(folder / "absent", "train")
    (folder / KEYWORDS).write_bytes(gzip.compress(b"cat 1 g\n"))
    with pytest.raises(InputError, match="3 images but 1 rows in .*keywords.gz"):
        find_split(folder, "train")
    (folder / "webupv13_train_lists.zip").unlink()
    with pytest.raises(InputError, match="no train_iids.txt"):
        find_split(folder, "train")
    (folder / "feats_visual/webupv14_devel_visual_gist.feat.gz").touch()
    with pytest.raises(InputError, match="both .*webupv13.* and .*webupv14"):
        find_split(folder, "devel")
    (folder / "webupv13_devel_lists.zip").write_bytes(b"PK")
    with pytest.raises(InputError, match="devel_lists.zip.*cut short"):
        find_split(folder, "devel")
