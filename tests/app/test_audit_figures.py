"""The audit's sample and intervals, against scikit-learn's figures for a whole synthetic collection."""

import numpy as np
import pytest

from benchmarks.audit import WORLDS, audits, checklists, coverage, synthetic_world, true_figures
from cdk_dask.answers import audit_figures
from cdk_dask.answers.audit_figures import Judged, estimates


@pytest.mark.parametrize("name", WORLDS)
def test_intervals_hold_the_true_figures(name, monkeypatch):
    monkeypatch.setattr(audit_figures, "_DRAWS", 500)
    found = coverage(synthetic_world(2000, *WORLDS[name][1:]), 30, 100)
    assert min(held for held, _, _ in found.values()) >= 90
    if "rare" not in name:
        assert found["precision"][2] < 0.35 and found["recall"][2] < 0.55


@pytest.mark.parametrize("per_image", [0.2, 1.5], ids=["two strata", "one stratum"])
def test_an_audit_of_everything_gives_the_exact_figures(per_image):
    world = synthetic_world(200, 5, per_image, 2)
    [found] = audits(world, 200, 1)
    assert {name: each.value for name, each in found.items()} == pytest.approx(true_figures(*world[1:]))


def test_the_concepts_shown_stand_for_all_without_bias():
    _, assigned, tagged, true = world = synthetic_world(3000, 60, 6, 0.5)
    sheets = checklists(world, 3000, 0)
    assert sorted(checklist.row for checklist in sheets) == list(range(3000))
    assert sum(s.weights @ true[s.row, s.columns] for s in sheets) == pytest.approx(true.sum(), rel=0.03)
    assert all(set(np.flatnonzero(assigned[s.row] | tagged[s.row])) <= set(s.columns) for s in sheets)


def test_rare_concepts_get_two_questions_in_three():
    assert [each.stratum for each in checklists(synthetic_world(5000, 3, 0.05, 3), 30, 0)].count(
        "annotated"
    ) == 20


def test_no_mistake_seen_is_not_certainty_and_no_tags_have_no_precision():
    found = estimates([Judged("all", 1, [1, 1], [True, False], [False, False], [True, False])] * 30)
    assert found["precision"].value == 1 and 0.8 < found["precision"].low < 0.025 ** (1 / 30)
    assert "tags_precision" not in found and found["tags_recall"].value == 0


def test_nothing_is_said_until_each_stratum_has_an_image():
    assert estimates([Judged("annotated", 0.1, [1], [True], [True], [True])] * 30) == {}
