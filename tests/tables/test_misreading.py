"""Tables that could be read in a wrong way without any error."""

import json
import logging

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.truth import truth_matrix
from cdk_dask.errors import InputError
from cdk_dask.readers.alignment import align_tags
from cdk_dask.readers.features import open_features
from cdk_dask.readers.sources import label_of, locate
from cdk_dask.readers.tables import read_tags


@pytest.fixture
def save(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def aligned(source, ids):
    return [sorted(tags) for tags in align_tags(read_tags(source), ids)[0].to_lists()]


@pytest.mark.parametrize(
    "text",
    [
        "id,filename,tags\n1,x/b.jpg,dog\n2,a.jpg,cat\n",
        "image_id,path,tags\n1,x/b.jpg,dog\n1,a.jpg,cat\n",
        "id,name,tags\n,x/b,dog\n,a,cat\n",
        "SourceFile,FileName,Subject\n./x/b.jpg,b.jpg,dog\n./a.jpg,a.jpg,cat\n",
        "url,key,caption\nu,x/b,dog\nv,a,cat\n",
        "id,file,cat,dog\n8,x/b,0,1\n9,a,1,0\n",
    ],
)
def test_the_column_that_matches_the_images_gives_the_ids(save, text):
    ids = ["a.jpg", "x/b.jpg"]
    assert aligned(save(text), ids) == [["cat"], ["dog"]]
    assert truth_matrix(save(text), ids, ["cat", "dog"])[0].tolist() == [[True, False], [False, True]]


def test_the_columns_used_are_named(save, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("cdk_dask"), "propagate", True)
    with caplog.at_level(logging.INFO, "cdk_dask"):
        aligned(save("id,file,Keywords\n1,a,cat\n"), ["a"])
    assert "ids from the column 'file', tags from 'Keywords'" in caplog.text


def test_two_columns_that_fit_differently_need_the_user_s_word(save):
    path = save("id,image_id,caption\n1,2,a dog\n2,1,a cat\n3,1,a kitten\n")
    with pytest.raises(InputError, match="'id' and 'image_id' both match.*FILE#COLUMN"):
        aligned(path, ["1", "2", "3"])
    assert aligned(f"{path}#image_id", ["1", "2", "3"]) == [["a cat", "a kitten"], ["a dog"], []]
    assert read_tags(path).ids == ["2", "1"]
    path = save("Bild,x,tags\na,b,cat\n")
    assert aligned(f"{path}#Bild", ["a"]) == [["cat"]]


def test_a_row_index_or_a_column_of_ticks_is_no_rival(save):
    assert aligned(save(",id,tags\n0,1,dog\n1,0,cat\n"), ["0", "1"]) == [["cat"], ["dog"]]
    assert aligned(save("id,key,door\n0,1,0\n1,0,1\n"), ["0", "1"]) == [["key"], ["door"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\na,0\nb,12\n", "'label' holds only numbers"),
        ('id,labels\na,"[0, 1, 0]"\nb,"[1, 0, 0]"\n', "only numbers"),
        ("id,tags\na,0 1 0\nb,1 0 0\n", "only numbers"),
        ("id,tags\na,3;17\nb,\n", "only numbers"),
        ("id,label,confidence\na,cat,0.9\na,dog,0.00\n", "row 3: the column 'confidence'"),
        ("id,tag,score\na,cat,0.9\na,dog,0\n", "row 3: the column 'score'"),
        ("11,ann,,bear\n12,bob,,cat\n", "needs a header line"),
        ("id,filename,owner\n1,a,ann\n", "needs a column named 'tags'"),
    ],
)
def test_codes_are_never_taken_for_tags(save, text, message):
    with pytest.raises(InputError, match=message):
        read_tags(save(text))


def test_numbers_among_words_and_a_score_of_the_image_are_harmless(save):
    assert aligned(save("id,tags,score\na,747;jet,0\nb,50,3\n"), "ab") == [["747", "jet"], ["50"]]
    assert aligned(save("id,label,label_name\na,0,cat\nb,1,dog\n"), "ab") == [["cat"], ["dog"]]


@pytest.mark.parametrize(
    ("codes", "wrap"),
    [
        ([1, -1], lambda label: label),
        ([[1], []], lambda label: {"feature": label}),
        ([[1], None], lambda x: [x]),
    ],
)
def test_class_numbers_are_decoded_where_their_names_are_known(tmp_path, codes, wrap):
    table = pa.table({"id": ["a", "b"], "label": codes})
    about = {"info": {"features": {"label": wrap({"names": ["cat", "dog"], "_type": "ClassLabel"})}}}
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(about)}), tmp_path / "t.parquet")
    assert aligned(tmp_path / "t.parquet", "ab") == [["dog"], []]
    with pytest.raises(InputError, match="only numbers"):
        read_tags(table.to_pandas())


@pytest.mark.parametrize("cell", ["[0.5 0.25]", "[0.5, 0.25]", "0.5 0.25 1", "0.5;1;2", "tensor([1., 2.])"])
def test_a_vector_in_one_cell_is_named(save, cell):
    with pytest.raises(InputError, match="line 2: the column 'emb' holds a whole vector"):
        open_features(save(pd.DataFrame({"id": ["a", "b"], "emb": cell}).to_csv(index=False)))


@pytest.mark.parametrize("url", ["s3://bucket/a@2x.csv", "abfs://container@account.example/a.csv"])
def test_an_at_sign_need_not_mean_credentials(url):
    assert label_of(url) == url
    assert "secret" not in label_of(url.replace("://", "://key:secret@"))


def test_a_name_is_never_a_pattern_and_listings_are_never_cached(save):
    save("id,tags\na,dog\n", "t1.csv")
    for name in ("t[1].csv", "t?.csv", "t*.csv", "t::1.csv", "t.csv#1"):
        assert aligned(save("id,tags\na,cat\n", name), "a") == [["cat"]]
    assert not locate("memory://a/b")[0].dircache.use_listings_cache
