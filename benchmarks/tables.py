"""Reading tags and writing annotations, beside plain pandas in the same run, on synthetic tables.

python -m benchmarks.tables [--images N]
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from cdk_dask.annotations import Annotations
from cdk_dask.api.evaluate import evaluate
from cdk_dask.readers.annotation_files import open_annotations
from cdk_dask.readers.tables import read_tags
from cdk_dask.tags import TagLists
from cdk_dask.writers import open_writer

TAGS_AN_IMAGE, VOCABULARY, CONCEPTS = 20, 100_000, 116


def read_annotations(path, concepts=None):
    return open_annotations(path, concepts)[:]


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def show(job: str, ours: Callable[[], object], plain: Callable[[], object] | None = None) -> None:
    seconds = cpu_seconds(ours)
    ratio = f"{cpu_seconds(plain) / seconds:6.1f} x pandas' speed" if plain else ""
    print(f"{job:<26}{seconds:6.2f} CPU s{ratio}", flush=True)


def time_tags(folder: Path, ids: list[str], random: np.random.Generator) -> None:
    words = np.array([f"tag{number}" for number in range(VOCABULARY)], object)
    tags = words[(VOCABULARY * random.random((len(ids), TAGS_AN_IMAGE)) ** 3).astype(int)]
    wide, long = folder / "wide.csv", folder / "long.csv"
    with wide.open("w") as by_image, long.open("w") as by_tag:
        by_image.write("id,tags\n")
        by_tag.write("id,tag\n")
        for image, row in zip(ids, tags, strict=True):
            by_image.write(f"{image},{';'.join(row)}\n")
            by_tag.write("".join(f"{image},{tag}\n" for tag in row))
    show(
        "tags, a row an image",
        lambda: read_tags(wide),
        lambda: TagLists.from_lists(pd.read_csv(wide).tags.str.split(";")),
    )
    show(
        "tags, a row a tag",
        lambda: read_tags(long),
        lambda: TagLists.from_lists(pd.read_csv(long).groupby("id").tag.agg(list)),
    )


def time_annotations(folder: Path, ids: list[str], random: np.random.Generator) -> None:
    scores = random.standard_normal((len(ids), CONCEPTS), np.float32)
    result = Annotations(ids, [f"concept{number}" for number in range(CONCEPTS)], scores, scores > 1.7)

    def write(name: str) -> None:
        with open_writer(folder / name, None, result.concepts) as writer:
            writer.write(result)

    show("write CSV", lambda: write("a.csv"), lambda: result.scores_frame().to_csv(folder / "plain.csv"))
    show("write Parquet", lambda: write("a.parquet"))
    show("write a run file", lambda: write("a.res"))
    show("read CSV", lambda: read_annotations(folder / "a.csv"), lambda: pd.read_csv(folder / "a.csv"))
    show("read Parquet", lambda: read_annotations(folder / "a.parquet"))
    show("read a run file", lambda: read_annotations(folder / "a.res", result.concepts))
    truth = read_tags(result.to_frame())
    show("evaluate", lambda: evaluate(result, truth))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=250_000)
    ids = [f"image{number:011}" for number in range(parser.parse_args().images)]
    with tempfile.TemporaryDirectory() as folder:
        time_tags(Path(folder), ids, np.random.default_rng(0))
        time_annotations(Path(folder), ids, np.random.default_rng(0))


if __name__ == "__main__":
    main()
