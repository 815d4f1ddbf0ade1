import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cdk_dask.matching import Concept, Matcher, keywords
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.tags import TagLists


def is_positive(line, *tags):
    matcher = Matcher.from_concepts(read_concepts([line]))
    return bool(matcher.match(TagLists.from_lists([tags])).toarray()[0, 0])


def pairs(text):
    return [tuple(pair.split("=")) for pair in text.split()]


@pytest.mark.parametrize(
    ("one", "other"),
    pairs("""
        bird=BIRDS leaf=leaves sky=skies mouse=mice child=children person=people cactus=cacti bus=buses
        wolf=wolves ox=oxen tv=tvs selfie=selfies cityscape=cityscapes emoji=emojis cloud=cloudy
        outdoor=outdoors polar_bear=Polar-Bears polar_bear=polarbear close-up=closeups b/w=bw
        bird_of_prey=birds_of_prey Straße=STRASSE КОШКА=кошка İstanbul=istanbul ΓΆΤΟΣ=γάτος ｃａｔ=cats
        café=cafe\u0301 ﾈｺ=ネコ sun\u00adset=sunset
    """),
)
def test_forms_match_in_both_directions(one, other):
    assert is_positive(one, other)
    assert is_positive(other, one)


@pytest.mark.parametrize(
    ("one", "other"),
    pairs("""
        fishing=fish anime=animal personal=person training=train bearing=bear skies=ski street=tree
        leaves=leave parking=park boxing=box building=build carpet=car cattle=cat rainbow=rain busy=bus
        tiny=tin catty=cat glasses=glass news=new shorts=short opera=opus james=jam andes=and
        flowering=flow rose=rise saw=see rosé=rose c++=c 熊猫=猫 कमल=कम กาแฟ=กา
    """),
)
def test_false_friends_do_not_match(one, other):
    assert not is_positive(one, other)
    assert not is_positive(other, one)


@pytest.mark.parametrize(
    ("line", "tag", "expected"),
    [
        ("sunrise/sunset", "Sunsets", True),
        ("sunrise/sunset", "sunrise", True),
        ("sunrise/sunset", "sun", False),
        ("crane (bird)", "cranes", True),
        ("crane (bird)", "bird", False),
        ("plant_life", "plant life", True),
        ("plant_life", "plant", False),
        ("black and white", "Black & White", True),
        ("black and white", "blackwhite", True),
        ("24/7", "7", False),
        ("mars", "mar", False),
        ("eat", "eating", True),
        ("cat: kitten", "#Kittens", True),
        ("dog", "My dog’s first day at the beach.", True),
        ("dog", "Animals|Mammals|Dogs", True),
        ("dog", "a hotdog stand", False),
        ("polar bear", "Two polar bears on the ice", True),
        ("polar bear", "bear, polar", False),
        ("polar bear", "The night was polar. Bears slept.", False),
        ("closeup", "a close up of a bee", True),
        ("acorn", "a corn field", False),
        ("a-frame", "an A-frame cabin", True),
        ("кошка", "Рыжая кошка спит на окне", True),
        ("बिल्ली", "काली बिल्ली सो रही है", True),
        ("قطة", "قطة صغيرة", True),
        ("猫", "公園で猫が寝ている", True),
        ("猫", "一只黑猫在沙发上睡觉", True),
        ("タワー", "東京タワー", True),
        ("パン", "パンダが竹を食べる", False),
        ("แมว", "แมวนอนอยู่บนโซฟา", True),
        ("dog: 🐕", "walkies🐕", True),
    ],
)
def test_compounds_phrases_and_captions(line, tag, expected):
    assert is_positive(line, tag) is expected


@pytest.mark.parametrize(
    ("line", "tags", "expected"),
    [
        ("cat: kitten, -tiger", ["kitten"], True),
        ("cat: kitten, -tiger", ["kitten", "Tigers"], False),
        ("cat: kitten, -tiger", ["a big cat, the tiger"], False),
        ("dog: -hot dog", ["hot dogs"], False),
        ("dog: -hot dog", ["dog", "hot"], True),
        ("sea lion: -lion", ["sea lions"], True),
        ("sea lion: -lion", ["sea lion", "lion"], False),
        ("rock: -rocks", ["rock"], True),
        ("rock: -rocks", ["rocks"], False),
        ("snow: -snowy", ["snow"], True),
    ],
)
def test_exclusions(line, tags, expected):
    assert is_positive(line, *tags) is expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No dogs allowed", ""),
        ("no_dogs", ""),
        ("A cat, but no big dogs", "cat"),
        ("A park with no cats or dogs", ""),
        ("Neither a cat nor a dog", ""),
        ("A cat without a dog", "cat"),
        ("This isn't a dog", ""),
        ("Not a cat but a dog", "dog"),
        ("Not only dogs", "dog"),
        ("No leash on the dog", "dog"),
        ("No cats. A dog.", "dog"),
        ("A cat or a dog", "cat dog"),
        ("A man with no shirt walking dogs", "dog"),
        ("A no parking sign", "sign"),
        ("A cat and no tigers", "cat"),
        ("hot dog", ""),
        ("Two hot dogs and a dog", "dog"),
        ("A polar bear on the ice", "polar"),
        ("A bear and some polar bears", "bear polar"),
        ("polar bear", "bear polar"),
        ("A stop sign by a road", "sign stop"),
    ],
)
@pytest.mark.parametrize("as_caption", [False, True])
def test_negation_and_longer_phrases(text, expected, as_caption):
    lines = ["cat: -tiger", "dog", "bear", "polar bear", "sign: stop sign", "stop sign"]
    matcher = Matcher.from_json(json.loads(json.dumps(Matcher.from_concepts(read_concepts(lines)).to_json())))
    tags = TagLists.from_lists([[]], [text]) if as_caption else TagLists.from_lists([[text]])
    assert [matcher.names[at].split()[0] for at in matcher.match(tags).indices] == expected.split()


def test_match_tags_marks_the_tags_that_name_a_concept():
    matcher = Matcher.from_concepts(read_concepts(["dog: puppy, -hot dog", "food: hot dog"]))
    found = matcher.match_tags(["puppies", "hot dog", "park"])
    assert found.dtype == bool
    assert found.toarray().tolist() == [[True, False], [False, True], [False, False]]


def test_match_tags_marks_the_keywords_that_spell_a_concept_in_a_caption():
    matcher = Matcher.from_concepts(read_concepts(["polar bear", "fire truck", "猫"]))
    tags = TagLists.from_lists([["Two polar bears on the ice"], ["fire", "truck"], ["一只黑猫在睡觉"]])
    words = keywords(tags).vocabulary
    found = matcher.match_tags(words, tags.vocabulary).toarray()
    hidden = [{word for word, marked in zip(words, column, strict=True) if marked} for column in found.T]
    assert hidden == [{"polar", "bears"}, set(), {"黑猫", "猫在"}]


def test_untagged_images_and_no_images():
    matcher = Matcher.from_concepts([Concept("cat", excluded=("tiger",))])
    assert matcher.match(TagLists.empty(2)).toarray().tolist() == [[False], [False]]
    assert matcher.match(TagLists.empty(0)).shape == (0, 1)


def test_an_image_with_hundreds_of_matching_tags():
    assert is_positive("cat", *(f"cat {number}" for number in range(256)))


NOUNS = ["cat", "dog", "tiger", "boat", "tree"]
nouns = st.lists(st.sampled_from(NOUNS), max_size=2).map(tuple)
consistent_concepts = st.builds(Concept, st.sampled_from(NOUNS), nouns, nouns).filter(
    lambda concept: {concept.name, *concept.synonyms}.isdisjoint(concept.excluded)
)
tag_lists = st.lists(st.lists(st.sampled_from([*NOUNS, "Cats", "DOGS", "trees", "street"]), max_size=4))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(consistent_concepts, min_size=1, max_size=4), tag_lists)
def test_match_equals_plain_set_logic_for_each_concept_alone(concepts, lists):
    singulars = [{tag.lower().removesuffix("s") for tag in tags} for tags in lists]
    expected = [
        [bool(tags & {c.name, *c.synonyms}) and not tags & set(c.excluded) for c in concepts]
        for tags in singulars
    ]
    found = Matcher.from_concepts(concepts).match(TagLists.from_lists(lists))
    assert found.dtype == bool
    assert found.toarray().tolist() == expected
    assert found.nnz == np.sum(expected)


def test_stored_entries_can_be_dropped_and_reordered():
    matcher = Matcher.from_concepts(read_concepts(["bear", "polar bear", "cat: -bear"]))
    tags = TagLists.from_lists([["polar bears"], ["cat"], ["cat", "bear"]])
    stored = json.loads(json.dumps(matcher.to_json()))
    edited = Matcher.from_json([stored[2], stored[0]])
    assert edited.names == ["cat", "bear"]
    assert edited.match(tags).toarray().tolist() == [[False, True], [True, False], [False, True]]


def test_a_stored_matcher_and_keywords_need_no_heavy_import():
    stored = Matcher.from_concepts([Concept("leaf")]).to_json()
    script = f"""
import sys
from cdk_dask.matching import Matcher, keywords
from cdk_dask.tags import TagLists
assert Matcher.from_json({stored!r}).match(keywords(TagLists.from_lists([["Leaves"]]))).nnz == 1
assert not {{"lemminflect", "sklearn", "pandas"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
