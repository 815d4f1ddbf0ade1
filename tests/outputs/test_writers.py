import csv
import io
import resource
from xml.etree import ElementTree

import fsspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cdk_dask.annotations import Annotations
from cdk_dask.archive.photo_text import photo_text
from cdk_dask.archive.photos import PhotoFile
from cdk_dask.errors import InputError, StoreError
from cdk_dask.readers.annotation_files import open_annotations
from cdk_dask.readers.tables import read_rows
from cdk_dask.spreadsheet import escape, unescape
from cdk_dask.store import Folder
from cdk_dask.writers import FORMATS, check_output, open_writer, write_table, write_text
from cdk_dask.writers.atomic import LEDGER

seeded = settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
IDS = ["-x", "=1+1", "007", "'a", "'=b", "NA", "1e5", 'a"b,c', "x;@SUM(1)", "猫.jpg"]
CONCEPTS = ["cat", "=cmd", "sunrise/sunset", 'a;+b, "c"', "id"]


def read_annotations(path, concepts=None):
    return open_annotations(path, concepts)[:]


def sample(ids=IDS, concepts=CONCEPTS):
    scores = np.random.default_rng(0).normal(size=(len(ids), len(concepts)))
    return Annotations(ids, concepts, scores, scores > 0)


def write(path, result, format=None, overwrite=False):
    with open_writer(path, format, result.concepts, overwrite) as writer:
        for block in (result[:3], result[:0], result[3:]):
            writer.write(block)


def assert_same(found, expected):
    assert (found.ids, found.concepts) == (expected.ids, expected.concepts)
    np.testing.assert_array_equal(found.scores, expected.scores)
    np.testing.assert_array_equal(found.assigned, expected.assigned)


def files(folder):
    found = (file for file in folder.rglob("*") if file.is_file() and file.name != LEDGER)
    return {str(file.relative_to(folder)): file.read_bytes() for file in found}


def formulas(path):
    """The cells that are no numbers and would run, under any spreadsheet's delimiter."""
    text = path.read_bytes().decode()
    rows = [row for mark in ",;\t" for row in csv.reader(io.StringIO(text, newline=""), delimiter=mark)]
    risky = [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]
    return [cell for cell in risky if np.isnan(pd.to_numeric(cell, errors="coerce"))]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.res", "a.csv.gz", "a.csv.zip", "new/folder/a"])
@pytest.mark.parametrize("remote", [False, True])
def test_annotations_read_back_exactly(tmp_path, name, remote):
    path = f"memory://{tmp_path.name}/{name}" if remote else tmp_path / name
    write(path, sample())
    assert_same(read_annotations(path, CONCEPTS), sample())


def test_the_layouts(tmp_path):
    result = Annotations(["-a"], ["cat", "dog", "sky"], [[0.5, 2, -1.25]], [[True, True, False]])
    for name in ("a.csv", "a.parquet", "a.res"):
        write(tmp_path / name, result)
    header = "id,concepts,score:cat,score:dog,score:sky\n"
    assert (tmp_path / "a.csv").read_text() == header + '"\'-a","dog;cat",0.5,2,-1.25\n'
    assert (tmp_path / "a.res").read_text() == "-a 0.5 1 2 1 -1.25 0\n"
    row = pd.read_parquet(tmp_path / "a.parquet").iloc[0]
    assert (row["id"], list(row["concepts"]), row["score:sky"]) == ("-a", ["dog", "cat"], -1.25)


texts = st.text("a'\"=+-@;, \t\r\n", min_size=1, max_size=6)
names = texts.map(str.strip).filter(bool)


@settings(seeded, max_examples=300)
@given(texts)
def test_escaping_can_be_undone(text):
    assert unescape(escape(text)) == text


@seeded
@given(st.lists(names, min_size=1, max_size=5, unique=True))
def test_csv_holds_no_formula_and_reads_back(tmp_path, ids):
    write(tmp_path / "a.csv", sample(ids), overwrite=True)
    write_table(pd.DataFrame({"id": ids, "=n": -1.5}), tmp_path / "b.csv", overwrite=True)
    assert formulas(tmp_path / "a.csv") == formulas(tmp_path / "b.csv") == []
    assert_same(read_annotations(tmp_path / "a.csv"), sample(ids))
    assert read_rows(tmp_path / "b.csv", ["id", "=n"]).to_numpy().tolist() == [[i, "-1.5"] for i in ids]


@seeded
@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_any_score_survives_a_run_file(tmp_path, scores):
    result = Annotations(["a"], CONCEPTS[: len(scores)], [scores], np.array([scores]) > 0)
    write(tmp_path / "a.res", result, overwrite=True)
    assert_same(read_annotations(tmp_path / "a.res", result.concepts), result)


def test_a_table_saved_again_with_decimal_commas(tmp_path):
    (tmp_path / "a.csv").write_text('ID;Concepts;Score:cat;Score:dog\na;"dog; Cat";0,5;-1,5E-01\n')
    assert_same(
        read_annotations(tmp_path / "a.csv"), Annotations(["a"], ["cat", "dog"], [[0.5, -0.15]], [[1, 1]])
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,concepts,score:cat\na,,1\nb,,nan\n", "row 3: the score 'nan'"),
        ("id,concepts,score:cat\na,dog,1\n", "row 2: 'dog' is assigned but has no score"),
        ("id,concepts,score:cat\na,,1\na,,2\n", "rows 2 and 3"),
        ("id,concepts\na,cat\n", "not a table of annotations"),
        ("a 0.5 1\nb 0.5 1 0.2 0\n", "line 2: 4 values follow the id, but 1 concepts need 2"),
        ("a 0.5 1\nb 0.5 2\n", "line 2: the decision 2"),
        ("a 0.5 1\nb high 1\n", "line 2: the score 'high'"),
    ],
)
def test_bad_annotations_are_refused(tmp_path, text, message):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_annotations(tmp_path / "a.txt", ["cat"])


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(InputError, match="space in the id 'my photo'"):
        write(tmp_path / "a.res", sample(["my photo"]))
    with pytest.raises(InputError, match="Cannot write a .xlsx file"):
        check_output(tmp_path / "a.xlsx")
    assert files(tmp_path) == {}


@pytest.mark.parametrize("format", FORMATS)
def test_earlier_output_survives_unless_it_is_replaced_whole(tmp_path, format):
    write(tmp_path / "out", sample(), format)
    before = files(tmp_path)
    with pytest.raises(InputError, match="exists"):
        check_output(tmp_path / "out", format)
    with pytest.raises(KeyboardInterrupt), open_writer(tmp_path / "out", format, CONCEPTS, True) as writer:
        writer.write(sample(["new"]))
        raise KeyboardInterrupt
    assert files(tmp_path) == before
    write(tmp_path / "out", sample(["new"]), format, overwrite=True)
    assert len(files(tmp_path)) == 1
    assert files(tmp_path) != before


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(InputError, match="exists"), open_writer(tmp_path / "a.csv", None, CONCEPTS):
        write_text("theirs", tmp_path / "a.csv")
    assert files(tmp_path) == {"a.csv": b"theirs"}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("images", [10, 2000])
def test_a_failed_write_names_the_file_and_leaves_nothing(tmp_path, format, images):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(StoreError, match="Cannot write .*out: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            write(tmp_path / "out", sample([f"i{n}" for n in range(images)]), format)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == []


def test_tables_keep_lists_and_gaps(tmp_path):
    frame = pd.DataFrame({"id": ["a", None], "tags": [["=x", "-y"], []], "kind": pd.Categorical(["@a", "b"])})
    write_table(frame, tmp_path / "a.csv")
    write_table(frame[:0], tmp_path / "empty.csv")
    write_table(frame, tmp_path / "a.parquet")
    assert (tmp_path / "a.csv").read_text() == "id,tags,kind\na,'=x;'-y,'@a\n,,b\n"
    assert (tmp_path / "empty.csv").read_text() == "id,tags,kind\n"
    assert list(pd.read_parquet(tmp_path / "a.parquet").tags[0]) == ["=x", "-y"]


def test_a_sidecar_holds_the_keywords_marked_as_machine_made(tmp_path):
    write(
        tmp_path / "x", Annotations(["trip/a.jpg"], ["cat", "<b> & c", "no"], [[1, 2, 0]], [[1, 1, 0]]), "xmp"
    )
    root = ElementTree.parse(tmp_path / "x/trip/a.jpg.xmp")
    assert [item.text for item in root.findall(".//{*}subject//{*}li")] == ["<b> & c", "cat"]
    assert root.findall(".//{*}hierarchicalSubject//{*}li")[1].text == "cdk-dask (machine-made)|cat"


def test_our_own_keywords_are_not_read_back_as_tags(tmp_path):
    write(tmp_path / "x", Annotations(["a.jpg"], ["cat"], [[1]], [[1]]), "xmp")
    photo = PhotoFile("a.jpg", 0, 0, (PhotoFile("a.jpg.xmp", 0, 0),))
    assert photo_text(tmp_path / "x", photo).tags == []
    sidecar = tmp_path / "x/a.jpg.xmp"
    sidecar.write_text(sidecar.read_text().replace("<rdf:li>cat", "<rdf:li>mine</rdf:li><rdf:li>cat"))
    assert photo_text(tmp_path / "x", photo).tags == ["mine"]


def test_no_id_leads_out_of_the_folder(tmp_path):
    ids = ["../up", "a/../../up", f"{tmp_path}/root", "..\\up", "C:up", "..", "a//b", "a/b"]
    write(tmp_path / "deep/x", sample(ids), "xmp")
    assert len(files(tmp_path)) == len(files(tmp_path / "deep/x")) == len(ids)


@pytest.mark.parametrize("theirs", ["original", "sidecar", "edit", "link"])
def test_users_files_are_never_touched(tmp_path, theirs):
    folder = tmp_path / "x"
    write(folder, sample(["a.jpg"]), "xmp")
    ours = folder / "a.jpg.xmp"
    if theirs == "link":
        (tmp_path / "photos").mkdir()
        (folder / "trip").symlink_to(tmp_path / "photos")
    elif theirs == "edit":
        ours.write_bytes(ours.read_bytes().replace(b"cat", b"cow"))
    else:
        (folder / {"original": "a.jpg", "sidecar": "b.jpg.xmp"}[theirs]).write_text("mine")
    before = files(tmp_path)
    with pytest.raises(InputError, match="did not write"):
        check_output(folder, "xmp", overwrite=True)
    write(folder, sample(["a.jpg", "b.jpg", "trip/c.jpg"]), "xmp", overwrite=True)  # as `run` does
    assert files(tmp_path / "x.kept-1") == {name.removeprefix("x/"): text for name, text in before.items()}
    assert len(files(tmp_path)) == len(before) + 3


def test_sidecars_go_to_a_url():
    write("memory://sidecars/x", sample(["a", "b/c"]), "xmp")
    write("memory://sidecars/x", sample(["b/c"]), "xmp", overwrite=True)
    assert fsspec.filesystem("memory").find("/sidecars") == [f"/sidecars/{LEDGER}", "/sidecars/x/b/c.xmp"]


@pytest.mark.parametrize("remote", [False, True])
def test_an_edited_output_or_a_strangers_file_is_set_aside(tmp_path, remote):
    folder = Folder.at(f"memory://{tmp_path.name}" if remote else tmp_path)
    folder.write("a.csv.gz", b"a stranger's")
    for ids in (["a"], ["b"]):
        write(str(folder / "a.csv.gz"), sample(ids), overwrite=True)
    folder.write("a.csv.gz", b"edited")
    write(str(folder / "a.csv.gz"), sample(), overwrite=True)
    assert folder.names() == [LEDGER, "a.csv.gz", "a.kept-1.csv.gz", "a.kept-2.csv.gz"]
    assert folder.read_many(["a.kept-1.csv.gz", "a.kept-2.csv.gz"]) == [b"a stranger's", b"edited"]


@pytest.mark.parametrize("text", [b"", b"[1]", b'{"a.txt": 3}'])
def test_a_damaged_ledger_loses_nothing(tmp_path, text):
    write_text("one", tmp_path / "a.txt")
    (tmp_path / LEDGER).write_bytes(text)
    write_text("two", tmp_path / "a.txt", overwrite=True)
    assert files(tmp_path) == {"a.txt": b"two", "a.kept-1.txt": b"one"}


@pytest.mark.parametrize("name", ["loop", "loop/a.csv"])
@pytest.mark.parametrize("format", ["csv", "xmp"])
def test_a_loop_of_links_gets_a_message(tmp_path, name, format):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(StoreError, match="loop.*symbolic links"):
        check_output(tmp_path / name, format, overwrite=True)


@pytest.mark.parametrize("name", ["a.html", "a.xmp", "a.res", "a.tsv", "a.json.gz"])
def test_a_table_is_not_written_under_a_suffix_that_it_would_belie(tmp_path, name):
    with pytest.raises(InputError, match="Cannot write a table as a"):
        write_table(pd.DataFrame({"id": ["a"]}), tmp_path / name)
