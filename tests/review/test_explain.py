import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.special import expit

import cdk_dask
from cdk_dask.cli.review_commands import explain as explain_command
from cdk_dask.errors import InputError
from tests.synthetic import CONCEPTS, synthetic

NEW = synthetic(3, seed=1)
WORDS = ["hint1", "chatter2", "hint3", "never seen"]


def test_a_training_image_is_explained_as_it_is_annotated(world):
    for row in range(0, 60, 10):
        found = cdk_dask.explain(world.model, world.collection, world.data.ids[row], "cat")
        assert found.score == pytest.approx(world.annotations.scores[row, 0], abs=1e-5)
        assert found.assigned == world.annotations.assigned[row, 0] == (found.score >= found.cutoff)
        assert expit(sum(found.parts.values())) == pytest.approx(found.score, abs=0.02)
        assert set(found.matched) == {"cat", "Cats"} & set(world.data.tags[found.id])


def test_the_telling_keyword_weighs_most(world):
    inputs = {"features": NEW.features, "ids": NEW.ids, "tags": [[], WORDS, []]}
    found = cdk_dask.explain(world.model, id=NEW.ids[1], concept="dog", **inputs)
    assert found.keywords["keyword"][0] == "hint1" and found.keywords["weight"][0] > 0
    assert "never seen" not in found.keywords["keyword"].tolist()
    assert found.score == pytest.approx(cdk_dask.annotate(world.model, **inputs).scores[1, 1], abs=1e-5)
    bare = cdk_dask.explain(world.model, id=NEW.ids[0], concept="dog", **inputs)
    assert bare.parts["context"] == 0 and bare.keywords.empty


@pytest.mark.parametrize("run", range(1, 7))
def test_a_keyword_weighs_what_annotating_without_it_loses(world, tmp_path, run):
    model = cdk_dask.train(world.collection, CONCEPTS, tmp_path / "model", run=run, folds=2, inline=True)
    features = {view: rows[:1] for view, rows in NEW.features.items()}

    def score(words):
        return float(cdk_dask.annotate(model, features=features, tags=[words]).scores[0, 1])

    found = cdk_dask.explain(model, concept="dog", features=features, tags=[WORDS])
    assert found.parts == pytest.approx({"visual": score([]), "context": score(WORDS) - score([])}, abs=1e-5)
    losses = {word: score(WORDS) - score([w for w in WORDS if w != word]) for word in WORDS[:3] if run > 2}
    assert found.to_dict()["keywords"] == pytest.approx(losses, abs=1e-5)
    assert found.keywords["weight"].abs().is_monotonic_decreasing


def test_a_picture_is_explained_from_its_folder(tmp_path):
    random, folder = np.random.default_rng(0), tmp_path / "pictures"
    folder.mkdir()
    for number in range(12):
        pixels = random.integers(0, 120, (32, 32, 3), np.uint8)
        pixels[..., number % 2] += 120
        Image.fromarray(pixels).save(folder / f"p{number}.png")
    tags = {f"p{number}": [("red", "green")[number % 2], f"w{number % 3}"] for number in range(11)}
    source = cdk_dask.ingest(tmp_path / "collection", images=folder, tags=tags, views="colour", inline=True)
    model = cdk_dask.train(source, ["red", "green"], tmp_path / "model", run=3, folds=2, inline=True)
    for name in ("p4", "p11"):  # the table has no row for the second
        found = cdk_dask.explain(model, id=name, concept="red", images=folder, tags=tags)
        assert found.to_dict() == cdk_dask.explain(model, source, f"{name}.png", "red").to_dict()


def test_a_concept_without_positives_says_so(world):
    found = cdk_dask.explain(world.model, world.collection, world.data.ids[0], "zebra")
    assert not found.assigned and "No training image" in repr(found)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"id": "nobody", "concept": "cat"}, "has no image 'nobody'"),
        ({"concept": "cat"}, "give the id"),
        ({"id": "s0-1"}, "name the concept"),
        ({"id": "s0-1", "concept": "cats"}, "not one of the concepts: cat"),
        ({"id": "s0-1", "concept": "cat", "tags": [["cat"]]}, "not both"),
    ],
)
def test_refusals(world, arguments, message):
    with pytest.raises(InputError, match=message):
        cdk_dask.explain(world.model, world.collection, **arguments)


def test_command(world, tmp_path):
    model, which = str(world.model.store), ["--id", "s0-5", "--concept", "dog"]
    from_files = CliRunner().invoke(explain_command, [model, *which, "--json", *world.data.write(tmp_path)])
    assert json.loads(from_files.output) == cdk_dask.explain(model, world.collection, "s0-5", "dog").to_dict()
    assert (
        "visual" in CliRunner().invoke(explain_command, [model, str(world.collection.store), *which]).output
    )
