"""Review answers outlive everything but `forget_answers`. The images are synthetic."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cdk_dask
from cdk_dask.errors import InputError
from tests.synthetic import CONCEPTS, synthetic

DATA = synthetic(40, untagged=0)
QUICK = {"run": 1, "folds": 2, "inline": True}
FIRST = [("s0-1", "cat", "yes"), ("s0-2", "cat", "no"), ("s0-3", "dog", "yes")]


def table(rows):
    return pd.DataFrame(rows, columns=["id", "concept", "present"])


def settled(model, collection):
    """The pairs whose score an answer has set."""
    found = cdk_dask.annotate(model, collection)
    cells = np.argwhere(np.abs(found.scores) == 10)
    return sorted(
        (found.ids[r], found.concepts[c], "yes" if found.assigned[r, c] else "no") for r, c in cells
    )


@pytest.fixture
def stores(tmp_path):
    collection = cdk_dask.ingest(tmp_path / "collection", **DATA.inputs())
    return collection, cdk_dask.train(
        collection, CONCEPTS, tmp_path / "model", corrections=table(FIRST), **QUICK
    )


def test_they_outlive_retraining_adding_and_dropping(stores):
    collection, model = stores
    assert settled(cdk_dask.train(collection, CONCEPTS, model, overwrite=True, **QUICK), collection) == FIRST
    changed = cdk_dask.train(collection, ["cat: kitten"], model, add=True, overwrite=True, inline=True)
    assert settled(changed, collection) == FIRST
    assert settled(cdk_dask.drop_concepts(model, "cat"), collection) == FIRST[2:]
    assert settled(cdk_dask.train(collection, ["boat"], model, overwrite=True, **QUICK), collection) == []
    assert settled(cdk_dask.train(collection, CONCEPTS, model, add=True, inline=True), collection) == FIRST


def test_tables_add_up_and_the_later_one_wins(stores):
    collection, model = stores
    more = [table([("s0-1", "cat", "no"), ("s0-4", "tree", "no")]), table([("s0-2", "cat", "withdrawn")])]
    before = cdk_dask.annotate(model, collection).scores
    model = cdk_dask.train(collection, CONCEPTS, model, corrections=more, add=True, inline=True)
    assert settled(model, collection) == [("s0-1", "cat", "no"), FIRST[2], ("s0-4", "tree", "no")]
    refitted = (cdk_dask.annotate(model, collection).scores[10:] != before[10:]).any(axis=0)
    assert refitted[0] and not refitted[1:3].any()


def test_only_an_option_loses_them(stores):
    collection, model = stores
    model = cdk_dask.train(collection, CONCEPTS, model, overwrite=True, forget_answers=True, **QUICK)
    assert settled(model, collection) == [] and model.summary()["answers"] == 0


def test_they_follow_an_image_that_is_renamed_described_again_or_away_for_a_while(stores, tmp_path, caplog):
    collection, model = stores
    ids = [{"s0-1": "moved", "s0-0": "s0-1", "s0-3": "other"}.get(name, name) for name in DATA.ids]
    features = {view: rows.copy() for view, rows in DATA.features.items()}
    features["view0"][2:4] += 5
    later = replace(DATA, ids=ids, features=features, tags=dict(zip(ids, DATA.tags.values(), strict=True)))
    later = cdk_dask.ingest(tmp_path / "later", **later.inputs())
    model = cdk_dask.train(later, CONCEPTS, model, overwrite=True, **QUICK)
    assert settled(model, later) == [("moved", "cat", "yes"), FIRST[1]]
    assert "1 answers are about images that" in caplog.text and "'s0-3'" in caplog.text
    assert settled(cdk_dask.train(collection, CONCEPTS, model, overwrite=True, **QUICK), collection) == FIRST


def test_a_table_that_contradicts_itself_changes_nothing(stores):
    collection, model = stores
    with pytest.raises(InputError, match="says the opposite"):
        rows = table([("s0-5", "cat", "yes"), ("s0-5", "cat", "no")])
        cdk_dask.train(collection, CONCEPTS, model, corrections=rows, overwrite=True, **QUICK)
    assert settled(cdk_dask.Model(model), collection) == FIRST


@pytest.mark.parametrize("name", ["review.csv", "review.parquet", "review.csv.gz", "review.txt"])
def test_train_takes_back_whatever_review_writes(tmp_path, name):
    odd = ["007", "NA", "-x", "'-x", "a\tb", "two\nlines", "a,b;c", "#1", "id", "True", "1.0", "1"]
    ids, concepts = odd + DATA.ids[len(odd) :], ["cat", "2019", "null"]
    tags = [[*words, *concepts[1 : row % 4]] for row, words in enumerate(DATA.tags.values())]
    collection = cdk_dask.ingest(tmp_path / "collection", DATA.features, ids=ids, tags=tags)
    said = sorted((image, concept, "no") for image in odd for concept in concepts)
    model = cdk_dask.train(collection, concepts, tmp_path / "model", corrections=table(said), **QUICK)
    cdk_dask.review(model, collection, out=tmp_path / name)
    again = cdk_dask.train(collection, concepts, tmp_path / "again", corrections=tmp_path / name, **QUICK)
    assert settled(again, collection) == said
