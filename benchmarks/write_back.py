"""How many keywords `write-back` adds, and how many of them are right, for tagged and untagged photos.

python -m benchmarks.write_back DATA [--sets nuswide] [--confidence 0.7 0.8 0.9]

Each set runs with all its tags, which gives the row for tagged photos, and with those of every second photo
taken away, which gives the row for untagged ones. A concept that is one of a photo's tags is not added.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cdk_dask
from benchmarks.real_data import print_heading, print_row
from benchmarks.truth import truth_matrix
from cdk_dask.archive.write_back import confident
from cdk_dask.descriptors.embedding import DEFAULT_MODEL


def measure(folder: Path, views: str, levels: list[float | None]) -> None:
    ids = (folder / "ids.txt").read_text().split()
    inputs: dict[str, Any] = {"features": folder / "siglip2.npy", "ids": ids, "embedded_by": DEFAULT_MODEL}
    if views == "hand-made":
        inputs = {"images": folder / "images", "embed": "none"}
    text = "tags" if (folder / "tags.csv").exists() else "captions"
    table = pd.read_csv(folder / f"{text}.csv", dtype=str, keep_default_na=False)
    with tempfile.TemporaryDirectory() as place:
        cdk_dask.ingest(f"{place}/collection", **inputs)
        for photos, kept in (("tagged", table), ("untagged", table[::2])):
            collection = cdk_dask.ingest(f"{place}/collection", replace_tags=True, **{text: kept})
            with_text = set(kept["id"][kept.iloc[:, 1] != ""])
            rows = np.array([Path(id).stem in with_text for id in collection.ids]) == (photos == "tagged")
            model = cdk_dask.train(collection, folder / "concepts.txt", f"{place}/{photos}")
            found = cdk_dask.annotate(model, collection)
            truth = truth_matrix(folder / "truth.csv", found.ids, found.concepts)[0]
            own = [{tag.casefold() for tag in tags} for tags in collection.tags.to_lists()]
            is_new = np.array([[name.casefold() not in tags for name in found.concepts] for tags in own])
            for level in levels:
                added = (confident(found, collection.tags.tagged, level).assigned & is_new)[rows]
                right = float(truth[rows][added].mean()) if added.any() else "-"
                print_row(
                    folder.name,
                    views,
                    photos,
                    "default" if level is None else f"{level:g}",
                    int(rows.sum()),
                    int(added.sum()),
                    right,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--sets", nargs="+", default=["nuswide"])
    parser.add_argument(
        "--views", nargs="+", choices=["siglip2", "hand-made"], default=["siglip2", "hand-made"]
    )
    parser.add_argument("--confidence", nargs="+", type=float, default=[])
    options = parser.parse_args()
    print_heading("Keywords added", "data", "views", "photos", "confidence", "number", "keywords", "right")
    with cdk_dask.connect():
        for name in options.sets:
            for views in options.views:
                measure(options.data / name, views, [None, *options.confidence])


if __name__ == "__main__":
    main()
