"""What must not count as evidence: copies, bulk tags, invisible tags, empty pictures. All are synthetic."""

import numpy as np
import pytest
from scipy import sparse

from cdk_dask.recipe.embeddings import unit_rows
from cdk_dask.recipe.families import find_families
from cdk_dask.training.folds import draw_groups
from tests.synthetic import CONCEPTS, Synthetic, synthetic


def kinds(signed, images=400):
    """Each image shows one concept, and has its tag."""
    random = np.random.default_rng(0)
    features = random.normal(size=(images, 200)) + 0.5 * random.normal(size=(4, 200))[np.arange(images) % 4]
    return features if signed else features.clip(0), [[CONCEPTS[row % 4]] for row in range(images)]


def collection(features, tags):
    ids = [f"i{row}" for row in range(len(tags))]
    return Synthetic(ids, {"view": features}, dict(zip(ids, tags, strict=True)), None)


def support(model, rows):
    """How far the pixels put these images among the cats, as a share of the way from the other images."""
    scores = model.sets[0].arrays.get("held_out/visual" if model.svms else "held_out/embedding")[:400, 0]
    cats, others = scores[::4].mean(dtype=float), scores[2::4].mean(dtype=float)
    return (scores[rows].mean(dtype=float) - others) / (cats - others)


@pytest.mark.parametrize("signed", [True, False])
def test_copies_and_bulk_tags_do_not_vouch_for_a_wrong_tag(learn, monkeypatch, signed):
    (features, tags), random = kinds(signed), np.random.default_rng(1)
    album, copied = np.arange(1, 100, 4), np.arange(3, 40, 4)
    features[album] += 2 * (random.random(200) < 0.2)  # one place, one light
    for row in album:
        tags[row] = ["cat", "trip"]
    for row in copied:
        tags[row] = ["cat", f"first{row}"]
    copies = features[copied] * random.normal(1, 0.25, (len(copied), 200)).clip(0)
    data = collection(np.vstack([features, copies]), tags + [["cat", f"second{row}"] for row in copied])
    together, _ = learn(data)
    monkeypatch.setattr("cdk_dask.recipe.families.find_families", lambda points, *_: np.arange(len(points)))
    apart, _ = learn(data)
    # The album looks like nothing in the other folds, so it gets about the share tagged cat: 135 of 410.
    assert support(together, album) < 0.4 and support(apart, album) > 0.75
    assert support(together, copied) < support(apart, copied) - 0.15


def test_an_exact_copy_does_not_count_twice(learn):
    (features, tags), wrong = kinds(True), np.arange(1, 60, 4)
    tags = [[*each, "cat"] if row in wrong else each for row, each in enumerate(tags)]
    alone, copied = (
        learn(collection(features[rows], [tags[row] for row in rows]))[1].scores[wrong, 0].mean()
        for rows in (np.arange(400), np.r_[np.arange(400), wrong, wrong])
    )
    assert copied == pytest.approx(alone, abs=0.05)


def test_near_copies_are_found_in_a_collection_too_large_to_compare_whole():
    random = np.random.default_rng(0)
    points = random.normal(size=(9000, 128)).astype(np.float32)
    points[:1000] = points[1000:2000] + 0.15 * random.normal(size=(1000, 128))
    families = find_families(
        unit_rows(points - points.mean(axis=0)), np.arange(9000), sparse.csr_array((9000, 1), dtype=bool)
    )
    assert (families[:1000] == families[1000:2000]).mean() > 0.97
    assert len(np.unique(families[1000:])) == 8000
    groups = draw_groups(np.ones(9000, bool), 10, 0, families)
    np.testing.assert_array_equal(groups, groups[families])
    assert np.ptp(np.bincount(groups)) <= 2


def test_a_whole_concept_of_look_alikes_is_not_one_family():
    random, kind = np.random.default_rng(0), np.arange(600) % 30
    points = random.normal(size=(30, 64))[kind] + 0.25 * random.normal(size=(600, 64))
    points[30] = points[0]
    families = find_families(
        unit_rows(points - points.mean(axis=0)), kind, sparse.csr_array(kind[:, None] == np.arange(30))
    )
    assert np.bincount(families).max() <= 4 and families[0] == families[30]


@pytest.mark.parametrize("share", [0.3, 0.6])
@pytest.mark.parametrize("signed", [True, False])
def test_a_tag_that_no_pixel_shows_stays_where_it_is(learn, signed, share):
    (features, tags), on = kinds(signed), np.random.default_rng(1).random(400) < share
    tags = [each + ["holiday"] * int(away) for each, away in zip(tags, on, strict=True)]
    model, found = learn(collection(features, tags), ["holiday"], folds=3)
    np.testing.assert_array_equal(found.assigned[:, 0], on)
    assert not model.annotate(features[::-1]).assigned.any()


def test_a_picture_that_fills_few_bins_gets_only_what_its_tags_say(learn):
    data = synthetic(300, widths=(200, 300))
    model, _ = learn(data, folds=3)
    cats = {name: rows[data.truth[:, 0]].mean(axis=0) for name, rows in data.features.items()}
    plain = {name: row * (row >= np.sort(row)[-12]) for name, row in cats.items()}
    assert model.annotate(cats).assigned[0, 0] and not model.annotate(plain).assigned.any()
    assert model.annotate(plain, tags=[["cat"]]).assigned.tolist() == [[True, False, False, False]]
