"""Ingest the same pictures from a folder, from tars and from Parquet, and compare the times and the features.

python -m benchmarks.shards PICTURES [--images 3000] [--views colour,texture]

The JPEGs of the folder PICTURES are repeated as often as needed.
"""

import argparse
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import cdk_dask
from tests.images.shards import write_layouts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--images", type=int, default=3000)
    parser.add_argument("--views", default="colour,texture")
    options = parser.parse_args()
    files = islice(cycle(sorted(options.pictures.rglob("*.jpg"))), options.images)
    samples = [(file.read_bytes(), [f"tag {number % 50}"]) for number, file in enumerate(files)]
    with tempfile.TemporaryDirectory() as place, cdk_dask.connect():
        warm_up = write_layouts(Path(place, "warm-up"), samples[:64], 16)
        cdk_dask.ingest(f"{place}/warm-up.zarr", images=warm_up["parquet"], views=options.views)
        seconds, features = {}, {}
        for name, folder in write_layouts(Path(place), samples, 1000).items():
            started = time.perf_counter()
            collection = cdk_dask.ingest(f"{folder}.zarr", images=folder, views=options.views)
            seconds[name] = time.perf_counter() - started
            features[name] = np.hstack(
                [np.asarray(collection.features(view.name)) for view in collection.views]
            )
            same = np.array_equal(features[name], features["folder"])
            ratio = seconds[name] / seconds["folder"]
            print(f"{name}: {seconds[name]:.1f} s, {ratio:.2f} of the folder's; same features: {same}")


if __name__ == "__main__":
    main()
