"""What cannot be seen is neither drafted nor written. The pictures are synthetic."""

import json
import logging
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cdk_dask
from cdk_dask.descriptors import embedding
from cdk_dask.drafting.filing import Filing
from cdk_dask.drafting.held_back import Judge, held_back
from cdk_dask.drafting.kinds import Kind, Kinds
from cdk_dask.drafting.suggestions import suggest
from cdk_dask.matching import Concept
from cdk_dask.matching.twins import has_word
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.tags import TagLists
from tests.images.archive import packet

FACE = """<mwg-rs:Regions xmlns:mwg-rs="http://www.metadataworkinggroup.com/schemas/regions/"
rdf:parseType="Resource"><mwg-rs:RegionList><rdf:Bag><rdf:li><rdf:Description mwg-rs:Name="Bear"
mwg-rs:Type="Face"/></rdf:li></rdf:Bag></mwg-rs:RegionList></mwg-rs:Regions>"""
CITY = '<p:City xmlns:p="http://ns.adobe.com/photoshop/1.0/">Bath</p:City>'


def held(keywords):
    """Which of an owner's `keywords`, plain ones or paths, are held back."""
    paths = [tuple(keyword.split("|")) for keyword in keywords.split(", ")]
    judge = Judge(TagLists.from_lists(paths), Filing(Counter(p for p in paths if p[1:])), None)
    reasons = judge.reasons([path[-1:] for path in paths])
    return ", ".join(path[-1] for path, reason in zip(paths, reasons, strict=True) if reason)


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ("People|Rose, People|Crowd, Places|Bath, Places|Beach, Things|Car", "Rose, Bath"),
        ("Personen|Familie|Mausi, Orte|Hintertupfing, Dinge|Auto, Tiere|Hund", "Mausi, Hintertupfing"),
        ("人物|ぽんた, 場所|裏山, 動物|猫, Люди|Шурик, Еда|Торт", "ぽんた, 裏山, Шурик"),
        ("Meine|Anna, Meine|Mausi, Meine|Oma, Meine|Mark, Zeug|Boot", "Anna, Mausi, Oma, Mark"),
        ("Trips|France|Plouha, Trips|Toronto, Trips|Zzyzx, Flowers|Rose", "Plouha, Toronto, Zzyzx"),
        ("Flowers|Rose, Flowers|Lily, Flowers|Iris, Birds|Robin, Birds|Kookaburra", ""),
        ("plage, chien, voiture, gâteau, Toutou, Mallorca, Anna Berg", "Toutou, Mallorca, Anna Berg"),
        ("dog, beach, rose, car, Mark, newyork, germany, deutschland", "Mark, newyork, germany, deutschland"),
        ("Friends & Family|Bear, Who|Sunny, Family events|Birthday, Location|Outdoors", "Bear, Sunny"),
        ("Auto, Boot, Strand, Hund, Katze, Schloss", ""),
        (
            "little girl, Frauen, baby, asian, old people, 女性",
            "little girl, Frauen, baby, asian, old people, 女性",
        ),
        ("baby elephant, german shepherd, french fries, people, mango", ""),
    ],
)
def test_names_places_and_guesses_are_told_from_things(keywords, expected):
    assert held(keywords) == expected


@pytest.mark.servers
def test_the_image_text_model_tells_words_that_no_list_has():
    words = {"bello": Kind.NAME, "крым": Kind.PLACE, "mädel": Kind.PERSON, "reiher": None, "Berg": None}
    kinds = Kinds(TagLists.empty(0), lambda texts: embedding.embed_texts(embedding.DEFAULT_MODEL, texts))
    assert kinds.of(list(words), [False] * len(words)) == list(words.values())


def add(folder, name, colour, count=12, notes=None, **keywords):
    random = np.random.default_rng(colour)
    for number in range(count):
        pixels = np.clip(np.array(colour) + random.normal(0, 20, (24, 24, 3)), 0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{name}{number}.jpg")
        (folder / f"{name}{number}.jpg.xmp").write_bytes(packet(**keywords))
        if notes:
            (folder / f"{name}{number}.jpg.supplemental-metadata.json").write_text(json.dumps(notes))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    (photos := tmp_path_factory.mktemp("archive") / "photos").mkdir()
    books = ["darktable|style|Mellow", "darktable|changed"]
    add(photos, "a", (200, 40, 40), flat=["Things", "Car", "Mellow"], lightroom=["Things|Car", *books])
    add(photos, "b", (40, 60, 200), lightroom=["Animals|Birds|Heron"])
    add(photos, "c", (40, 180, 60), flat=["Bear"], other=FACE)
    add(photos, "d", (220, 200, 40), flat=["Bath"], other=CITY)
    add(
        photos, "e", (200, 40, 200), flat=["Willow"], notes={"title": "e.jpg", "people": [{"name": "Willow"}]}
    )
    add(photos, "f", (40, 200, 200), lightroom=["Things|Boat"])
    return cdk_dask.ingest(photos.parent / "collection", images=photos, views="colour")


def test_the_draft_keeps_the_tree_and_leaves_out_what_the_metadata_names(archive, caplog):
    with caplog.at_level(logging.INFO, "cdk_dask"):
        lines = cdk_dask.concepts(archive.store.root)
    assert sorted(lines) == ["Animals|Birds|Heron", "Things|Boat", "Things|Car"]
    assert abs(lines.index("Things|Boat") - lines.index("Things|Car")) == 1
    assert all(word in caplog.text for word in ("Bear", "Bath", "Willow", "@write"))


def test_a_list_is_held_back_likewise_unless_it_is_marked(archive):
    lines = ["Things", "Car", "Mellow", "Bear", "Bath @write", "Animals|Birds", "woman", "love"]
    lines += ["Pets @no-write", "Pets|dog", "Freunde|Mausi", "Trees|Willow"]
    assert held_back(archive, read_concepts(lines)) == {
        "Things": Kind.HEADING.value,
        "Mellow": Kind.BOOKKEEPING.value,
        "Bear": Kind.NAME.value,
        "woman": Kind.PERSON.value,
        "Mausi": Kind.NAME.value,
        "Pets": "concepts marked @no-write",
        "dog": "concepts marked @no-write",
    }


@pytest.mark.parametrize(
    ("own", "word", "is_twin"),
    [("Roses", "rose", True), ("leaf", "Leaves", True), ("polarbear", "polar bears", True)]
    + [("Häuser", "Haus", True), ("Blume", "Blumen", True), ("chevaux", "chevau", True)]
    + [("fisher", "fish", False), ("car", "care", False), ("glass", "glasses", False)],
)
def test_forms_of_one_word(own, word, is_twin):
    assert has_word([own], word) == is_twin


def test_a_new_frequent_keyword_is_named_once(tmp_path, caplog):
    def suggested(run, tags, listed, seen):
        rows = [[tag] for tag, images in tags.items() for _ in range(images)]
        features = np.random.default_rng(0).normal(size=(len(rows), 4))
        caplog.clear()
        with caplog.at_level(logging.INFO, "cdk_dask"):
            seen = suggest(
                cdk_dask.ingest(tmp_path / run, features, tags=rows), list(map(Concept, listed)), seen
            )
        return caplog.text.partition("lacks: ")[2].strip(), seen

    first = {"cat": 9, "dog": 9, "tent": 5, "kite": 2}
    said, seen = suggested("1", first, ["cat", "dog"], None)
    assert not said
    later = first | {"dog": 90, "Cats": 9, "tent": 15, "kite": 7, "Anna": 9, "2024": 9, "boat": 3}
    said, seen = suggested("2", later, ["cat"], seen)
    assert said == "tent (15), kite (7)"
    assert not suggested("3", later | {"kite": 70}, ["cat"], seen)[0]


def test_runs_over_two_disks_take_folder_names_and_name_new_keywords(tmp_path, caplog):
    for folder, colour in {
        "one/2019 Boats": (200, 40, 40),
        "one/Anna": (40, 60, 200),
        "two/x": (9, 180, 9),
    }.items():
        (tmp_path / folder).mkdir(parents=True)
        add(tmp_path / folder, "a", colour, lightroom=["Things|Tent"] * (folder == "two/x"))
    assert cdk_dask.labels(tmp_path / "one", ["boat"]).positives[0] == 0 and "--folder-tags" in caplog.text
    assert cdk_dask.labels(tmp_path / "one", ["boat"], folder_tags=True).positives[0] == 12

    def run():
        caplog.clear()
        with caplog.at_level(logging.INFO, "cdk_dask"):
            disks = [tmp_path / "one", tmp_path / "two"]
            found = cdk_dask.run(images=disks, out=tmp_path / "result", views="colour", folder_tags=True)
        return sorted(pd.read_csv(found.annotations).columns[2:].str.removeprefix("score:")), [
            m for m in caplog.messages if "list lacks" in m
        ]

    assert run() == (["Boats", "Tent"], [])
    (tmp_path / "result" / "concepts.txt").write_text("Boats\n")
    add(tmp_path / "two/x", "b", (220, 200, 40), lightroom=["Things|Kite"])
    assert run()[1] == ["New frequent keywords that the concept list lacks: Things|Kite (12)"]
    assert run() == (["Boats"], [])
