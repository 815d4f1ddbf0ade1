"""Training on a sample of a large collection."""

import numpy as np
import pandas as pd
import pytest

import cdk_dask
from cdk_dask.answers.answers import Answer, Answers
from cdk_dask.cluster.inline import Inline
from cdk_dask.matching import Concept
from cdk_dask.recipe import calibrate, sample
from cdk_dask.store import Folder
from tests.synthetic import CONCEPTS, synthetic


@pytest.fixture
def small_samples(monkeypatch):
    for name, value in {"LARGEST_WHOLE": 1000, "TYPICAL": 600, "RARE_POSITIVES": 150}.items():
        monkeypatch.setattr(sample, name, value)


@pytest.fixture(scope="module")
def many():
    """Boats are tagged on one image in twenty."""
    data = synthetic(2400, widths=(12,))
    data.features["view0"] -= 1
    for image in data.ids[600:]:
        data.tags[image] = [tag for tag in data.tags[image] if tag != "boat"]
    return data


def test_the_draw_keeps_rare_positives_and_answers_whatever_the_blocks(many, small_samples, shrink, tmp_path):
    untagged, drawn = next(image for image, tags in many.tags.items() if not tags), []
    for name in ("one", "several"):
        source = cdk_dask.ingest(tmp_path / name, **many.inputs())
        answers = Answers([Answer(untagged, int(source.keys[many.ids.index(untagged)]), "cat", True)])
        concepts, place = [Concept(word) for word in CONCEPTS], Folder.at(tmp_path / "sample")
        with sample.draw_sample(Inline(), source, concepts, answers, 0, place) as (chosen, typical):
            rows = [many.ids.index(image) for image in chosen.ids]
            np.testing.assert_array_equal(chosen.arrays()[0].stored[:], many.features["view0"][rows])
            assert list(map(set, chosen.tags.to_lists())) == [set(many.tags[image]) for image in chosen.ids]
            drawn.append((chosen.ids, typical.tolist()))
        assert not (tmp_path / "sample").exists()
        shrink()
    assert drawn[0] == drawn[1]
    boats = {image for image, tags in many.tags.items() if "boat" in tags}
    even = set(np.array(chosen.ids)[typical])
    assert boats | {untagged} <= set(chosen.ids) and untagged not in even
    assert 520 < len(even) < 680 and 0.15 < len(boats & even) / len(boats) < 0.4


def test_a_sample_gives_the_scores_of_the_whole_collection(
    many, small_samples, shrink, tmp_path, monkeypatch
):
    shrink()
    source = cdk_dask.ingest(tmp_path / "c", **many.inputs())
    answer = pd.DataFrame({"id": [many.ids[-1]], "concept": ["dog"], "present": ["yes"]})
    known = dict(list(many.true_concepts().items())[::40])
    options = {"corrections": answer, "truth": known, "folds": 3}
    rates, fit = [], calibrate.calibrate_on_tags

    def watched(signals, *others):
        rates.append(signals.match.mean(axis=0))
        return fit(signals, *others)

    monkeypatch.setattr(calibrate, "calibrate_on_tags", watched)
    sampled = cdk_dask.train(source, CONCEPTS, tmp_path / "sampled", **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c", "sampled"]
    assert sampled.summary()["training images"] < 1000
    assert (
        cdk_dask.train(source, CONCEPTS, tmp_path / "sampled", reuse=True, **options).version
        == sampled.version
    )
    monkeypatch.setattr(sample, "LARGEST_WHOLE", 3000)
    whole = cdk_dask.train(source, CONCEPTS, tmp_path / "whole", **options)
    ours, theirs = (model.annotate(source).scores for model in (sampled, whole))
    assert ours[-1, 1] == 1
    assert all(np.corrcoef(one, other)[0, 1] > 0.9 for one, other in zip(ours.T, theirs.T, strict=True))
    # The sample has every boat, three times their share, but the calibration must not see that.
    np.testing.assert_allclose(rates[0], rates[-1], rtol=0.25)
