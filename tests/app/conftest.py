"""One small run over synthetic pictures, with markup in its ids, tags and concept names."""

import shutil

import numpy as np
import pytest
from PIL import Image

import cdk_dask
from tests.app.client import IDS, MARKUP, NAMES, TRUE, WORDS, Client
from tests.app.pages import window
from tests.report.browser import chromium


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("app"), np.random.default_rng(0)
    tags = {}
    for image, shown in zip(IDS, TRUE, strict=True):  # A concept is a bright colour channel.
        pixels = np.clip(random.normal(60 + 110 * shown + random.normal(0, 30, 3), 30, (24, 32, 3)), 0, 255)
        (folder / "pictures" / image).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "pictures" / image)
        tags[image] = [MARKUP, *np.array(WORDS)[random.random(3) < np.where(shown, 0.6, 0.08)]]
    concepts = folder / "run" / "list.txt"
    concepts.parent.mkdir()
    concepts.write_text("".join(f"{name}: {word}\n" for name, word in zip(NAMES, WORDS, strict=True)))
    inputs = {"images": folder / "pictures", "views": "colour", "tags": tags, "concepts": concepts}
    cdk_dask.run(**inputs, out=folder / "run", note=MARKUP, inline=True)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original / "run", tmp_path / "run")


@pytest.fixture
def app(folder):
    with cdk_dask.serve(folder, wait=False) as running:
        yield running


@pytest.fixture
def client(app):
    return Client(app.url)


@pytest.fixture
def archive(tmp_path):
    """Plain colours, a third of them untagged, and their run. Tests may write beside these photos."""
    random, tags = np.random.default_rng(0), {}
    (tmp_path / "photos").mkdir()
    for row in range(90):
        colour = 40 + 170 * np.eye(3)[2 * (row % 2)] + random.normal(0, 8, (24, 32, 3))
        Image.fromarray(colour.astype(np.uint8)).save(tmp_path / "photos" / f"{row:02}.jpg")
        tags[f"{row:02}.jpg"] = [["red", "blue"][row % 2]] if row % 3 else []
    inputs = {"images": tmp_path / "photos", "views": "colour", "tags": tags, "concepts": ["red", "blue"]}
    cdk_dask.run(**inputs, out=tmp_path / "run", inline=True)
    return tmp_path


@pytest.fixture(scope="module")
def browser():
    with chromium() as it:
        yield it


@pytest.fixture
def page(browser):
    with window(browser) as desktop:
        yield desktop.new_page()
