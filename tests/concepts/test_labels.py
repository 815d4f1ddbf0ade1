import pytest

from cdk_dask.api.labels import labels
from cdk_dask.errors import InputError
from cdk_dask.tags import TagLists

LISTS = [
    ["Cat", "cat", "kitty", "photo"],
    ["cats", "kitty", "photo"],
    ["cat", "photo"],
    ["cat", "tiger", "photo"],
    ["kitty", "photo"],
    [],
    *[["street", "photo"]] * 10,
]


def test_counts_matched_tags_and_suggestions():
    table = labels(TagLists.from_lists(LISTS), ["cat: -tiger", "tree"])
    assert table.to_dict("records") == [
        {
            "concept": "cat",
            "positives": 3,
            "excluded": 1,
            "matched": {"cat": 2, "cats": 1},
            "suggested": {"kitty": 1},
        },
        {"concept": "tree", "positives": 0, "excluded": 0, "matched": {}, "suggested": {}},
    ]


def test_a_listed_synonym_is_not_suggested():
    row = labels(TagLists.from_lists(LISTS), ["cat: kitty"], top=1).iloc[0]
    assert (row.positives, row.matched, row.suggested) == (5, {"cat": 3}, {})


def test_no_tags_at_all():
    assert labels(TagLists.empty(2), ["cat"]).positives.tolist() == [0]


def test_top_must_be_positive():
    with pytest.raises(InputError, match="top"):
        labels(TagLists.empty(2), ["cat"], top=0)


def test_from_files(tmp_path):
    (tmp_path / "tags.csv").write_text("id,tags\na,cats;sofa\nb,dog\nc,cat\n")
    (tmp_path / "concepts.txt").write_text("cat\ndog\n")
    assert labels(tmp_path / "tags.csv", tmp_path / "concepts.txt").positives.tolist() == [2, 1]
