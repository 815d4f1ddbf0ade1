"""The default recipe from pixels, with regions and without.

    python -m benchmarks.regions DATA WORK_DIR [--sets coco nuswide] [--left-out]

Each DATA/SET holds images/, tags.csv or captions.csv, truth.csv and concepts.txt. Its pictures are described
once, into WORK_DIR/SET. A cell is MAP by image / MAP by concept / MF-samples, on the set's own images.
`--left-out` scores each set with the constants that do best on the others.
"""

import argparse
import logging
import shutil
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import cdk_dask
from cdk_dask.descriptors.embedding import DEFAULT_MODEL
from cdk_dask.recipe import regions

SETS = ("coco", "mirflickr-1k", "nuswide", "fashion", "posters", "aerial")
CONSTANTS = {"WEIGHT": (0.45, 0.6, 0.75), "MEAN_SLOPE": (0.1, 0.3)}


def words_of(folder: Path) -> dict[str, Path]:
    kind = "captions" if (folder / "captions.csv").exists() else "tags"
    return {kind: folder / f"{kind}.csv"}


def measures(folder: Path, collection: cdk_dask.Collection) -> np.ndarray:
    with TemporaryDirectory() as scratch:
        model = cdk_dask.train(collection, folder / "concepts.txt", f"{scratch}/model", inline=True)
        found = cdk_dask.evaluate(cdk_dask.annotate(model, collection, inline=True), folder / "truth.csv")
    return 100 * np.array([found.map_by_image, found.map_by_concept, found.mf_samples])


def cell(values: np.ndarray) -> str:
    return " / ".join(f"{value:.1f}" for value in values)


def print_row(folder: Path, described: cdk_dask.Collection, scratch: Path) -> None:
    """Without regions is the same embeddings alone, which is what `--regions 0` stores."""
    pooled = {"features": described.arrays()[0].vectors(), "ids": described.ids, "embedded_by": DEFAULT_MODEL}
    untagged = scratch / "untagged"
    collections = [
        cdk_dask.ingest(scratch / "pooled", **pooled, **words_of(folder), inline=True),
        described,
        cdk_dask.ingest(scratch / "pooled-untagged", **pooled, inline=True),
        cdk_dask.ingest(
            shutil.copytree(described, untagged), tags=dict.fromkeys(described.ids, []), replace_tags=True
        ),
    ]
    print(
        f"| `{folder.name}` |",
        " | ".join(cell(measures(folder, each)) for each in collections),
        "|",
        flush=True,
    )


def print_left_out(described: dict[Path, cdk_dask.Collection]) -> None:
    choices = [dict(zip(CONSTANTS, values, strict=True)) for values in product(*CONSTANTS.values())]
    results = np.empty((len(choices), len(described), 3))
    for row, constants in zip(results, choices, strict=True):
        with patch.multiple(regions, **constants):
            row[:] = [measures(*each) for each in described.items()]
    for number, folder in enumerate(described):
        best = np.delete(results, number, axis=1).mean(axis=(1, 2)).argmax()
        print(f"| `{folder.name}` | {cell(results[best, number])} | {choices[best]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--left-out", action="store_true")
    options = parser.parse_args()
    logging.getLogger("cdk_dask").setLevel(logging.ERROR)
    described = {}
    for folder in (options.data / name for name in options.sets):
        if not (store := options.work / folder.name).exists():
            cdk_dask.ingest(store, images=folder / "images", embed=DEFAULT_MODEL, **words_of(folder))
        described[folder] = cdk_dask.Collection(store)
    if options.left_out:
        print_left_out(described)
        return
    print("| data | `--regions 0` | with regions | no tags, `--regions 0` | no tags, with regions |")
    for folder, collection in described.items():
        with TemporaryDirectory() as scratch:
            print_row(folder, collection, Path(scratch))


if __name__ == "__main__":
    main()
