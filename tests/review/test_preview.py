"""What the app previews is what a refit writes. The images are synthetic."""

import numpy as np
import pytest

import cdk_dask
from cdk_dask.answers.log import ANSWERS, AnswerLog
from cdk_dask.api import preview as module
from cdk_dask.api.preview import Preview
from cdk_dask.run_folder.folder import RunFolder
from cdk_dask.workflow.run import refit
from tests.synthetic import CONCEPTS, synthetic

TREE = ["pet", "pet @one-of", "pet|cat", "pet|dog", "boat", "tree"]


@pytest.fixture(autouse=True)
def inline():
    with cdk_dask.connect(inline=True):
        yield


def started(folder, concepts=CONCEPTS, embedding=True, **options):
    data = synthetic(200, widths=(37,))
    data.features["view0"] -= embedding * data.features["view0"].mean(axis=0)
    (folder / "list.txt").write_text("\n".join(concepts))
    cdk_dask.run(**data.inputs(), concepts=folder / "list.txt", out=folder / "run", folds=2, **options)
    return data, opened(folder / "run")


def opened(folder):
    run = (place := RunFolder(folder)).open()
    return Preview(run.model, run.collection, run.scores, AnswerLog(folder / ANSWERS), place.options.top)


def shown(preview, columns):
    return [np.column_stack(each) for each in zip(*map(preview.scores, range(columns)), strict=True)]


@pytest.mark.parametrize(
    ("concepts", "options", "cells"),
    [
        (CONCEPTS, {}, 400),
        (CONCEPTS, {"embedding": False}, 10**6),
        (TREE, {}, 400),
        (TREE, {"top": 2}, 10**6),
    ],
)
def test_a_refit_writes_what_was_previewed(tmp_path, monkeypatch, concepts, options, cells):
    monkeypatch.setattr(module, "HELD_CELLS", cells)
    (_, preview), random = started(tmp_path, concepts, **options), np.random.default_rng(0)
    first = RunFolder(tmp_path / "run").open()
    columns = len(first.model.concepts)
    for _ in range(2):
        for step in range(30):
            before = shown(preview, columns)
            asked = step % 3 == 0
            [pair] = preview.next(1) if asked else [tuple(random.integers([200, columns]).tolist())]
            if step % 7 == 6:
                changed = preview.answer(*next(iter(preview.answers)), None)
            else:
                changed = preview.answer(*pair, bool(random.random() < 0.5), asked)
            assert set(np.flatnonzero((before[0] != shown(preview, columns)[0]).any(axis=0))) <= changed
        scores, assigned = shown(preview, columns)
        assert preview.is_exact and preview.unapplied
        np.testing.assert_array_equal(preview.scores_of(pair[0])[1], assigned[pair[0]])
        model = refit(tmp_path / "run").model
        written = RunFolder(tmp_path / "run").open().scores[:]
        np.testing.assert_allclose(written.scores, scores, atol=1e-5)
        np.testing.assert_array_equal(written.assigned, assigned)
        assert model.manifest.sets[0].folder == first.model.manifest.sets[0].folder, "it was trained again"
        assert not (preview := opened(tmp_path / "run")).unapplied and not preview.changed
    for pair in list(preview.answers):
        preview.answer(*pair, None)
    refit(tmp_path / "run")
    np.testing.assert_array_equal(RunFolder(tmp_path / "run").open().scores[:].scores, first.scores[:].scores)


def test_answers_follow_the_tree_and_the_later_one_counts(tmp_path):
    _, preview = started(tmp_path, TREE)

    def after(column, present):
        preview.answer(0, column, present)
        return preview.scores_of(0)[1][:3].tolist()

    assert after(1, True) == [True, True, False]
    assert after(2, True) == [True, False, True]
    assert after(0, False) == [False, False, False]
    assert after(0, None) == [True, False, True]
    assert not any(row == 0 and column < 3 for row, column in preview.next(1000))


def test_asked_answers_teach_the_other_images_until_more_add_little(tmp_path):
    data, preview = started(tmp_path, ["cat: hint0", "dog: chatter3", "boat", "tree"])
    before = shown(preview, 4)[1]
    while not (progress := preview.progress(1)).settled:
        [(row, column)] = preview.next(1, among=[1])
        preview.answer(row, column, bool(data.truth[row, column]), asked=True)
    others = np.setdiff1d(np.arange(200), [row for row, _ in preview.answers])
    figures = [np.sum(each[others, 1] != data.truth[others, 1]) for each in (before, shown(preview, 4)[1])]
    assert figures[1] < 0.7 * figures[0]
    assert 20 < progress.answers == progress.asked == progress.unapplied < 150
    assert preview.progress(0) == (0, 0, 0, False)


def test_a_renamed_concept_keeps_its_answers_and_its_old_name_is_free(tmp_path):
    _, preview = started(tmp_path)
    preview.answer(1, 0, True, asked=True)
    refit(tmp_path / "run")
    (preview := opened(tmp_path / "run")).answer(2, 0, False)
    preview.rename("cat", "feline")
    preview.answer(3, 0, True)
    assert set(preview.answers) == set(opened(tmp_path / "run").answers) == {(1, 0), (2, 0), (3, 0)}
    (tmp_path / "list.txt").write_text("feline: cat\ncat: dog\n")
    refit(tmp_path / "run")
    opened(tmp_path / "run").answer(4, 1, True)
    wanted = [
        ("s0-1", "feline", True),
        ("s0-2", "feline", False),
        ("s0-3", "feline", False),
        ("s0-4", "cat", False),
    ]
    assert [
        (each.id, each.concept, each.asked) for each in refit(tmp_path / "run").model.answers.all
    ] == wanted


def test_a_concept_that_no_tag_names_is_learned_from_its_answers(tmp_path):
    data, preview = started(tmp_path, ["cat", "dog", "vessel"])
    boats = np.flatnonzero(data.truth[:, 2])
    for row in boats[:15].tolist():
        preview.answer(row, 2, True)
    assert not preview.is_exact and preview.scores(2)[1].sum() == 15
    refit(tmp_path / "run")
    scores = RunFolder(tmp_path / "run").open().scores.column(2)[0]
    assert np.median(scores[boats[15:]]) > np.quantile(scores[~data.truth[:, 2]], 0.8)
