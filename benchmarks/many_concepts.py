"""Time and memory with thousands of concepts, on synthetic embeddings. It says nothing of quality.

    python -m benchmarks.many_concepts --images 20000 --concepts 5000
    python -m benchmarks.many_concepts --images 250000 --concepts 1250,5000 --keep-scores 20

Each number of concepts gets one `run`. `--also` then times other commands on its result.
"""

import argparse
import json
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.watch import command

TRUE_CONCEPTS, TAGGED_SHARE, OTHER_WORDS, JUDGED_IMAGES = 3, 0.6, 20_000, 20_000
OTHERS = {
    "evaluate": lambda annotations, first: ["evaluate", annotations, "--truth", "truth.parquet", "--partial"],
    "report": lambda annotations, first: [
        "report",
        "result",
        "--truth",
        "truth.parquet",
        "--out",
        "page.html",
    ],
    "review": lambda annotations, first: ["review", "result/model", "result/collection"],
    "search": lambda annotations, first: ["search", "result/model", "result/collection", first],
}


def word(prefix, number):
    return prefix + "".join("bcdfghjklmnpqrtvwxz"[number // 19**place % 19] + "a" for place in range(4))


def generate(folder, images, concepts, columns):
    """An embedding is the sum of its concepts' directions, and noise. Some concepts are far commoner."""
    random, names = np.random.default_rng(0), np.array([word("co", number) for number in range(concepts)])
    shares = 1 / (np.arange(concepts) + 50)
    true = random.choice(concepts, (images, TRUE_CONCEPTS), p=shares / shares.sum())
    directions = random.standard_normal((concepts, columns), np.float32)
    features = np.lib.format.open_memmap(folder / "features.npy", "w+", np.float32, (images, columns))
    for first in range(0, images, 4096):
        signal = directions[true[first : first + 4096]].sum(axis=1)
        features[first : first + 4096] = signal + 2 * random.standard_normal(signal.shape, np.float32)
    features.flush()
    others = np.array([word("no", n) for n in range(OTHER_WORDS)])[
        random.integers(OTHER_WORDS, size=(images, 2))
    ]
    named = random.random(true.shape) < TAGGED_SHARE
    tags = [[*names[own[kept]], *more] for own, kept, more in zip(true, named, others, strict=True)]
    ids = [str(row) for row in range(images)]
    pd.DataFrame({"id": ids, "tags": tags}).to_parquet(folder / "tags.parquet")
    truth = pd.DataFrame({"id": ids, "concepts": names[true].tolist()})
    truth.head(JUDGED_IMAGES).to_parquet(folder / "truth.parquet")
    (folder / "concepts.txt").write_text("\n".join(names))
    return names


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--concepts", default="5000", help="with commas, to see how the time grows")
    parser.add_argument("--columns", type=int, default=768)
    parser.add_argument("--also", default="", help=f"with commas, of: {', '.join(OTHERS)}")
    arguments, of_run = parser.parse_known_args()  # the rest goes to `run`
    for concepts in map(int, arguments.concepts.split(",")):
        with tempfile.TemporaryDirectory() as name, chdir(name):
            names = generate(Path(), arguments.images, concepts, arguments.columns)
            inputs = ["--features", "features.npy", "--tags", "tags.parquet", "--concepts", "concepts.txt"]
            usage = command("run", *inputs, "--out", "result", "--json", *of_run)
            print(f"{arguments.images:,} x {arguments.columns} x {concepts:,} concepts: run {usage}")
            seconds = json.loads(Path("result/run.json").read_text())["seconds"]
            seconds["start and report"] = usage.seconds - sum(seconds.values())
            print("  " + ", ".join(f"{stage} {value:.1f}" for stage, value in seconds.items()), flush=True)
            for other in filter(None, arguments.also.split(",")):
                line = OTHERS[other](json.loads(usage.output)["annotations"], names[0])
                print(f"  {other} {command(*line)}", flush=True)


if __name__ == "__main__":
    main()
