"""The exact `gram` command on synthetic data: beside faiss, and on a matrix larger than the workers' memory.

python -m benchmarks.gram WORK_DIR

It needs 25 GB of disk. What it writes in WORK_DIR is deleted at the end.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

import cdk_dask
from benchmarks import peer
from benchmarks.synthetic import generate, input_options
from benchmarks.watch import command


def ingested(folder, images, widths):
    generate(folder / "data", images, widths=widths)
    command("ingest", folder / "collection", *input_options(folder / "data"))
    return folder / "collection"


def beside_faiss(folder, images=20_000):
    usage = command("gram", ingested(folder, images, [5000]), "--iterations", 0, disk=folder)
    seconds = peer.gram_seconds(folder / "data", images)
    print(f"K0 of {images:,} x 5,000: {usage}")
    print(
        f"=> {seconds / usage.seconds:.1f} x faiss, which takes {seconds:.0f} s (timed on 1,000 rows)",
        flush=True,
    )


def out_of_core(folder, images=40_000):
    collection = ingested(folder, images, [256, 576, 480, 5000])
    usage = command("gram", collection, "--workers", 2, "--memory", "3GB", disk=folder)
    print(f"K0 and two CDK iterations of {images:,} x 6,312, workers limited to 3 GB: {usage}", flush=True)
    stored, rows = cdk_dask.gram(collection), np.random.default_rng(0).choice(images, 4, replace=False)
    for name, kernel, direct in zip(
        ("K0", "CDK"), (stored.k0, stored.cdk), _direct(folder / "data", rows), strict=True
    ):
        entries = np.array([[kernel[i, j].compute() for j in rows] for i in rows])
        error = np.abs(entries / direct - 1).max()
        print(f"=> {name}: {direct.size} entries differ by at most {error:.0e} of their value")


def _direct(data, rows):
    """`K(2) = sum_k P^k K0 P'^k` at some rows and columns, from the files, by sorting each bin."""
    with (data / "tags.csv").open() as file:
        lists = [row["tags"].split(";") for row in csv.DictReader(file)]
    _, columns = np.unique(np.concatenate(lists), return_inverse=True)
    A = sparse.csr_array((np.ones(len(columns)), columns, np.cumsum([0, *map(len, lists)])))
    own = A.sum(axis=1)
    degrees = A @ A.sum(axis=0) - own
    weights = [np.eye(1, len(lists), row)[0] for row in rows]
    for earlier in range(2 * len(rows)):  # rows of P, then of P^2
        shared = A @ (A.T @ weights[earlier]) - own * weights[earlier]
        weights.append(np.divide(shared, degrees, out=np.zeros(len(lists)), where=degrees > 0))
    weights, products = np.array(weights), 0
    for values in np.ascontiguousarray(peer.histograms(data, slice(None)).T):
        # min(x, y) is the length of the steps that both x and y reach.
        order = np.argsort(-values)[: np.count_nonzero(values)]
        reach = weights[:, order].cumsum(axis=1)
        products += reach * -np.diff(values[order].astype(float), append=0) @ reach.T
    terms = [products[k : k + len(rows), k : k + len(rows)] for k in range(0, len(weights), len(rows))]
    return terms[0], sum(terms)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--shrink", type=int, default=1, help="divide the numbers of images by this")
    arguments = parser.parse_args()
    for part, images in ((beside_faiss, 20_000), (out_of_core, 40_000)):
        with tempfile.TemporaryDirectory(dir=arguments.work) as folder:
            part(Path(folder), images // arguments.shrink)
