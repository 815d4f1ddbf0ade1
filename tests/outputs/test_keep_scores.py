"""`keep_scores`: sparse annotations, from the model to each format and back."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import cdk_dask
from cdk_dask import Annotations
from cdk_dask.annotations import NOT_KEPT
from cdk_dask.api.best_cells import best_cells
from cdk_dask.api.evaluate import read_back
from cdk_dask.cli import main
from cdk_dask.errors import InputError
from cdk_dask.run_folder.folder import RunFolder
from cdk_dask.scores import Scores
from cdk_dask.workflow.run import refit
from cdk_dask.writers import open_writer
from tests.synthetic import CONCEPTS, synthetic

RANDOM = np.random.default_rng(0)
NAMES = ["cat", "=sum", "a;b", "c:d", "é", "never"]
VALUES = np.float32(RANDOM.normal(size=(40, 6)) - [0, 0, 0, 0, 0, 100])
VALUES[0] = [0, -1, -2, -3, -4, -100]  # a score of 0 is still a score
WHOLE = Annotations([f"-{row}" for row in range(40)], NAMES, VALUES, VALUES > 0.1)
KEPT = (np.sort(VALUES)[:, [-2]] <= VALUES) | WHOLE.assigned
PLAIN = Annotations(WHOLE.ids, NAMES, np.where(KEPT, VALUES, NOT_KEPT), WHOLE.assigned)
TRUTH = {image: list(RANDOM.choice(["cat", "é", "never"], 2, replace=False)) for image in WHOLE.ids}


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr("cdk_dask.annotations.BLOCK_CELLS", 100)
    monkeypatch.setattr("cdk_dask.api.annotate_tasks._SCORED_CELLS", 200)


def assert_same(found, expected):
    found = found[:].dense()
    assert (list(found.ids), list(found.concepts)) == (list(expected.ids), list(expected.concepts))
    np.testing.assert_array_equal([found.scores, found.assigned], [expected.scores, expected.assigned])


def test_the_best_and_the_assigned_are_kept():
    found = WHOLE.keeping(2)
    assert_same(found, PLAIN)
    assert found.scores.nnz == KEPT.sum() > 80 and found.assigned_lists() == WHOLE.assigned_lists()
    np.testing.assert_array_equal(found.scores_frame(), np.where(KEPT, VALUES, np.nan))
    np.testing.assert_array_equal(found.to_dask().compute().toarray(), np.where(KEPT, VALUES, 0))
    assert found.top("never").empty and found.top("cat", 3).equals(WHOLE.top("cat", 3))
    assert_same(stored := Scores.gathered([found[:7], found[7:]]), PLAIN)
    for column in range(6):
        np.testing.assert_array_equal(stored.column(column), PLAIN.column(column))


@pytest.mark.parametrize("format", ["csv", "parquet", "parquet-parts"])
def test_a_file_reads_back_and_is_measured_on_every_concept(tmp_path, format):
    with open_writer(tmp_path / "a", format, NAMES, made_from={"concepts": NAMES}) as writer:
        for part in WHOLE.keeping(2).parts():
            writer.write(part)
    assert_same(read_back(tmp_path / "a", None), PLAIN)
    expected = cdk_dask.evaluate(PLAIN, TRUTH)
    assert cdk_dask.evaluate(tmp_path / "a", TRUTH).to_dict() == expected.to_dict()
    assert expected.by_concept.loc["never", "true"] > 0
    if format != "csv":
        row = pd.read_parquet(tmp_path / "a").iloc[0]
        assert (list(row.scored), list(row.scores)) == (["cat", "=sum"], [0, -1])
        return
    assert '"\'-0","","cat;\'=sum","0;\'-1"' in (tmp_path / "a").read_text()
    alone = shutil.copy(tmp_path / "a", tmp_path / "alone.csv")
    with pytest.raises(InputError, match="Pass the whole list as --concepts"):
        cdk_dask.evaluate(alone, TRUTH)
    assert_same(read_back(alone, NAMES), PLAIN)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("cat;dog,1", "row 2: each concept"),
        ("cat;cat,1;1", "row 2: each concept"),
        ("cat,x", "row 2: the score 'x'"),
        ("owl,1", "row 2: 'owl' is not among"),
    ],
)
def test_a_bad_row_is_named(tmp_path, cells, message):
    (tmp_path / "a.csv").write_text(f"id,concepts,scored,scores\na,,{cells}\n")
    with pytest.raises(InputError, match=message):
        read_back(tmp_path / "a.csv", ["cat", "dog"])


@pytest.mark.parametrize("k", [1, 3, 50])
def test_the_best_cells_are_those_of_a_plain_sort(k):
    tied = Annotations(WHOLE.ids, NAMES, np.where(KEPT, VALUES.round(), NOT_KEPT), WHOLE.assigned)
    eligible = np.random.default_rng(1).random(VALUES.shape) < 0.7
    blocks = ((tied[rows], dict.fromkeys(["top", "wrong"], eligible[rows])) for rows in tied.row_blocks())
    found = best_cells(blocks, k)
    for name, sign, allowed in ("top", -1, eligible & KEPT), ("wrong", 1, eligible):
        cells = sorted((sign * tied.scores[row, column], row, column) for row, column in np.argwhere(allowed))
        expected = pd.DataFrame(cells, columns=["order", "row", "column"]).groupby("column").head(k)
        assert (
            found[name][["row", "column"]].to_numpy().tolist()
            == expected[["row", "column"]].to_numpy().tolist()
        )
        assert found[name]["score"].isna().tolist() == (~KEPT[expected.row, expected.column]).tolist()


def test_a_run_keeps_few_scores_and_all_that_reads_it_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    synthetic(90, widths=(12,)).write(tmp_path)
    line = (
        "run --features view0.npy --ids ids.txt --tags tags.csv --concepts concepts.txt --out out --folds 2"
    )

    def command(line):
        with cdk_dask.connect(inline=True):
            return json.loads(CliRunner().invoke(main, line.split(), catch_exceptions=False).stdout)

    whole = command(f"{line} --truth truth.csv --json")
    dense = RunFolder("out").open().scores[:]
    few = command(f"{line} --truth truth.csv --json --keep-scores 1")
    assert few["measures"]["mf_samples"] == whole["measures"]["mf_samples"]
    assert (few["images"], few["annotations"]) == (90, str(tmp_path / "out/annotations.csv"))
    expected = dense.keeping(1).dense()
    assert_same(read_back(few["annotations"], None), expected)
    with cdk_dask.connect(inline=True):
        assert_same(RunFolder(refit("out").model.store.parent.root).open().scores, expected)
        cdk_dask.report({"few": "out", "all": dense}, "page.html")
        assert "e+38" not in (page := (tmp_path / "page.html").read_text()) and "340282" not in page
        monkeypatch.setattr("cdk_dask.api.annotate._FEW_ROWS", 0)
        found = cdk_dask.annotate("out/model", "out/collection", keep_scores=1)
    assert found.is_sparse and found.scores.nnz < 90 * len(CONCEPTS)
    assert_same(found, expected)
    assert command("annotate out/model out/collection --out a.parquet --keep-scores 2 --json")["images"] == 90
    trained = command("train out/collection --concepts concepts.txt --model m --folds 2 --json")
    assert (trained["model"], trained["concepts"]) == (str(tmp_path / "m"), few["concepts"])
    assert command("train out/collection --concepts concepts.txt --model n --dry-run --json")["stages"]
    for refused, message in (
        ({"keep_scores": 0}, "1 or more"),
        ({"keep_scores": 1, "out": "a.res"}, "every score"),
    ):
        with pytest.raises(InputError, match=message):
            cdk_dask.annotate("out/model", "out/collection", **refused)
