import csv
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import cdk_dask
from cdk_dask.api import annotate, review
from cdk_dask.cli.review_commands import review as review_command
from cdk_dask.cli.review_commands import search as search_command
from cdk_dask.errors import InputError
from tests.synthetic import CONCEPTS, synthetic


def plain_lists(world):
    """Every (concept, id, score) of each list, most confident first."""
    found = {"top": [], "missing": [], "wrong": []}
    for row, name in enumerate(world.data.ids):
        tags = [tag.replace("Cats", "cat") for tag in world.data.tags[name]]
        for column, concept in enumerate(CONCEPTS):
            cell = (concept, name, float(world.annotations.scores[row, column]))
            found["top"].append(cell)
            if tags:
                found["wrong" if concept in tags else "missing"].append(cell)
    return {
        name: sorted(cells, key=lambda cell: cell[2] if name == "wrong" else -cell[2])
        for name, cells in found.items()
    }


def cells_of(frame):
    return list(zip(frame["concept"], frame["id"], frame["score"].tolist(), strict=True))


@pytest.mark.parametrize(("k", "block_rows"), [(3, 1000), (3, 7), (500, 64)])
def test_shortlists_match_a_plain_sort(world, monkeypatch, k, block_rows):
    monkeypatch.setattr("cdk_dask.collection.rows.BLOCK_ROWS", block_rows)
    found = review.shortlists(world.annotations, world.model, world.collection, k)
    for name, cells in plain_lists(world).items():
        kept = {cell for concept in CONCEPTS for cell in [c for c in cells if c[0] == concept][:k]}
        assert cells_of(found[name]) == [cell for cell in cells if cell in kept]


def test_shortlists_refuse_other_annotations(world):
    with pytest.raises(InputError, match="not the annotations of"):
        review.shortlists(world.annotations[:50], world.model, world.collection, 3)


def test_review_lists_and_measures(world):
    truth = world.data.true_concepts()
    result = cdk_dask.review(world.model, world.collection, limit=20, truth=truth)
    plain = plain_lists(world)
    assert cells_of(result.missing) == plain["missing"][:20]
    assert cells_of(result.wrong) == plain["wrong"][:20]
    assert set(result.table["present"]) == {""}
    assert [set(tags) for tags in result.table["tags"]] == [
        set(world.data.tags[i]) for i in result.table["id"]
    ]
    there = {name: np.mean([c in truth[i] for c, i, _ in plain[name][:50]]) for name in ("missing", "wrong")}
    assert result.precision == pytest.approx({"missing": there["missing"], "wrong": 1 - there["wrong"]})


def test_images_that_the_truth_lacks_are_not_judged(world):
    truth = dict(list(world.data.true_concepts().items())[:100])
    judged = [c in truth[i] for c, i, _ in plain_lists(world)["missing"][:50] if i in truth]
    result = cdk_dask.review(world.model, world.collection, truth=truth)
    assert result.judged["missing"] == (sum(judged), len(judged)) and 0 < len(judged) < 50


def test_a_cluster_gives_the_same_lists(world, monkeypatch):
    here = cdk_dask.review(world.model, world.collection)
    monkeypatch.setattr(annotate, "_FEW_ROWS", 0)
    pd.testing.assert_frame_equal(cdk_dask.review(world.model, world.collection).table, here.table)


def saved_by_a_spreadsheet(path, answer):
    """As a German Excel would: numbers rewritten, semicolons, a byte order mark."""

    def converted(cell):
        try:
            return f"{float(cell):.11G}".replace(".", ",")
        except ValueError:
            return "04. Mrz" if cell == "3-4" else cell

    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert not any(cell.startswith(("=", "@", "+")) for row in rows for cell in row.values())
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        for row in rows:
            row["present"] = row["present"] or answer(row)
            writer.writerow({name: converted(cell) for name, cell in row.items()})


def test_answers_survive_a_spreadsheet_and_a_second_round(tmp_path):
    data = synthetic(40, untagged=0)
    odd = ["007", "7", "123456789012345", "3-4", "1e5", "=1+1", "a;b", 'é "q"']
    ids, tags = odd + data.ids[len(odd) :], [[*words, "=cmd()"] for words in data.tags.values()]
    source = cdk_dask.ingest(tmp_path / "collection", data.features, ids=ids, tags=tags)
    table, options = tmp_path / "review.csv", {"run": 1, "folds": 2, "inline": True, "overwrite": True}
    model = cdk_dask.train(source, CONCEPTS, tmp_path / "model", **options)
    for concept, answer in (("cat", "Yes"), ("dog", "no")):
        cdk_dask.review(model, source, limit=1000, out=table, overwrite=True)
        saved_by_a_spreadsheet(table, lambda row: answer * (row["concept"] == concept))  # noqa: B023
        model = cdk_dask.train(source, CONCEPTS, tmp_path / "model", corrections=table, **options)

    assigned = cdk_dask.annotate(model, source).assigned
    assert assigned[:, 0].all() and not assigned[:, 1].any()
    last = cdk_dask.review(model, source, limit=1000)
    assert set(last.missing["concept"]) == set(last.wrong["concept"]) == {"boat", "tree"}
    assert last.table["present"].value_counts().to_dict() == {"": 80, "yes": 40, "no": 40}


def test_a_filled_frame_is_taken_as_corrections(world, tmp_path):
    table = cdk_dask.review(world.model, world.collection, limit=2).to_frame()
    table.loc[0, "present"] = "no"
    options = {"run": 1, "folds": 2, "inline": True}
    model = cdk_dask.train(world.collection, CONCEPTS, tmp_path / "model", corrections=table, **options)
    explained = cdk_dask.explain(model, world.collection, table["id"][0], table["concept"][0])
    assert not explained.assigned and "not there" in explained.note


def test_a_table_is_not_replaced_unasked(world, tmp_path):
    (tmp_path / "review.csv").write_text("an hour's work")
    with pytest.raises(cdk_dask.CdkError, match="overwrite"):
        cdk_dask.review(world.model, world.collection, out=tmp_path / "review.csv")
    with pytest.raises(InputError, match="also an input"):
        table = tmp_path / "review.csv"
        cdk_dask.review(world.model, world.collection, out=table, truth=table, overwrite=True)
    assert (tmp_path / "review.csv").read_text() == "an hour's work"


def test_search_matches_a_plain_sort(world):
    found = cdk_dask.search(world.model, world.collection, "dog", top=7)
    assert (
        cells_of(found.assign(concept="dog")) == [c for c in plain_lists(world)["top"] if c[0] == "dog"][:7]
    )
    assert [set(tags) for tags in found["tags"]] == [set(world.data.tags[name]) for name in found["id"]]


@pytest.mark.parametrize(
    ("concept", "top", "message"),
    [("dgo", 5, "not one of the concepts: dog"), ("zebra", 5, "no training image"), ("dog", 0, "1 or more")],
)
def test_search_refuses(world, concept, top, message):
    with pytest.raises(InputError, match=message):
        cdk_dask.search(world.model, world.collection, concept, top)


def test_review_needs_tags(world, tmp_path):
    with pytest.raises(InputError, match="no tags to review"):
        cdk_dask.review(world.model, cdk_dask.ingest(tmp_path / "bare", world.data.features))


def test_commands(world, tmp_path):
    stores = [str(world.model.store), str(world.collection.store)]
    world.data.write(tmp_path)
    out, truth = str(tmp_path / "review.csv"), str(tmp_path / "truth.csv")
    said = (
        CliRunner().invoke(review_command, [*stores, "--out", out, "--truth", truth, "--limit", "5"]).output
    )
    assert "Precision at 50, wrong tags" in said and len(pd.read_csv(out)) == 10
    assert plain_lists(world)["wrong"][0][1] in CliRunner().invoke(review_command, stores).output
    found = json.loads(CliRunner().invoke(search_command, [*stores, "boat", "--top", "3", "--json"]).output)
    assert [row["id"] for row in found] == world.annotations.top("boat", 3)["id"].tolist()
