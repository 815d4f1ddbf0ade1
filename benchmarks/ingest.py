"""Ingest against a plain NumPy parser (.feat.gz) and a plain copy (.npy), and one query. All synthetic.

python -m benchmarks.ingest [--rows 20000] [--gigabytes 2] [--folder DIR]
"""

import argparse
import gzip
import multiprocessing
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import cdk_dask

WIDTH = 5000
DISTINCT_ROWS = 500  # repeated, but further apart than gzip can see


def histograms() -> np.ndarray:
    """Bags of 2,000 visual words: about a quarter of each row is not zero."""
    rng = np.random.default_rng(0)
    return rng.multinomial(2000, rng.dirichlet(np.ones(WIDTH)), DISTINCT_ROWS)


def write_feat(path: Path, rows: int) -> None:
    lines = [
        f"{np.count_nonzero(row)} "
        + " ".join(f"{column} {row[column]}" for column in row.nonzero()[0])
        + "\n"
        for row in histograms()
    ]
    repeats, rest = divmod(rows, DISTINCT_ROWS)
    member = gzip.compress("".join(lines).encode(), 6)
    with path.open("wb") as file:
        file.write(gzip.compress(f"{rows} {WIDTH}\n{''.join(lines[:rest])}".encode(), 6))
        file.writelines(member for _ in range(repeats))


def write_npy(path: Path, rows: int) -> None:
    block = histograms().astype("<f4")
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, WIDTH)}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(block[: rows - start].tobytes() for start in range(0, rows, DISTINCT_ROWS))


def plain_parse(path: Path) -> np.ndarray:
    with gzip.open(path, "rt") as file:
        matrix = np.zeros([int(number) for number in next(file).split()], np.float32)
        for row, line in enumerate(file):
            numbers = np.array(line.split(), dtype=np.float32)
            matrix[row, numbers[1::2].astype(int)] = numbers[2::2]
    return matrix


def ingest(features: Path) -> None:
    cdk_dask.ingest(features.parent / "out" / "collection", features={"view": features})


def command(features: Path) -> None:
    """Python's start-up and imports included."""
    arguments = ["--quiet", "ingest", features.parent / "out" / "collection", "--features", features]
    subprocess.run([sys.executable, "-m", "cdk_dask", *arguments], check=True, stdout=subprocess.DEVNULL)


def copy(path: Path) -> None:
    shutil.copyfile(path, path.parent / "out" / "copy")


def seconds(job: Callable[[Path], object], path: Path, repeats: int) -> float:
    """The best of several runs, so that neither side pays for compiling or for a cold file."""
    times = []
    for _ in range(repeats):
        (path.parent / "out").mkdir()
        start = time.perf_counter()
        job(path)
        times.append(time.perf_counter() - start)
        shutil.rmtree(path.parent / "out")
    return min(times)


def _ingest_and_measure(path: Path) -> float:
    seconds(ingest, path, 1)
    if sys.platform == "linux":  # there, ru_maxrss would carry over the parent's peak
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def peak_mebibytes(path: Path) -> float:
    """Of a new process that ingests the file; a call from Python runs its workers as threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_ingest_and_measure, path).result()


def one_image_milliseconds(folder: Path) -> float:
    """The median, for a loaded model of the default recipe: 500 training images and 20 concepts."""
    rows, concepts = histograms(), [f"concept{letter}" for letter in "abcdefghijklmnopqrst"]
    tags = np.random.default_rng(0).choice(concepts, (len(rows), 3)).tolist()
    model = cdk_dask.train(cdk_dask.ingest(folder / "few", rows, tags=tags), concepts, folder / "model")
    calls = timeit.repeat(lambda: model.annotate(rows[:1] + 1, tags=tags[:1]), number=1, repeat=21)
    return 1000 * float(np.median(calls))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000, help="of the smaller .feat.gz; the larger has 4x")
    parser.add_argument("--gigabytes", type=float, default=2.0, help="of the .npy file")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--folder", help="where the temporary files go")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        small, large, npy = (Path(folder, name) for name in ("small.feat.gz", "large.feat.gz", "view.npy"))
        write_feat(small, options.rows)
        write_feat(large, 4 * options.rows)
        ours, whole, plain = (seconds(job, small, options.repeats) for job in (ingest, command, plain_parse))
        print(f".feat.gz, {options.rows:,} x {WIDTH:,}: ingest {ours:.2f} s, plain parser {plain:.2f} s")
        print(f"  ingest is {plain / ours:.1f} times as fast; as a command, {plain / whole:.1f}")
        low, high = peak_mebibytes(small), peak_mebibytes(large)
        print(f"  peak memory {low:.0f} MiB; with 4 times the rows {high:.0f} MiB ({high / low:.2f} times)")
        write_npy(npy, max(1, int(options.gigabytes * 1e9 / (4 * WIDTH))))
        ours, whole, plain = (seconds(job, npy, options.repeats) for job in (ingest, command, copy))
        print(f".npy, {npy.stat().st_size / 1e9:.2f} GB of float32: ingest {ours:.2f} s, copy {plain:.2f} s")
        print(f"  ingest takes {ours / plain:.1f} times as long; as a command, {whole / plain:.1f}")
        print(f"annotating one image with a loaded model: {one_image_milliseconds(Path(folder)):.1f} ms")


if __name__ == "__main__":
    main()
