import csv

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from cdk_dask import descriptors
from cdk_dask.archive.photos import list_images, load_image
from cdk_dask.demo_pictures import draw_collection


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    draw_collection(folder)
    return folder


def table(path):
    _, *rows = csv.reader(path.read_text().splitlines())
    return {id: set(filter(None, words.split(";"))) for id, words in rows}


def test_tables_cover_both_folders_and_tags_are_noisy(demo):
    tags, truth = table(demo / "tags.csv"), table(demo / "truth.csv")
    names = [photo.id for part in ("train", "new") for photo in list_images(demo / part)]
    assert names == list(tags) == list(truth)
    concepts = {line.split(":")[0] for line in (demo / "concepts.txt").read_text().splitlines()}
    assert set().union(*truth.values()) == concepts and all(truth.values())
    assert any(not words for words in tags.values())
    assert any(tags[id] & concepts - truth[id] for id in tags)


def test_the_seed_fixes_the_collection(demo, tmp_path):
    draw_collection(tmp_path)
    for name in ("tags.csv", "new/new-119.jpg"):
        assert (tmp_path / name).read_bytes() == (demo / name).read_bytes()


@pytest.fixture
def one_thread():
    """As in a task. On products this small, more threads only spin."""
    with threadpool_limits(1):
        yield


def test_every_concept_shows_in_the_default_views(demo, one_thread):
    truth = dict(list(table(demo / "truth.csv").items())[:200])
    images = [load_image(demo / "train", id, descriptors.LONGEST) for id in truth]
    views = descriptors.DEFAULT_VIEWS
    codebooks = {
        v: descriptors.learn_codebook(v, images[:20], 0) for v in views if descriptors.needs_codebook(v)
    }
    counts = descriptors.describe(images, views, codebooks).values()
    features = np.hstack([np.sqrt(rows / rows.sum(axis=1, keepdims=True)) for rows in counts])
    kernel = features @ features[:140].T
    for concept in set().union(*truth.values()):
        present = np.array([concept in concepts for concepts in truth.values()])
        weights = np.linalg.solve(kernel[:140] + 0.1 * np.eye(140), present[:140])
        assert roc_auc_score(present[140:], kernel[140:] @ weights) > 0.8, concept
