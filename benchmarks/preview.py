"""How quickly an answer shows its effect, on a run of synthetic embeddings.

python -m benchmarks.preview DIR [--images 250000] [--columns 768]

The run is that of `benchmarks.app`, and is made in DIR unless it is there.
"""

import time

import numpy as np

from benchmarks.app import chosen_run, print_times
from cdk_dask.api.preview import Preview
from cdk_dask.run_folder.folder import RunFolder


def measure(folder):
    run, started = RunFolder(folder).open(), time.perf_counter()
    preview = Preview(run.model, run.collection, run.scores)
    preview.prepare()
    print(f"{len(run.scores):,} images were scored once in {time.perf_counter() - started:.1f} s.")
    random, times = np.random.default_rng(0), {}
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
    print_times(times, len(run.scores))


if __name__ == "__main__":
    measure(chosen_run(__doc__))
