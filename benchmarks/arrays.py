"""The store's arrays against plain Zarr with a check for missing chunks, in processor time.

python benchmarks/arrays.py [ROWS]
"""

import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import zarr

from cdk_dask.store import Array, Folder

CHUNKS = (4096, 256)


def plain_read(path, rows, columns):
    array = zarr.open_array(path, mode="r")
    spans = [range(s.start // n, -(-s.stop // n)) for s, n in zip((rows, columns), array.chunks, strict=True)]
    assert all((path / f"c/{i}/{j}").exists() for i, j in product(*spans))
    return array[rows, columns]


def plain_write(path, values):
    zarr.open_array(path, mode="r+").with_config({"write_empty_chunks": True})[:] = values


def seconds(action, repeats):
    action()
    started = time.process_time()
    for _ in range(repeats):
        action()
    return (time.process_time() - started) / repeats


def compare(name, values, chunks, repeats):
    with tempfile.TemporaryDirectory() as scratch:
        folder, path = Folder.at(scratch) / "a", Path(scratch, "a")
        array = Array.planned(folder, values.shape, values.dtype, chunks).declare()
        whole = tuple(slice(0, n) for n in values.shape)
        pairs = {
            "write": (lambda: array.__setitem__(whole, values), lambda: plain_write(path, values)),
            "read": (lambda: Array.open(folder)[whole], lambda: plain_read(path, *whole)),
        }
        for verb, actions in pairs.items():
            ours, plain = (seconds(action, repeats) for action in actions)
            print(
                f"{verb} {name}: {1e3 * ours:.2f} ms, plain Zarr {1e3 * plain:.2f} ms (x{plain / ours:.1f})"
            )


if __name__ == "__main__":
    rows, random = int(sys.argv[1]) if sys.argv[1:] else 16384, np.random.default_rng(0)
    compare("histograms", random.poisson(0.3, (rows, 1024)).astype(np.uint16) * 200, CHUNKS, 3)
    compare("a Gram block", random.random((2048, 2048), np.float32), (1024, 1024), 5)
    compare("a small array", random.random((10, 100), np.float32), None, 50)
