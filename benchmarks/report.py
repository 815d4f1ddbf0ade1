"""The report's size and time at the paper's scale, beside one sort of the scores, on synthetic data.

python -m benchmarks.report [--images N] [--concepts N]
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import sparse

import cdk_dask
from benchmarks.tables import cpu_seconds
from cdk_dask.annotations import Annotations
from cdk_dask.reporting import report
from cdk_dask.tags import TagLists

DISTINCT_PICTURES, TRAINING_IMAGES = 3000, 400


def draw_pictures(folder: Path, ids: list[str], random: np.random.Generator) -> None:
    """Blurred noise, which compresses worse than photos do. Most files are links to others."""
    folder.mkdir()
    for row, name in enumerate(ids):
        if row < DISTINCT_PICTURES:
            Image.fromarray(random.integers(0, 256, (30, 40, 3), np.uint8)).resize((320, 240)).save(
                folder / name
            )
        else:
            (folder / name).hardlink_to(folder / ids[row % DISTINCT_PICTURES])


def make_stores(folder: Path, ids: list[str], tags: TagLists, random: np.random.Generator) -> dict[str, Any]:
    """The report reads the model's concepts and never its weights, so a few images train it."""
    features, few = random.random((len(ids), 4), np.float32), slice(TRAINING_IMAGES)
    with cdk_dask.connect(inline=True):
        small = cdk_dask.ingest(folder / "small", {"view": features[few]}, ids=ids[few], tags=tags.take(few))
        return {
            "model": cdk_dask.train(small, tags.vocabulary, folder / "model", run=1, folds=1),
            "collection": cdk_dask.ingest(folder / "collection", {"view": features}, ids=ids, tags=tags),
        }


def measure(folder: Path, images: int, concepts: int) -> None:
    random = np.random.default_rng(0)
    ids, names = [f"{row:07}.jpg" for row in range(images)], [f"concept{n}" for n in range(concepts)]
    scores = random.random((images, concepts), np.float32)
    annotations = Annotations(ids, names, scores, scores > 0.97)
    tags = TagLists(names, sparse.csr_array(random.random(scores.shape, np.float32) < 0.03))
    draw_pictures(folder / "pictures", ids, random)
    whole = make_stores(folder, ids, tags, random) | {"images": folder / "pictures"}
    some = dict(zip(ids, tags.take(slice(2000)).to_lists(), strict=False))

    out, sort = folder / "report.html", cpu_seconds(lambda: np.argsort(scores, axis=0))
    print(f"{images:,} images, {concepts:,} concepts")
    for title, options in {
        "annotations alone": {},
        "with stores and pictures": whole,
        f"and a truth of {len(some):,} images": whole | {"truth": some},
        "and a truth of every image": whole | {"truth": tags},
    }.items():
        seconds = cpu_seconds(lambda options=options: report(annotations, out, overwrite=True, **options))
        megabytes = out.stat().st_size / 1e6
        print(
            f"{title:<30}{megabytes:5.1f} MB{seconds:7.1f} CPU s{seconds / sort:6.1f} x the sort", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=250_000)
    parser.add_argument("--concepts", type=int, default=116)
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), **vars(parser.parse_args()))
