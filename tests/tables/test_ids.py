import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cdk_dask.errors import InputError
from cdk_dask.readers.alignment import align_tags
from cdk_dask.readers.ids import read_ids
from cdk_dask.readers.tables import read_tags

IDS = ["007", "1e5", "NA", "-x", "my photo.jpg", "image"]
CLEAN = "\n".join(IDS) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " \n\n "),
        "ID\n" + CLEAN,
        "Our images, 2024\n\nImage ID\n" + CLEAN,
        "id;\n" + CLEAN.replace("\n", ";\n"),
        "".join(f'"{image}"\n' for image in IDS),
        pd.DataFrame({"id": IDS}).to_csv(),
        pd.DataFrame({"split": 1, "Filename": IDS}).to_csv(sep="\t", index=False),
    ],
)
def test_a_list_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    (tmp_path / "ids.txt").write_bytes(text.encode())
    assert read_ids(tmp_path / "ids.txt") == IDS


def test_other_sources(tmp_path):
    frame = pd.DataFrame({"id": IDS})
    frame.to_parquet(tmp_path / "ids.parquet")
    frame.to_csv(tmp_path / "ids.zip", index=False)
    for source in (tmp_path / "ids.parquet", tmp_path / "ids.zip", frame, frame["id"], np.array(IDS, "S")):
        assert read_ids(source) == IDS
    assert read_ids(np.arange(2)) == ["0", "1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id\na\n\nb\na\n", "lines 2 and 5: the id 'a' is repeated"),
        ("a\t1\nb\t2\n", "line 1: more than one column"),
        ("a,1\nb,2\n", "more than one column"),
        ("id\n", "no ids"),
    ],
)
def test_a_bad_list_is_refused(tmp_path, text, message):
    (tmp_path / "ids.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_ids(tmp_path / "ids.csv")


@pytest.mark.parametrize(
    ("ids", "message"), [(["a", "b", "a"], "rows 1 and 3"), (["a", None], "row 2"), ({"a", "b"}, "order")]
)
def test_a_bad_sequence_is_refused(ids, message):
    with pytest.raises(InputError, match=message):
        read_ids(ids)


@settings(derandomize=True, max_examples=50, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.text("a0-_é ,'\"/.", max_size=5).map("<{}>".format), min_size=1, unique=True), st.booleans()
)
def test_any_list_reads_back(tmp_path, ids, header):
    (tmp_path / "ids.txt").write_text("\n".join(["id"] * header + ids), encoding="utf-8")
    assert read_ids(tmp_path / "ids.txt") == ids


def aligned(listed, ids):
    tags, matched = align_tags(read_tags({image: [f"of {image}"] for image in listed}), ids)
    return [row[0][3:] if row else None for row in tags.to_lists()], matched


def test_rows_follow_the_images_and_unlisted_images_have_no_tags():
    assert aligned(["c", "other", "a"], ["x", "a", "b", "c", "y"]) == ([None, "a", None, "c", None], 2)


def test_other_spellings_of_a_path_match():
    listed = ["trip\\a", "./b.jpg", "c.png", "e\u0301", "'-x", "v1.2"]
    assert aligned(listed, ["trip/a.jpg", "b.JPG", "c", "é.heic", "-x", "v1.2.jpg"]) == (listed, 6)


def test_different_ids_stay_apart():
    listed = ["a.png", "B", "7", "007", "d.jpg", "d.png"]
    assert aligned(listed, ["a.jpg", "b", "007", "d.png"]) == ([None, None, "007", "d.png"], 2)


def test_a_table_may_cover_far_more_or_far_fewer_images():
    many = [f"i{n}" for n in range(1000)]
    assert aligned(many, many[:3])[1] == aligned(many[:3], many)[1] == 3


@pytest.mark.parametrize(
    ("listed", "ids", "message"),
    [
        (["a"], ["a.jpg", "a.png"], "could mean 'a.jpg' or 'a.png'"),
        (["a.jpg", "a.png"], ["a"], "both 'a.jpg' and 'a.png'"),
        (["a", "3.52403E+11"], ["a", "352403456789"], "rounded"),
        (["100", "7"], ["100", "007"], "'7' looks like '007'"),
        ([*"abcdefg", "z"], ["z", *"ABCDEFG"], "Only 1 of the 8 ids.*such as 'a'.*such as 'A'"),
    ],
)
def test_doubtful_matches_are_refused(listed, ids, message):
    with pytest.raises(InputError, match=message):
        aligned(listed, ids)


def test_without_ids_the_counts_must_agree():
    table = read_tags([["cat"], []])
    assert align_tags(table, ["a", "b"])[0].to_lists() == [["cat"], []]
    with pytest.raises(InputError, match="3 images but 2 rows"):
        align_tags(table, ["a", "b", "c"])
