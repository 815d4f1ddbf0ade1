import csv
import gzip
import io
import json
import zipfile

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cdk_dask.errors import InputError
from cdk_dask.readers import delimited
from cdk_dask.readers.tables import read_rows, read_tags

seeded = settings(
    derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck), database=None
)

CLEAN = "id,tags\n007,cat;black dog\n1e5,nan;null\nNA,\n-x,猫;baño\n"
EXPECTED = {"007": {"cat", "black dog"}, "1e5": {"nan", "null"}, "NA": set(), "-x": {"猫", "baño"}}
LISTS = {image: sorted(tags) for image, tags in EXPECTED.items()}


def content(source, **options):
    table = read_tags(source, **options)
    return dict(zip(table.ids, map(set, table.tags.to_lists()), strict=True))


@pytest.fixture
def save(tmp_path):
    def save(text, name="tags.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": 'sep=;\nid;tags\n007;"cat;black dog"\n1e5;nan,null\nNA;\n-x;猫|baño',
    "header": CLEAN.replace("id,tags", "Image ID,KEYWORDS"),
    "unknown tags name": CLEAN.replace("tags", "Schlagworte"),
    "spaces": CLEAN.replace(",", " , ").replace(";", " ; "),
    "empty rows": CLEAN.replace("\n", "\n\n,\n  \n"),
    "title": "Our photos, by tag\n\n" + CLEAN,
    "padded title": "Photos,,\n,,\n" + CLEAN.replace("\n", ",\n"),
    "joined files": CLEAN.replace("NA,", "\ufeffid,tags\nNA,"),
    "a row twice": CLEAN + "007,cat;black dog\n",
    "a row a tag": "tag,id\nnull,1e5\ncat,007\n猫,-x\n,NA\nnan,1e5\nblack dog,007\nbaño,-x\ncat,007\n",
    "a column a tag": "id,tag 1,tag 2\n007,cat,black dog\n1e5,nan,null\nNA,,\n-x,猫,baño\n",
    "ticks": "id,cat,black dog,nan,null,猫,baño\n007,1,1,0,0,0,0\n"
    "1e5,,,x,TRUE,,\nNA,0,0,0,0,0,0\n-x,0,0,0,0,1,1",
    "pandas lists": pd.DataFrame({"id": list(LISTS), "tags": list(LISTS.values())}).to_csv(),
    "pandas index": pd.Series(LISTS, name="tags").map(json.dumps).to_csv(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(save, form):
    assert content(save(SAVED[form])) == EXPECTED


def test_other_formats_read_like_the_csv(save, tmp_path):
    records = [{"id": image, "tags": tags} for image, tags in LISTS.items()]
    frame = pd.DataFrame(records)
    with zipfile.ZipFile(tmp_path / "tags.zip", "w") as archive:
        archive.writestr("tags.csv", CLEAN)
    fsspec.filesystem("memory").pipe("/tables/tags.csv", CLEAN.encode())
    sources = [
        save(gzip.compress(CLEAN.encode()), "tags.csv.gz"),
        save(CLEAN, "tags [1].txt"),
        tmp_path / "tags.zip",
        "memory://tables/tags.csv",
        save("\n\n".join(map(json.dumps, records)), "tags.jsonl"),
        save(json.dumps(records, indent=1), "records.json"),
        save(json.dumps(LISTS), "mapping.json"),
        save(frame.to_parquet(), "lists.parquet"),
        save(frame.explode("tags").to_parquet(), "long.parquet"),
        frame,
        frame.iloc[::-1],
        frame.set_index("id"),
        frame.set_index("id").rename_axis("Bild"),
        pa.Table.from_pylist(records),
        pd.Series(LISTS),
        EXPECTED,
        {image: ";".join(tags) or None for image, tags in LISTS.items()},
    ]
    for source in sources:
        assert content(source) == EXPECTED, source


@pytest.mark.parametrize("kind", [list, pd.Series])
def test_a_sequence_has_no_ids(kind):
    table = read_tags(kind([["cat", " dog "], None, "sky;cat", float("nan")]))
    assert table.ids is None
    assert list(map(set, table.tags.to_lists())) == [{"cat", "dog"}, set(), {"sky", "cat"}, set()]


def test_numbers_become_text_as_written(save):
    lines = '{"id": 12345678901234567890123, "tags": [2007]}\n{"id": 1.50}'
    assert content(save(lines, "t.jsonl")) == {"12345678901234567890123": {"2007"}, "1.50": set()}
    frame = pd.DataFrame({"id": [352403456789.0], "tags": ["cat"]})
    assert content(frame) == content(save(frame.to_parquet(), "t.parquet")) == {"352403456789": {"cat"}}


def test_a_caption_stays_whole_and_a_comma_beside_semicolons_stays_in_its_tag(save):
    assert content(save('id,caption\na,"A cat, asleep; a dog."')) == {"a": {"A cat, asleep; a dog."}}
    assert content(save('id,tags\na,"washington, dc;usa"')) == {"a": {"washington, dc", "usa"}}


def test_tags_and_truth_each_take_their_own_column(save):
    path = save("id,concepts,tags\na,cat,kitty\n")
    assert content(path) == {"a": {"kitty"}}
    assert content(path, truth=True) == {"a": {"cat"}}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "id,tags\na,cat\n\nb,cat,dog\n", "row 4: the header has 2 cells.*has 3"),
        ("t.csv", "id,tags,\na,cat,dog\n", "row 2: the header has 2 cells"),
        ("t.csv", "id,tags\na,cat\nb", "row 3.*cut short"),
        ("t.csv", 'id,tags\na,"cat\nb,dog\nc,"bird"\n', "row 2: a quote"),
        ("t.csv", 'id,tags\na,cat\nb,"dog\n', "row 3: a quote"),
        pytest.param("t.csv", "id,tags\na," + "x" * 140_000, "row 2.*too long", id="long cell"),
        pytest.param("t.csv", "x" * 5_000_000, "a line of over", id="long line"),
        ("t.csv", "a,cat\nb,image\n", "needs a header line"),
        ("t.csv", "1,cat\n2,dog\nid,tags\nz,sky\n", "above the header in line 3"),
        ("t.csv", "id,owner,camera\na,b,c\n", "needs a column named 'tags'"),
        ("t.csv", "id,tags\n,cat\n", "row 2: the id is empty"),
        ("t.csv", "id,tags\na,cat;dog\nb,sky\na,sea;sun\n", "rows 2 and 4: the id 'a' is repeated"),
        ("t.csv", "id,concept,present\na,cat,1\na,dog,0\n", "row 3: the column 'present'"),
        ("t.csv", "id,tags\n", "no rows"),
        ("t.csv", "", "is empty"),
        ("t.csv", "id,tags\na,baño\n".encode("cp1252"), "not UTF-8"),
        ("t.csv", "id,tags\na,cat\n".encode("utf-16"), "not UTF-8"),
        ("t.xls", b"PK\3\4", "workbook"),
        ("t.xlsx", b"PK\3\4", "damaged"),
        ("t.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        ("t.csv.gz", CLEAN, "Not a gzipped"),
        ("t.parquet", b"PAR1\x15" + bytes(40), "not a whole Parquet"),
        ("t.jsonl", '{"id": "a", "tags": []}\n{"id": ', "line 2: not valid JSON"),
        ("t.jsonl", '{"id": "a", "tags": {"cat": 0}}', "'tags' holds"),
        ("t.json", '{"a": ["cat"], "a": ["dog"]}', "'a' is repeated"),
        ("t.keywords", "cat 1 g\ndog 2\n", "line 2: expected triples"),
        ("t.scofeat", "a 1000000000 cat 5\n", "line 1: expected an id, a count"),
        ("devel_gnd.txt", "a cat\nb dog\na sky\n", "lines 1 and 3"),
    ],
)
def test_a_bad_file_gets_a_message_with_its_name_place_and_cause(save, name, text, message):
    with pytest.raises(InputError, match=message) as caught:
        read_tags(save(text, name))
    assert name in str(caught.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.Series({17: ["cat"], 5: ["dog"]}), "ids or old row numbers"),
        (pd.DataFrame({"Bild": ["b", "a"], "tags": ["cat", "dog"]}), "column named 'id'"),
        (np.eye(3), "not as this ndarray"),
        ("no-such-file.csv", "no such file"),
        ("nonsense://a/b.csv", "Cannot open"),
    ],
)
def test_ambiguous_objects_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        read_tags(source)


def test_an_object_stores_address_may_hold_no_credentials():
    with pytest.raises(InputError, match="^The address of s3://bucket/a.csv may not hold credentials"):
        read_tags("s3://key:se/cret@bucket/a.csv")


def test_a_message_shows_no_secret():
    with pytest.raises(InputError) as caught:
        read_tags("memory://user:secret@bucket/tags.csv?signature=secret")
    assert "bucket/tags.csv" in str(caught.value)
    assert "secret" not in str(caught.value)


def test_rows_and_their_numbers_carry_across_batches(save, monkeypatch):
    monkeypatch.setattr(delimited, "_CHARACTERS_PER_BATCH", 5000)
    lines = "id,tag\n" + "".join(f"i{n % 1000},t{n % 7}\n" for n in range(70_000))
    assert content(save(lines)) == {f"i{n}": {f"t{t}" for t in range(7)} for n in range(1000)}
    with pytest.raises(InputError, match="row 70002:"):
        read_tags(save(lines + "a,b,c\n"))


def test_a_quoted_cell_may_run_past_a_batch(save, monkeypatch):
    monkeypatch.setattr(delimited, "_CHARACTERS_PER_BATCH", 7)
    lines = "id,tags\n" + "".join(f'i{n},"cat\nblack dog\nsky"\n\nj{n},sea\n' for n in range(30))
    assert list(content(save(lines)).values()) == [{"cat", "black dog", "sky"}, {"sea"}] * 30
    with pytest.raises(InputError, match="row 92:"):
        read_tags(save(lines + "a,b,c\n"))


def test_read_rows_takes_named_columns_and_undoes_escaping(save):
    frame = read_rows(save("Reviewed\r\nNote;Concept;ID\r\n\r\nok; cat ;'-x\r\n;;007\r\n"), ["id", "concept"])
    assert frame.to_dict("index") == {4: {"id": "-x", "concept": "cat"}, 5: {"id": "007", "concept": ""}}
    with pytest.raises(InputError, match="one column named 'concept'"):
        read_rows(save("id,note\na,b\n"), ["id", "concept"])


words = st.text("ab0é猫\"',|\t -=\\", min_size=1, max_size=6).map(lambda word: f"<{word}>")
tables = st.dictionaries(words, st.sets(words, max_size=4), min_size=1, max_size=6)


@seeded
@given(
    tables,
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([repr, json.dumps, None]),
)
def test_any_table_survives_csv(save, table, delimiter, ending, printed):
    text = io.StringIO()
    cell = printed or (lambda tags: ";".join(tags) + ";")
    rows = [("id", "tags"), *((image, cell(sorted(tags))) for image, tags in table.items())]
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(rows)
    assert content(save(text.getvalue())) == table


@seeded
@given(tables)
def test_any_table_survives_json_lines(save, table):
    lines = [json.dumps({"id": image, "tags": sorted(tags)}) for image, tags in table.items()]
    assert content(save("\n".join(lines), "t.jsonl")) == table


spaceless = st.text("aB_-é\u00a0'", max_size=4).map(lambda word: f"w{word}w")


@seeded
@given(st.dictionaries(spaceless, st.sets(spaceless, max_size=4), min_size=1, max_size=6))
def test_any_table_survives_the_imageclef_forms(save, table):
    truth = "".join(f"{image} {' '.join(tags)}\n" for image, tags in table.items())
    scored = "".join(
        f"{image} {len(tags)} {' '.join(f'{t} 9' for t in tags)}\n" for image, tags in table.items()
    )
    triples = "".join(" ".join(f"{tag} 3 g" for tag in tags) + "\n" for tags in table.values())
    assert content(save(truth, "devel_gnd.txt")) == content(save(scored, "t.scofeat")) == table
    assert list(map(set, read_tags(save(triples, "t.keywords")).tags.to_lists())) == list(table.values())


@settings(seeded, max_examples=300)
@given(st.lists(st.sampled_from(["a,b\n", '"a","b"\r\n', '"a,""",\n', *'a", \n\r']), min_size=1))
def test_the_fast_parser_agrees_with_the_strict_one(pieces):
    text, header = "".join(pieces), delimited.Header(0, ",", ["id", "tags"])
    if fast := delimited._parse_tidy(text, header):
        strict = delimited._parse_any(text, io.StringIO(), header, "", 1)
        assert [[cell.strip() for cell in column.to_pylist()] for column in fast] == [
            [cell.strip() for cell in column.to_pylist()] for column in strict
        ]


PIECES = ["id", "tags", "a", "1", *',;\t\n\r" []{}:\0', '"id"', '"tags"', "null", "id,tags\n", '"\\ud800"']


@settings(seeded, max_examples=300)
@given(st.lists(st.sampled_from(PIECES)), st.sampled_from(["csv", "txt", "jsonl", "keywords", "scofeat"]))
def test_any_text_is_read_or_refused_with_a_message(save, pieces, suffix):
    try:
        table = read_tags(save("".join(pieces), f"noise.{suffix}"))
    except InputError as error:
        assert "noise" in str(error)
        assert "Cannot read" not in str(error)
    else:
        assert table.ids is None or len(set(table.ids)) == len(table.tags)
