"""One small synthetic job, with markup in its ids, tags and concept names."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import cdk_dask
from cdk_dask.matching import Concept
from tests.report.pages import MARKUP, NAMES
from tests.synthetic import CONCEPTS, synthetic


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("report"), synthetic(90)
    ids = [f"{row}\"'><img src=x onerror=alert(1)>&amp;" for row in range(len(data.ids))]
    tags = [[*words, MARKUP] if words else [] for words in data.tags.values()]
    (folder / "pictures").mkdir()
    for row, image in enumerate(ids):  # A thumbnail’s colour tells whose it is.
        Image.new("RGB", (24, 18), (20 * (row % 10), 20 * (row // 10), 90)).save(
            folder / f"pictures/{image}.png"
        )
    concepts = [Concept(name, (word,)) for name, word in zip(NAMES, CONCEPTS, strict=True)]
    with cdk_dask.connect(inline=True):
        collection = cdk_dask.ingest(folder / "collection", data.features, ids=ids, tags=tags)
        model = cdk_dask.train(collection, concepts, folder / "model", run=1, folds=2)
    annotations = cdk_dask.annotate(model, collection, out=folder / "annotations.csv")
    truth = {image: np.array(NAMES)[row].tolist() for image, row in zip(ids, data.truth, strict=True)}
    return SimpleNamespace(
        folder=folder,
        annotations=annotations,
        stores={"model": model, "collection": collection},
        pictures=folder / "pictures",
        truth=truth,
        true=data.truth,
        tags=dict(zip(ids, tags, strict=True)),
        matches=np.array([[word in words for word in CONCEPTS] for words in tags]),
    )
