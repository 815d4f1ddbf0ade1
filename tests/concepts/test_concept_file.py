import contextlib

import fsspec
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cdk_dask.errors import InputError
from cdk_dask.matching import Concept, Matcher
from cdk_dask.readers.concept_file import edit_concept, read_concepts
from cdk_dask.readers.concept_table import LARGEST_FILE

EXPECTED = [Concept("cat", ("kitten",), ("tiger",)), Concept("polar bear"), Concept("sunrise/sunset")]
CLEAN = "cat: kitten, -tiger\npolar bear\nsunrise/sunset\n"


def read(content):
    with fsspec.open("memory://concepts.txt", "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return read_concepts("memory://concepts.txt")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \n\n"),
        "Concept\n" + CLEAN,
        "Concepts\nconcept\n" + CLEAN,
        "Our photo archive\n\nconcepts:\n" + CLEAN,
        "# animals first\ncat : kitten ;\u00a0– tiger,  # no big cats\npolar bear:\nsunrise/sunset",
        '"cat: kitten, -tiger",,\n,,\n"polar bear",,\nsunrise/sunset,,\n',
        "cat: kitten\t-tiger\npolar bear\t\nsunrise/sunset\t\n",
        "1. cat: kitten, -tiger\n2. polar bear\n3. sunrise/sunset\n",
        "- cat: [kitten, -tiger]\n- polar bear\n- sunrise/sunset\n",
        'name,synonyms\ncat,"kitten, -tiger"\npolar bear,\nsunrise/sunset\n',
        'name,synonyms\ncat,"kitten\n-tiger"\npolar bear,\nsunrise/sunset\n',
        "sep=;\nOur list;;\n;;\nID;Excluded; CONCEPT ;Synonyms\n1;tiger;cat;kitten\n2;;polar bear\n"
        "3;;sunrise/sunset;\n",
    ],
)
def test_files_as_people_save_them(text):
    assert read(text) == EXPECTED


def test_imageclef_list(tmp_path):
    path = tmp_path / "devel_concepts[1].txt"
    path.write_text(
        "# concept\ttype\tsense\twn_offset(3.0)\twiki\n"
        "aerial\tadj\t1\t01380267\thttp://example.org/Aerial\nsunrise/sunset\tnoun\t1,1\t1,2\t-\n"
    )
    assert read_concepts(path) == [Concept("aerial"), Concept("sunrise/sunset")]


@pytest.mark.parametrize(
    "text",
    [
        "cat: kitten :: a pet: small, furry\ndog::\n",
        'name,Description,synonyms\ncat,"a pet: small,\n furry",kitten\ndog,,\n',
    ],
)
def test_a_description(text):
    expected = [Concept("cat", ("kitten",), description="a pet: small, furry"), Concept("dog")]
    assert read(text) == read_concepts({"cat": "kitten :: a pet: small, furry", "dog": None}) == expected


@pytest.mark.parametrize(
    "text", [CLEAN, "\ufeffcat\r\ndog", "1. cat\n2. dog\n", "- cat\n- dog", "id;name\n1;cat\n"]
)
def test_a_concept_is_added_in_the_file_s_own_layout(text):
    before, new = read(text), Concept("red bus", description="a bus; red, and tall")
    content = edit_concept("memory://concepts.txt", None, new)
    assert content.startswith(text.encode())
    assert read(content) == [*before, new]
    for wrong, message in [(new, "already listed"), (Concept("a: b"), "cannot hold")]:
        with pytest.raises(InputError, match=message):
            edit_concept("memory://concepts.txt", None, wrong)


def test_python_values():
    assert read_concepts(CLEAN.splitlines()) == EXPECTED
    assert read_concepts([EXPECTED[0], "polar bear", EXPECTED[2]]) == EXPECTED
    assert read_concepts({"cat": ["kitten", "-tiger"], "polar bear": None, "sunrise/sunset": ()}) == EXPECTED
    assert read_concepts({"cat": "kitten, -tiger"}) == EXPECTED[:1]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("nan\nnull\n007\nc#\n", ["nan", "null", "007", "c#"]),
        ("concept\nlabel\nbottle\n", ["label", "bottle"]),
        ("bottle\nlabel\n", ["bottle", "label"]),
        ("polar bear\n# pets\ncat\ndog\n", ["polar bear", "cat", "dog"]),
        ("4 wheeler\n747 jet\n", ["4 wheeler", "747 jet"]),
        ("猫：小猫，-老虎\n狗\n", ["猫", "狗"]),
    ],
)
def test_names_that_are_only_names(text, names):
    assert [concept.name for concept in read(text)] == names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cat\ndog\nCat: kitten\n", "line 3: .*already listed, at line 1"),
        ("cat, dog, bird\n", "line 1: .*one concept or several"),
        ("cat\tkitten\ndog\tpuppy\n", "line 1: .*one concept or several"),
        ("dog\ncat: kitten -tiger\n", "line 2: .*lack a comma"),
        ("cat: kitten dog: puppy\n", "line 1: .*lack a comma"),
        ("cat:\n  - kitten\n", "line 2: .*starts with a dash"),
        ("label\ncat\n", "line 1: .*heading or a concept"),
        ("Our photo archive\n\ncat\ndog\n", "line 1: .*heading or a concept"),
        ("Concepts for the archive\ncat\n", "line 1: .*heading or a concept"),
        ("cat: kitten\nconcept\ndog\n", "line 1: .*heading or a concept"),
        ("concept,synonyms\ncat,kitten,puss\n", "line 2: more cells"),
        ('concept,synonyms\ncat,"kitten\ndog,puppy\n', "never closed"),
        ('"cat:\nkitten"\ndog\n', "line 1: .*not closed"),
        ("concept,synonyms\n", "no concept"),
        ("cat\n: kitten\n", "line 2: .*no name"),
        ("cat\n???\n", "line 2: .*no word"),
        ("cat: -Cat\n", "line 1: .*both names"),
        ("x" * 201, "line 1: .*longer than 200"),
        ("# nothing\n\n", "no concept"),
        ("café\n".encode("latin-1"), "not UTF-8"),
        ("cat\n".encode("utf-16-le"), "not UTF-8"),
        pytest.param("cat\n" * (LARGEST_FILE // 4 + 1), "at most", id="too large"),
    ],
)
def test_bad_files_get_a_message(content, message):
    with pytest.raises(InputError, match=f"concepts.txt.*{message}"):
        read(content)


def test_bad_paths_and_values(tmp_path):
    with pytest.raises(InputError, match="none.txt: no such file"):
        read_concepts(tmp_path / "none.txt")
    with pytest.raises(InputError, match="Cannot read"):
        read_concepts(tmp_path)
    with pytest.raises(InputError, match="item 2: expected text"):
        read_concepts(["cat", 3])
    with pytest.raises(InputError, match="not one string"):
        read_concepts([Concept("cat", "kitten")])
    with pytest.raises(InputError, match="column of concepts"):
        read_concepts(pd.DataFrame({"concept": ["cat"]}))
    with pytest.raises(InputError) as caught:
        read_concepts("memory://user:secret@host/none.txt?token=secret")
    assert "secret" not in str(caught.value)


terms = st.from_regex(r"[x-zé猫]{1,4}([ _-][x-z]{1,3})?", fullmatch=True)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(terms, min_size=3, max_size=12, unique=True), st.sampled_from(["\n", "\r\n"]))
def test_written_concepts_read_back(words, newline):
    triples = list(zip(words[::3], words[1::3], words[2::3], strict=False))
    text = newline.join(f"{name}: {synonym}, -{excluded}" for name, synonym, excluded in triples)
    assert read(text) == [Concept(name, (synonym,), (excluded,)) for name, synonym, excluded in triples]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.sampled_from([*"\n\n\r\t ,;:-#\"'/()[]1", "cat", "é", "concept", "synonyms"])).map("".join)
)
def test_any_text_gives_matchable_concepts_or_a_message(text):
    with contextlib.suppress(InputError):
        concepts = read(text)
        assert all(entry["forms"] or entry["excluded"] for entry in Matcher.from_concepts(concepts).to_json())
