"""From pixels: the rate of ingest, the cost of a large JPEG, and run 1's MAP.

    python -m benchmarks.pixels DATA [--parts rates large nuswide corel5k] [--views all]

DATA holds `nuswide` (images, tags.csv, truth.csv, splits.csv, concepts.txt) and `corel5k` (train, test,
concepts.txt).
"""

import argparse
import csv
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import cdk_dask
from cdk_dask import descriptors
from cdk_dask.annotations import Annotations
from cdk_dask.archive.photos import load_image

PARTS = ("rates", "large", "nuswide", "corel5k")


def print_rates(images: Path, scratch: Path) -> None:
    """The whole of `ingest`: starting the cluster, codebooks, decoding, describing and storing."""
    count = len(list(images.iterdir()))
    for title, views in (("default views", None), ("all seven views", "all")):
        start, processor = time.perf_counter(), time.process_time()
        cdk_dask.ingest(scratch / title, images=images, views=views, embed="none")
        rate, cost = count / (time.perf_counter() - start), (time.process_time() - processor) / count
        print(f"{title}: {rate:.0f} images a second; {1000 * cost:.1f} ms of processor time an image")


def print_large_ratio(images: Path, scratch: Path) -> None:
    """What a worker spends on a 12-megapixel JPEG beyond its thumbnail, over Pillow's draft decoding."""
    with Image.open(min(images.iterdir())) as photo:
        enlarged = np.asarray(photo.convert("RGB").resize((4000, 3000)))
    grain = np.random.default_rng(0).integers(-6, 7, (3000, 4000, 1), dtype=np.int16)
    picture = Image.fromarray((enlarged + grain).clip(0, 255).astype(np.uint8))
    picture.save(scratch / "large.jpg", quality=90)
    picture.reduce(16).save(scratch / "small.jpg", quality=90)
    views, sample = descriptors.DEFAULT_VIEWS, [np.asarray(picture.reduce(16))]
    codebooks = {v: descriptors.learn_codebook(v, sample, 0) for v in views if descriptors.needs_codebook(v)}

    def draft_decode(name: str) -> None:
        with Image.open(scratch / name) as image:
            image.draft("RGB", (1, 1))
            image.load()

    def describe(name: str) -> None:
        descriptors.describe([load_image(scratch, name, descriptors.LONGEST)], views, codebooks)

    seconds = []
    for work, name in [(draft_decode, "large.jpg"), (describe, "large.jpg"), (describe, "small.jpg")] * 20:
        start = time.process_time()
        work(name)
        seconds.append(time.process_time() - start)
    draft, large, small = np.median(np.reshape(seconds, (-1, 3)), axis=0)
    print(f"a 12-megapixel JPEG adds {(large - small) / draft:.2f} times its draft decoding")


def run_1(train: Path, tags: Path, concepts: Path, test: Path, views: str | None) -> Annotations:
    with TemporaryDirectory() as scratch:
        collection, model = f"{scratch}/collection", f"{scratch}/model"
        cdk_dask.ingest(collection, images=train, tags=tags, views=views, embed="none")
        cdk_dask.train(collection, concepts, model, run=1)
        return cdk_dask.annotate(model, images=test)


def five_splits(data: Path, scratch: Path, views: str | None) -> Annotations:
    """Train on four splits, codebooks included; annotate the fifth without its tags; pool the results."""
    with (data / "splits.csv").open(newline="") as file:
        splits = {row["id"]: row["split"] for row in csv.DictReader(file)}
    parts = []
    for held_out in sorted(set(splits.values())):
        train, test = scratch / f"train-{held_out}", scratch / f"test-{held_out}"
        train.mkdir()
        test.mkdir()
        for image in (data / "images").resolve().iterdir():
            ((test if splits[image.stem] == held_out else train) / image.name).symlink_to(image)
        parts.append(run_1(train, data / "tags.csv", data / "concepts.txt", test, views))
    return Annotations(
        [id for part in parts for id in part.ids],
        parts[0].concepts,
        np.concatenate([part.scores for part in parts]),
        np.concatenate([part.assigned for part in parts]),
    )


def print_map(title: str, annotations: Annotations, truth: Path) -> None:
    measures = cdk_dask.evaluate(annotations, truth)
    print(
        f"{title}, run 1: MAP by image {measures.map_by_image:.1%}, by concept {measures.map_by_concept:.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--views", choices=["all"], help="measure MAP with all seven views")
    options = parser.parse_args()
    nuswide, corel = options.data / "nuswide", options.data / "corel5k"
    with TemporaryDirectory() as scratch:
        if "rates" in options.parts:
            print_rates(nuswide / "images", Path(scratch))
        if "large" in options.parts:
            print_large_ratio(nuswide / "images", Path(scratch))
        if "nuswide" in options.parts:
            print_map("nuswide", five_splits(nuswide, Path(scratch), options.views), nuswide / "truth.csv")
        if "corel5k" in options.parts:
            inputs = (
                corel / name for name in ("train/images", "train/tags.csv", "concepts.txt", "test/images")
            )
            print_map("corel5k", run_1(*inputs, options.views), corel / "test/truth.csv")


if __name__ == "__main__":
    main()
