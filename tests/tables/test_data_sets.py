"""Tables as data sets and photo managers give them."""

import json
import shutil
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from cdk_dask.errors import InputError
from cdk_dask.matching import keywords
from cdk_dask.readers.alignment import align_tags
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.ids import read_ids
from cdk_dask.readers.our_keywords import KEYWORD_ROOT
from cdk_dask.readers.tables import read_captions, read_tags, read_text
from cdk_dask.tags import TagLists


@pytest.fixture
def save(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def aligned(source, ids, **options):
    return [sorted(tags) for tags in align_tags(read_tags(source, **options), ids)[0].to_lists()]


def test_captions_lie_beside_the_tags(save):
    path = save('id,category,caption\na,pets,"A cat, asleep"\nb,,A dog\nb,,Two  dogs\nc,pets,\n')
    tags, _ = align_tags(read_tags(path), ["c", "x", "b", "a"])
    assert (tags.vocabulary, tags.captions) == (["pets"], ["", "", "A dog\nTwo dogs", "A cat, asleep"])
    assert tags.tagged.tolist() == [True, False, True, True]
    assert keywords(tags).to_lists()[3] == ["a cat, asleep", "pets"]
    assert read_tags(path, truth=True).tags.to_lists() == [["pets"], [], ["pets"]]
    assert read_captions(path).tags.to_lists() == [["A cat, asleep"], ["A dog", "Two dogs"], []]


def test_captions_from_any_column_or_object(save):
    for source in (save('id,Text DE\na,"x; y, z"\n'), {"a": "x; y, z"}, {"a": ["x; y, z"]}, ["x; y, z"]):
        assert read_captions(source).tags.captions == ["x; y, z"]
    with pytest.raises(InputError, match="needs a column named 'caption'"):
        read_captions(save("id,tags,owner\na,b,c\n"))


def test_a_table_of_captions_has_its_own_ids():
    table = read_text({"a.jpg": "cat"}, {"b": "Two dogs", "a": "Asleep"})
    assert aligned(table, ["a.jpg", "b.jpg"]) == [["Asleep", "cat"], ["Two dogs"]]
    assert read_text(None, {"b": "Two dogs"}).tags.captions == ["Two dogs"]


def test_captions_follow_their_images():
    tags, plain = TagLists.from_lists([["cat"], []], ["one", "two"]), TagLists.from_lists([["cat"], []])
    assert TagLists.stack([plain, tags]).take(np.array([3, 0])).captions == ["two", ""]
    assert tags.plus(TagLists.from_lists([[], ["dog"]], ["", "three"])).to_lists() == [
        ["cat", "one"],
        ["dog", "two", "three"],
    ]
    assert tags.digest() != plain.digest()


def test_coco(save):
    images = [{"id": n, "file_name": f"{n:012}.jpg"} for n in (1, 2, 3)]
    objects = [{"id": n, "image_id": image, "category_id": n} for n, image in ((1, 2), (2, 2))]
    data = {"images": images, "categories": [{"id": 1, "name": "hot dog"}, {"id": 2, "name": "cat"}]}
    path = save(json.dumps(data | {"annotations": objects}), "instances.json")
    for ids in (["1", "2", "3"], [image["file_name"] for image in images]):
        assert aligned(path, ids) == aligned(path, ids, truth=True) == [[], ["cat", "hot dog"], []]
    notes = [{"id": 1, "image_id": 3, "caption": text} for text in ("A cat; a dog", "Pets")]
    path = save(json.dumps(data | {"annotations": notes}), "captions.json")
    assert read_tags(path).tags.captions == ["", "", "A cat; a dog\nPets"]
    with pytest.raises(InputError, match="not whole COCO JSON"):
        read_tags(save(json.dumps({"images": images, "annotations": objects}), "t.json"))


def test_percent_encoding_is_undone_only_where_it_is_throughout(save):
    path = save('id,usertags,title\na,"caf%C3%A9,new+york,c%2B%2B",On+the+ice%21\n')
    assert aligned(path, "a") == [["On the ice!", "c++", "café", "new york"]]
    for tags in (["50%25", "a b"], ["100%de"], ["100%"], ["c++"]):
        assert aligned({"a": tags}, "a") == [tags]


def test_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    for row in (
        ["Our photos"],
        [],
        ["id", "tags"],
        ["007", "cat, dog"],
        [352403456789, None],
        [7.0, 'a"b\nc'],
    ):
        book.active.append(row)
    book.create_sheet("notes").append(["Read me"])
    book.save(path)
    assert read_ids(path) == ["007", "352403456789", "7"]
    assert aligned(path, read_ids(path)) == [["cat", "dog"], [], ['a"b', "c"]]
    book.create_sheet("more").append(["Our photos"])
    book.save(path)
    with pytest.raises(InputError, match="'Sheet' and 'more' have the same header"):
        read_tags(path)
    pd.DataFrame({"concept": ["cat"], "synonyms": ["kitten, puss"]}).to_excel(path, index=False)
    assert read_concepts(path)[0].synonyms == ("kitten", "puss")


def test_parts_are_one_table(save, tmp_path):
    save("tags,id\ndog,b\n", "run[1]/part-10.csv")
    save("id,tags\na,cat\n", "run[1]/part-2.csv")
    save("id,tags\n", "run[1]/part-3.csv")
    folder = save("", "run[1]/_SUCCESS").parent
    for source in (folder, folder / "part-*.csv", f"{folder}#id"):
        assert (read_tags(source).ids, read_tags(source).tags.to_lists()) == (["a", "b"], [["cat"], ["dog"]])
    for text, name, message in [
        ("id,tags\n,cat\n", "part-4.csv", "part-4.csv, row 2: the id is empty"),
        ("id,keywords\nc,cat\n", "part-4.csv", "part-4.csv needs the same columns"),
        ("id,tags\nc,cat\n", "test-1.csv", "do not look like parts of one whole"),
    ]:
        save(text, f"run[1]/{name}")
        with pytest.raises(InputError, match=message):
            read_tags(folder)
    with pytest.raises(InputError, match="no such file"):
        read_tags(tmp_path / "*.csv")


def test_shards_tables_match_the_pictures_in_them(save, tmp_path):
    pq.write_table(pa.table({"key": ["012"], "caption": ["a cat"], "jpg": [b"\xff"]}), tmp_path / "0.parquet")
    save("{}", "0_stats.json")
    assert aligned(tmp_path, ["0.tar/011.jpg", "0.tar/012.jpg"]) == [[], ["a cat"]]
    pictures = [{"bytes": b"\xff", "path": name} for name in ("a.jpg", "b.jpg")]
    pq.write_table(pa.table({"image": pictures, "label": ["cat", "dog"]}), path := tmp_path / "t.parquet")
    assert aligned(path, ["t.parquet/0", "t.parquet/1"]) == aligned(path, "ab") == [["cat"], ["dog"]]


@pytest.mark.parametrize("folder", ["photos/", "/home/me/photos/", "C:\\photos\\", "../photos/"])
def test_a_folder_before_each_path_is_overlooked(folder):
    table = {f"{folder}a.jpg": "cat", f"{folder}x/a.jpg": "dog", f"{folder}gone/b.jpg": "sky"}
    assert aligned(table, ["x/a.jpg", "a.jpg"]) == [["dog"], ["cat"]]
    with pytest.raises(InputError, match="could be those in"):
        aligned({f"{folder}2019/a.jpg": "cat", f"{folder}2020/a.jpg": "dog"}, ["a.jpg"])


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_exiftool_s_own_tables(tmp_path):
    def exiftool(*arguments):
        return subprocess.run(["exiftool", *arguments], cwd=tmp_path, check=True, capture_output=True).stdout

    (tmp_path / "photos/x").mkdir(parents=True)
    ids = ["a.jpg", "x/a.jpg", "x/b.jpg"]
    for image in ids:
        Image.new("RGB", (8, 8)).save(tmp_path / "photos" / image)
    ours = ["-Subject=sky", f"-Subject={KEYWORD_ROOT}", f"-HierarchicalSubject={KEYWORD_ROOT}|sky"]
    exiftool(
        "-Subject=cat", *ours, "-HierarchicalSubject=animals|cat", "-Title=Asleep, at last", "photos/a.jpg"
    )
    exiftool("-TagsList=places/Rome", "-XPKeywords=sea;sun", "-IPTC:Keywords=b/w", "photos/x/a.jpg")
    exiftool("-Subject=boat", "photos/x/b.jpg.xmp")
    expected = [["Asleep, at last", "animals", "cat"], ["Rome", "b/w", "places", "sea", "sun"], ["boat"]]
    for kind, *options in (["csv"], ["json"], ["csv", "-G"]):
        (path := tmp_path / f"t.{kind}").write_bytes(exiftool(f"-{kind}", *options, "-r", "photos"))
        assert aligned(path, ids) == expected
    path.write_bytes(exiftool("-csv", "-Subject", "-r", "photos"))
    with pytest.raises(InputError, match="added by cdk-dask"):
        read_tags(path)


def test_our_keywords_never_come_back_from_a_flat_table():
    with pytest.raises(InputError, match="added by cdk-dask"):
        read_tags({"a": ["cat", f"{KEYWORD_ROOT}/sky"]})


def test_osxphotos_table(save):
    header = "uuid,filename,original_filename,date,description,title,keywords,albums,persons,path\n"
    path = save(
        header + 'U1,U1.jpeg,IMG_1.JPG,2020,At home,,"cat, sofa",Pets,,/Library/originals/U/U1.jpeg\n'
    )
    assert aligned(path, ["IMG_1.JPG"]) == aligned(path, ["U/U1.jpeg"]) == [["At home", "cat", "sofa"]]
