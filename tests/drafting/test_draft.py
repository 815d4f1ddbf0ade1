"""Drafting a concept list, on synthetic features."""

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from sklearn.metrics import roc_auc_score

import cdk_dask
from cdk_dask.cli import main
from cdk_dask.descriptors import embedding, provenance
from cdk_dask.drafting import draft, kinds, things
from cdk_dask.drafting.predictability import areas_under_curve, left_out_scores, pixel_kernel
from cdk_dask.drafting.things import THINGS
from cdk_dask.errors import InputError
from cdk_dask.readers.concept_file import read_concepts

SUBJECTS = np.repeat(np.arange(4), 50)
TEXTS = {text: np.random.default_rng(n).normal(size=256) for n, text in enumerate(THINGS)}
SHOWN = np.array([TEXTS[thing] for thing in ("cat", "boat", "people", "tower")])[SUBJECTS]
FEATURES = SHOWN + np.random.default_rng(999).normal(size=SHOWN.shape)


def table(*by_subject):
    """The images of each subject take its lists of tags in turn. Two tags say nothing about the pixels."""
    noise = [["favourite"], ["Holiday"], []]
    return {
        str(n): by_subject[subject][n % len(by_subject[subject])] + noise[n % 3]
        for n, subject in enumerate(SUBJECTS)
    }


TAGS = table(
    [["cat"], ["Cats", "gato"], ["cat"], ["gato"]],
    [["boat", "2019", "Canon EOS", "nikond"], ["boat", "geo:lat=x", "concept", "-x", "a, b"]],
    [["Anna"], []],
    [["tower", "wieża"]],
)


@pytest.fixture
def image_text_model(monkeypatch):
    def embed_texts(_model, texts, weights):
        known = TEXTS | {"gato": TEXTS["cat"], "wieża": TEXTS["tower"], "Anna": TEXTS["people"][::-1]}
        return np.array([known[text] / np.linalg.norm(known[text]) for text in texts])

    monkeypatch.setattr(provenance, "check_embeddings", lambda *_: None)
    monkeypatch.setattr(embedding, "weights_digest", lambda _model: "digest")
    monkeypatch.setattr(things, "reads_text", lambda *_: True)
    monkeypatch.setattr(things, "embed_texts", embed_texts)
    monkeypatch.setattr(kinds, "_leads", lambda _, words: np.full((len(words), 4), 0.0))  # it has no opinion
    return {"features": FEATURES, "embedded_by": "a/model"}


def test_left_out_scores_equal_refitting():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(20, 6)), rng.random((20, 2)) < 0.4
    unit = (x - x.mean(axis=0)) / np.linalg.norm(x - x.mean(axis=0), axis=1)[:, None]
    kernel = pixel_kernel([[x[:, :4], x[:, 4:]]])
    np.testing.assert_allclose(kernel, np.exp(1.5 * (unit @ unit.T - 1)))
    scores, targets = left_out_scores(kernel, labels), labels - labels.mean(axis=0)
    for row in range(20):
        rest = np.arange(20) != row
        duals = np.linalg.solve(kernel[rest][:, rest] + np.eye(19), targets[rest])
        np.testing.assert_allclose(scores[row], kernel[row, rest] @ duals)
    np.testing.assert_allclose(areas_under_curve(scores, labels), roc_auc_score(labels, scores, average=None))


@pytest.mark.parametrize("features", [FEATURES, np.exp(FEATURES / 2)], ids=["signed", "counts"])
def test_only_what_the_features_show_is_listed(features, tmp_path):
    lines = cdk_dask.concepts(out=tmp_path / "list.txt", features=features, tags=TAGS)
    assert sorted(lines) == ["boat", "cat", "gato", "tower: wieża"]
    assert read_concepts(tmp_path / "list.txt") == read_concepts(lines)


def test_among_english_tags_a_run_together_word_must_end_in_a_thing():
    tags = table(
        [["cat", "abigfave", "goldenphotographer"]], [["bluewhale"]], [["self", "france"]], [["tower"]]
    )
    assert sorted(cdk_dask.concepts(features=FEATURES, tags=tags)) == ["bluewhale", "cat", "tower"]


def test_an_image_text_model_joins_translations(image_text_model):
    lines = cdk_dask.concepts(tags=TAGS, **image_text_model)
    assert sorted(lines) == ["boat", "cat: gato", "tower: wieża"]


def test_common_things_fill_in_for_missing_tags(image_text_model):
    assert sorted(cdk_dask.concepts(**image_text_model)) == ["boat", "cat", "people", "tower"]
    first, *rest = cdk_dask.concepts(tags=table([["cat"], []], [[]], [[]], [[]]), **image_text_model)
    assert (first, sorted(rest)) == ("cat", ["boat", "people", "tower"])


@pytest.mark.parametrize("tags", [None, table(*[[[]]] * 4), {str(n): ["2020"] for n in range(200)}])
def test_with_nothing_to_go_on_it_says_so(tags, tmp_path):
    cause = "predict none of the keywords" if tags else "no image has a keyword"
    with pytest.raises(InputError, match=f"Cannot draft concepts: .*{cause}"):
        cdk_dask.concepts(out=tmp_path / "list.txt", features=FEATURES, tags=tags)
    assert not (tmp_path / "list.txt").exists()


def test_the_commands_take_a_collection_and_keep_an_existing_list(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(draft, "SAMPLE", 100)
    cdk_dask.ingest("collection", FEATURES, tags=TAGS)
    command = ["concepts", "collection", "--out", "list.txt", "--count", "2"]
    assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0
    assert len(read_concepts("list.txt")) == 2
    (tmp_path / "list.txt").write_text("boat\n")
    assert "exists" in CliRunner().invoke(main, command).output
    assert "either" in CliRunner().invoke(main, [*command, "--tags", "tags.csv"]).output
    shown = CliRunner().invoke(main, ["labels", "collection", "--concepts", "list.txt"]).output
    assert "boat (50)" in shown


def test_labels_reads_a_folders_own_keywords_or_matches_tables_to_it(tmp_path):
    for name, keywords in {"a": "cat;sofa", "b": "cats", "c": "dog"}.items():
        exif = Image.Exif()
        exif[0x9C9E] = keywords.encode("utf-16-le")  # Windows' keywords
        Image.new("RGB", (8, 8)).save(tmp_path / f"{name}.jpg", exif=exif)
    assert cdk_dask.labels(tmp_path, ["cat", "dog"]).positives.tolist() == [2, 1]
    tables = {"tags": {"a": ["dog"], "b": [], "gone": ["dog"]}, "captions": {"b": "A dog and a cat."}}
    assert cdk_dask.labels(concepts=["cat", "dog"], images=tmp_path, **tables).positives.tolist() == [1, 2]
    assert cdk_dask.labels(concepts=["cat", "dog"], **tables).positives.tolist() == [1, 3]
