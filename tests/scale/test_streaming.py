"""What is summed over blocks equals what is computed in one."""

import gc
import re
import tempfile

import numpy as np
import pandas as pd
import pytest

import cdk_dask
from cdk_dask import measures
from cdk_dask.collection.collection import Collection
from cdk_dask.errors import InputError
from cdk_dask.run_folder.folder import RunFolder
from tests.synthetic import CONCEPTS


@pytest.fixture(scope="module")
def job(data, tmp_path_factory):
    """A finished `run`, with an answer, and a truth that lists most images in another order."""
    folder = tmp_path_factory.mktemp("job")
    data.write(folder)
    pd.read_csv(folder / "truth.csv").sample(280, random_state=0).to_csv(folder / "truth.csv", index=False)
    (folder / "answers.csv").write_text(f"id,concept,present\n{data.ids[200]},cat,yes\n")
    with cdk_dask.connect(inline=True):
        run(folder, folder / "run")
    return folder


def run(job, out):
    files = {"ids": "ids.txt", "tags": "tags.csv", "truth": "truth.csv", "corrections": "answers.csv"}
    given = {name: job / file for name, file in files.items()}
    return cdk_dask.run(job / "view0.npy", concepts=CONCEPTS, out=out, folds=3, **given)


def without_times(page):
    return re.sub(r'<section id="time".*?</section>', "", page.read_text(), flags=re.DOTALL)


def test_ap_of_a_long_column_with_ties():
    random = np.random.default_rng(0)
    scores, truth = random.integers(0, 40, 5000).astype(np.float32), random.random(5000) < 0.1
    assert measures.ap_of_concept(scores, truth) == pytest.approx(
        measures.ap_by_image(scores[None], truth[None])[0]
    )


@pytest.mark.parametrize("format", ["csv", "parquet", "parquet-parts", "imageclef"])
def test_evaluate(job, shrink, tmp_path, monkeypatch, format):
    monkeypatch.setattr("cdk_dask.writers.formats.PART_ROWS", 90)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    scores = cdk_dask.annotate(job / "run/model", job / "run/collection", out=tmp_path / "a", format=format)
    whole, before = (
        cdk_dask.evaluate(scores, job / "truth.csv", CONCEPTS, partial=True),
        set(tmp_path.iterdir()),
    )
    shrink()
    for truth in (job / "truth.csv", pd.read_csv(job / "truth.csv")):
        found = cdk_dask.evaluate(tmp_path / "a", truth, CONCEPTS, partial=True)
        pd.testing.assert_frame_equal(found.to_frame(), whole.to_frame())
        pd.testing.assert_frame_equal(found.by_concept, whole.by_concept)
    gc.collect()
    assert set(tmp_path.iterdir()) == before
    with pytest.raises(InputError, match="20 of the 300 annotated images are missing from .* such as 's0-"):
        cdk_dask.evaluate(tmp_path / "a", job / "truth.csv", CONCEPTS)


def test_a_repeated_id_in_another_part_is_refused(job, shards, shrink):
    table = pd.read_csv(job / "run/annotations.csv")
    table.loc[70, "id"] = table.loc[0, "id"]
    parts = shards("parts", **table.fillna("").to_dict("list"))
    for _ in range(2):
        with pytest.raises(InputError, match="the id 's0-0' is repeated"):
            cdk_dask.evaluate(parts, job / "truth.csv", partial=True)
        shrink()


def test_run_review_and_report_hold_no_whole_column(job, shrink, tmp_path, monkeypatch):
    def results(folder):
        stores, page = (folder / "model", folder / "collection"), tmp_path / "page.html"
        cdk_dask.report({"ours": folder, "again": folder / "annotations.csv"}, page, overwrite=True)
        review, found = cdk_dask.review(*stores, truth=job / "truth.csv"), cdk_dask.search(*stores, "dog")
        tables = [review.table, cdk_dask.review(*stores, ask=9).table, found]
        return (
            without_times(page),
            review.judged,
            [each.assign(tags=each["tags"].map(sorted)) for each in tables],
        )

    page, judged, tables = results(job / "run")
    shrink()
    run(job, tmp_path / "run")
    for name in ("ids", "keys", "tags"):
        monkeypatch.setattr(Collection, name, property(lambda _: pytest.fail("read whole")))
    streamed = results(tmp_path / "run")
    assert sorted(re.findall(r"[\w.%]+", streamed[0])) == sorted(re.findall(r"[\w.%]+", page))
    assert streamed[1] == judged
    for one, other in zip(streamed[2], tables, strict=True):
        pd.testing.assert_frame_equal(one, other)
    ours, theirs = (RunFolder(folder / "run").open().scores[:] for folder in (tmp_path, job))
    pd.testing.assert_frame_equal(ours.scores_frame(), theirs.scores_frame())
