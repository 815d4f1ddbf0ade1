"""Training on many embeddings, beside five-fold logistic regression. The data are synthetic.

python -m benchmarks.embeddings WORK_DIR [--images 250000] [--sample 2]

The peer has the embeddings in memory and every core, and is timed on `--sample` concepts and scaled up.
What this writes in WORK_DIR is deleted at the end.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from threadpoolctl import threadpool_limits

import cdk_dask
from benchmarks.watch import command

COLUMNS, CONCEPTS, KEYWORDS = 768, 116, 20_000


def generate(images: int) -> tuple[np.ndarray, np.ndarray, list[list[str]]]:
    """Unit vectors whose spectrum falls as a real embedding's does, the tag labels, and each image's tags."""
    random = np.random.default_rng(0)
    truth = random.random((images, CONCEPTS), np.float32) < np.geomspace(0.15, 0.002, CONCEPTS)
    vectors = random.standard_normal((images, COLUMNS), np.float32)
    vectors += truth.astype(np.float32) @ (0.15 * random.standard_normal((CONCEPTS, COLUMNS), np.float32))
    vectors += 0.5
    vectors *= np.arange(10, COLUMNS + 10, dtype=np.float32) ** -0.5
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    labels = truth & (random.random(truth.shape, np.float32) < 0.4)
    chatter = (KEYWORDS ** random.random((images, 6))).astype(int)
    tags = [
        [*(f"thing{n}" for n in np.flatnonzero(row)), *(f"word{n}" for n in words)]
        for row, words in zip(labels, chatter.tolist(), strict=True)
    ]
    return vectors, labels, tags


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--images", type=int, default=250_000)
    parser.add_argument("--sample", type=int, default=2)
    arguments = parser.parse_args()
    vectors, labels, tags = generate(arguments.images)
    with tempfile.TemporaryDirectory(dir=arguments.work) as name:
        folder = Path(name)
        (folder / "concepts.txt").write_text("\n".join(f"thing{n}" for n in range(CONCEPTS)))
        cdk_dask.ingest(folder / "collection", vectors, tags=tags)
        places = ("--concepts", folder / "concepts.txt", "--model", folder / "model")
        usage = command("train", folder / "collection", *places, disk=folder)
        stages = cdk_dask.Model(folder / "model").manifest.seconds
    print(f"train: {usage}\nseconds by stage: {', '.join(f'{n} {s:.0f}' for n, s in stages.items())}")

    started = time.perf_counter()
    with threadpool_limits(os.cpu_count()):
        for column in ((np.arange(arguments.sample) + 0.5) * CONCEPTS / arguments.sample).astype(int):
            model = LogisticRegression(max_iter=1000)
            cross_val_predict(model, vectors, labels[:, column], cv=5, method="predict_proba")
    seconds = (time.perf_counter() - started) * CONCEPTS / arguments.sample
    print(
        f"logistic regression: {seconds:.0f} s for all; train is {seconds / usage.seconds:.1f} times as fast"
    )


if __name__ == "__main__":
    main()
