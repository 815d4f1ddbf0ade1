"""How quickly an answer shows its effect, on a run of synthetic embeddings.

python -m benchmarks.preview DIR [--images 250000] [--columns 768]

The run is that of `benchmarks.app`, and is made in DIR unless it is there.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from benchmarks.app import make_run
from cdk_dask.api.preview import Preview
from cdk_dask.run_folder.folder import RunFolder


def measure(folder):
    run, started = RunFolder(folder).open(), time.perf_counter()
    preview = Preview(run.model, run.collection, run.scores)
    preview.prepare()
    print(f"{len(run.scores):,} images were scored once in {time.perf_counter() - started:.1f} s.")
    random, times = np.random.default_rng(0), {}
    scores, started = random.random(len(run.scores), np.float32), time.perf_counter()
    np.argsort(scores, kind="stable")
    sort = time.perf_counter() - started
    for column in range(0, len(run.scores.concepts), 20):
        for turn in range(45):
            before = preview.scores(column)[1]
            kind = ("asked", "picked No", "picked Yes")[turn % 3]
            if kind == "asked":
                [(row, _)], present = preview.next(1, column), random.random() < 0.5
            else:
                present = kind == "picked Yes" or not before.any()
                row = int(random.choice(np.flatnonzero(before != present)))
            started = time.perf_counter()
            preview.answer(row, column, present, kind == "asked")
            np.flatnonzero(preview.scores(column)[1] != before)
            times.setdefault(kind, []).append(time.perf_counter() - started)
    print(f"{'':<28}{'median ms':>10}{'worst ms':>10}{'median / sorting one concept':>30}")
    for kind, each in times.items():
        print(f"{kind:<28}{1e3 * np.median(each):10.0f}{1e3 * max(each):10.0f}{np.median(each) / sort:30.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=250_000)
    parser.add_argument("--columns", type=int, default=768)
    arguments = parser.parse_args()
    if not (arguments.folder / "run").exists():
        make_run(**vars(arguments))
    measure(arguments.folder / "run")
