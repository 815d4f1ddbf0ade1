"""Synthetic embeddings, with a stand-in for the text model that they came from."""

import zlib

import numpy as np

from cdk_dask.descriptors import embedding, provenance
from cdk_dask.recipe.text import BLANKS
from tests.synthetic import CONCEPTS, Synthetic

COLUMNS = 400


def direction(word):
    vector = np.random.default_rng(zlib.crc32(word.encode())).normal(size=COLUMNS)
    return vector / np.linalg.norm(vector)


def read(name, texts, weights=None):
    """It knows the concepts, "feline" for cat, and one look for every blank. Other texts mean nothing."""

    def meaning(text):
        words = text.replace("feline", "cat").replace(".", "").split()
        return "blank" if text in BLANKS else next((word for word in words if word in CONCEPTS), text)

    return np.array([direction(meaning(text)) for text in texts], np.float32)


def use_text_model(monkeypatch):
    monkeypatch.setattr(embedding, "embed_texts", read)
    monkeypatch.setattr(embedding, "reads_text", lambda name, weights: True)
    monkeypatch.setattr(provenance, "check_embeddings", lambda *_: None)
    monkeypatch.setattr(embedding, "weights_digest", lambda name: "0" * 32)


def worded(images=400, seed=0, rate=0.4, words=CONCEPTS):
    """A concept that is there is tagged, by its word in `words`, with chance `rate`."""
    random = np.random.default_rng(seed)
    truth = random.random((images, len(CONCEPTS))) < 0.2
    looks = np.array(list(map(direction, CONCEPTS)))
    vectors = 0.22 * truth @ looks + random.normal(size=(images, COLUMNS)) / COLUMNS**0.5
    ids = [f"w{seed}-{row}" for row in range(images)]
    tags = {
        name: [*np.array(words)[told].tolist(), *(f"chatter{n}" for n in random.integers(200, size=3))]
        for name, told in zip(ids, truth & (random.random(truth.shape) < rate), strict=True)
    }
    return Synthetic(ids, {"embedding": vectors.astype(np.float32)}, tags, truth)
