"""What each step projects, against what its tasks really take. The images are synthetic."""

import tracemalloc
from collections import Counter

import pytest

import cdk_dask
from cdk_dask.cluster.inline import Inline
from cdk_dask.paper.svms import fold_layout
from cdk_dask.recipe import embeddings
from tests.recipe.worded import use_text_model, worded
from tests.synthetic import CONCEPTS, synthetic

SLACK = 5 << 20  # far less than the buffers that a plan allows, or small tasks could never fail this


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    return cdk_dask.ingest(
        tmp_path_factory.mktemp("costs") / "c", **synthetic(6000, widths=(60, 1100)).inputs()
    )


@pytest.mark.parametrize("settings", [{}, {"run": 4, "landmarks": 400}, {"run": 6}], ids=str)
@pytest.mark.parametrize("large", [False, True])
def test_a_step_takes_no_more_than_it_says(collection, tmp_path, monkeypatch, settings, large):
    monkeypatch.setattr(fold_layout, "FEW_IMAGES", 0 if large else 6000)
    options = settings | {"folds": 2, "pool": 600, "positives": 300, "compact": large, "inline": True}
    small = cdk_dask.ingest(tmp_path / "small", **synthetic(500).inputs())
    check_plan(collection, small, tmp_path, monkeypatch, options)


def test_the_steps_of_embeddings_and_texts_take_no_more_than_they_say(tmp_path, monkeypatch):
    use_text_model(monkeypatch)
    monkeypatch.setattr(embeddings, "LANDMARKS", 1000)
    small, large = (
        cdk_dask.ingest(tmp_path / str(images), **worded(images).inputs(), embedded_by="stand-in")
        for images in (50, 12_000)
    )
    check_plan(large, small, tmp_path, monkeypatch, {"inline": True})


def check_plan(collection, small, tmp_path, monkeypatch, options):
    plan = cdk_dask.train(collection, CONCEPTS, tmp_path / "model", dry_run=True, **options)
    cdk_dask.train(small, CONCEPTS, tmp_path / "warm", **options)  # imports and compiling are no task's cost
    peaks, disk, run = Counter(), [], Inline.run

    def measured_run(cluster, stage, task, *rest):
        def measured(*arguments):
            tracemalloc.start()
            result = task(*arguments)
            peaks[stage] = max(peaks[stage], tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
            return result

        results = run(cluster, stage, measured, *rest)
        disk.append(sum(file.stat().st_size for file in (tmp_path / "model").rglob("*") if file.is_file()))
        return results

    monkeypatch.setattr(Inline, "run", measured_run)
    cdk_dask.train(collection, CONCEPTS, tmp_path / "model", **options)
    said = {cost.stage: sum(cost.parts.values()) for cost in plan.costs if cost.tasks}
    report = str({stage: (peak >> 20, said.get(stage, 0) >> 20) for stage, peak in peaks.items()})
    assert set(said) <= set(peaks)
    assert all(peak <= said.get(stage, 0) + SLACK for stage, peak in peaks.items()), report
    assert max(said.values()) <= 3 * max(peaks.values()), report
    assert max(disk) <= max(plan.disk()) + SLACK <= 4 * max(disk) + SLACK
