"""Trees of concepts: reading and editing them, and what they imply."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import cdk_dask
from cdk_dask.errors import InputError
from cdk_dask.matching import Concept, ConceptTree, Matcher
from cdk_dask.readers.concept_file import edit_concept, read_concepts
from cdk_dask.readers.concept_lines import as_lines
from cdk_dask.tags import TagLists

TEXT = """\
Animals @no-write
Animals|Birds|Heron: egret  # wading
Animals | Birds | Crane @write
Machines|Crane

colour @one-of
colour|red
colour|blue
colour|blue|navy
"""
CONCEPTS = read_concepts(TEXT.replace("# wading", "").splitlines())
NAMES = ["Animals", "Heron", "Animals|Birds|Crane", "Machines|Crane", "red", "blue", "navy"]
TREE = ConceptTree(CONCEPTS)


@pytest.fixture
def file(tmp_path):
    def written(text):
        (tmp_path / "concepts.txt").write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "concepts.txt"

    return written


def test_paths_headings_and_marks(file):
    assert (
        read_concepts(file(TEXT)) == CONCEPTS == read_concepts(CONCEPTS) == read_concepts(as_lines(CONCEPTS))
    )
    assert [concept.name for concept in CONCEPTS] == NAMES
    assert [concept.write for concept in CONCEPTS] == [False, False, True, None, None, None, None]
    assert TREE.parents.tolist() == [-1, 0, 0, -1, -1, -1, 5] and TREE.groups == [[[4], [5, 6]]]
    assert (TREE.descendants(0), TREE.rivals(4), TREE.rivals(6), TREE.rivals(0)) == ([1, 2], [5, 6], [4], [])
    assert CONCEPTS[3].phrases == ("Crane (Machines)",)


@pytest.mark.parametrize(
    "text",
    [
        "Category|Shoes @no-write: boot\nCategory|Hats\n",
        "Category|Shoes: boot @No_Write\r\nCategory|Hats",
        "Category|Hats\nCategory|Shoes: boot :: @no write\n",
        "concept,synonyms\nCategory|Shoes @no-write,boot\nCategory|Hats,\n",
    ],
)
def test_a_mark_may_stand_anywhere_and_a_path_is_no_header(file, text):
    shoes = Concept("Shoes", ("boot",), path=("Category", "Shoes"), write=False)
    assert set(read_concepts(file(text))) == {shoes, Concept("Hats", path=("Category", "Hats"))}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cat\npeople @no-wirte", "line 2: .*Did you mean @no-write"),
        ("cat\ncolour @one-of\nred\nblue", "line 2: no concept lies under"),
        ("a|b\nA|B", "line 2: .*already listed"),
        ("cat\nanimals||dog", "line 2: .*empty level"),
        ("cat @write @no-write", "line 1: .*both"),
        ("n01440764 tench\ngoldfish", "line 2: expected a class's code"),
    ],
)
def test_a_bad_tree_gets_a_message(file, text, message):
    with pytest.raises(InputError, match=message):
        read_concepts(file(text))


def test_a_whole_list_can_be_one_group(file):
    assert ConceptTree(read_concepts(file("@one-of\n\ncat\ndog: @rex\n"))).groups == [[[0], [1]]]


def test_lists_of_classes_by_their_codes(file):
    synsets = read_concepts(file("n01440764 tench, Tinca tinca\nn02012849 crane\nn03126707 crane\n"))
    assert [each.name for each in synsets] == ["tench", "crane (n02012849)", "crane (n03126707)"]
    assert [each.phrases for each in synsets] == [("tench", "Tinca tinca"), ("crane",), ("crane",)]
    rows = '/m/011k07,Tortoise\n/g/11b_x,"Lights, camera: action"\n'
    classes = read_concepts(file("LabelName,DisplayName\n" + rows))
    assert classes == read_concepts(file(rows))
    assert [each.phrases for each in classes] == [("Tortoise",), ("Lights, camera: action",)]
    found = Matcher.from_concepts(synsets + classes).match(
        TagLists.from_lists([["n03126707"], ["/m/011k07"]])
    )
    assert found.nonzero()[1].tolist() == [2, 3]


def test_a_tag_gives_the_parents_too():
    tags, matcher = TagLists.from_lists([["egrets"], ["navy"], ["birds"]]), Matcher.from_concepts(CONCEPTS)
    assert [np.flatnonzero(row).tolist() for row in matcher.match(tags).toarray()] == [[0, 1], [5, 6], []]
    assert cdk_dask.labels(tags, CONCEPTS).positives.tolist() == [1, 1, 0, 0, 0, 1, 1]


def test_a_word_that_is_written_as_two_is_claimed_too():
    matcher = Matcher.from_concepts([Concept("shirts"), Concept("tshirts")])
    found = matcher.match(TagLists.from_lists([["Boys Red T-Shirt"], ["Boys Red Shirt"]]))
    assert found.toarray().tolist() == [[False, True], [True, False]]


def test_answers_go_up_down_and_across_and_are_never_overwritten():
    said = [[0, 1, 0, 0, 0, 0, 1], [-1, 0, 0, 0, 1, 0, 0], [-1, 1, 0, 0, 0, -1, 0]]
    follows = [[1, 1, 0, 0, -1, 1, 1], [-1, -1, -1, 0, 1, -1, -1], [-1, 1, -1, 0, 0, -1, -1]]
    assert TREE.implied(sparse.csr_array(np.int8(said))).toarray().tolist() == follows


def test_scores_and_decisions_obey_the_tree():
    given = np.random.default_rng(0).random((500, 7))
    odds = (lambda p: p / (1 - p))(np.column_stack([given[:, 4], given[:, 5:].max(axis=1)]))
    np.testing.assert_allclose(
        TREE.competing(given, [-1])[:, 4:6], odds / (odds.sum(1)[:, None] + np.exp(-1))
    )
    scores = TREE.consistent(given)
    assert (scores[:, 0] >= scores[:, 1:3].max(axis=1)).all() and (scores[:, 5] >= scores[:, 6]).all()
    assert scores[:, 4:6].sum(axis=1).max() == pytest.approx(1)
    np.testing.assert_allclose(TREE.consistent(scores), scores)
    wanted = scores > [0.9, 0.5, 0.5, 0.5, 0.2, 0.6, 0.2]
    assigned = TREE.decided(wanted, scores)
    np.testing.assert_array_equal(assigned[:, 0], wanted[:, :3].any(axis=1))
    np.testing.assert_array_equal(assigned[:, 4:6].sum(axis=1), wanted[:, 4:].any(axis=1))
    assert not (assigned[:, 6] & ~assigned[:, 5]).any()


def test_editing_moves_a_branch_and_keeps_the_rest(file):
    renamed = edit_concept(file("\ufeff" + TEXT), "Animals", replace(CONCEPTS[0], name="Fauna")).decode()
    expected = TEXT.replace("Animals | Birds | ", "Animals|Birds|").replace("Animals", "Fauna")
    assert renamed == "\ufeff" + expected
    assert edit_concept(file(TEXT), "red", None).decode() == TEXT.replace("colour|red\n", "")
    moved = edit_concept(file(TEXT), "Heron", replace(CONCEPTS[1], path=("colour", "Heron"), synonyms=()))
    assert read_concepts(file(moved))[1] == Concept("Heron", path=("colour", "Heron"), one_of=(1,))
    table = edit_concept(
        file("id;name;synonyms\n7;cat;puss\n"), "cat", Concept("cat", ("kitten",), ("tiger",))
    )
    assert table == b"id;name;synonyms\n7;cat: -tiger;kitten\n"
