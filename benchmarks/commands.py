"""Every command and Python verb, on a small and a large synthetic input; then the start-up times.

python -m benchmarks.commands WORK_DIR [--corel5k DIR]

A command starts Python and a cluster. The verbs share one cluster in a process that is already warm.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np

import cdk_dask
from benchmarks.synthetic import generate, input_options
from benchmarks.watch import best_time

SIZES, WIDTHS = (700, 20_000), (130, 700, 1500)
INPUTS = {"features": [f"view{n}.npy" for n in range(len(WIDTHS))], "ids": "ids.txt", "tags": "tags.csv"}
CONCEPTS = "--concepts concepts.txt"
# The command's arguments, and the verb that does the same. `{}` is the inputs.
STEPS = {
    "labels": (f"--tags tags.csv {CONCEPTS}", lambda: cdk_dask.labels("tags.csv", "concepts.txt")),
    "ingest": ("c {}", lambda: cdk_dask.ingest("c2", **INPUTS)),
    "train": (f"c {CONCEPTS} --model m", lambda: cdk_dask.train("c", "concepts.txt", "m2")),
    "annotate": ("m new --out a.csv", lambda: cdk_dask.annotate("m", "new", out="a2.csv")),
    "evaluate": ("a.csv --truth other/truth.csv", lambda: cdk_dask.evaluate("a.csv", "other/truth.csv")),
    "report": ("a.csv --model m --out r.html", lambda: cdk_dask.report("a2.csv", "r2.html", model="m")),
    "review": ("m c --out v.csv", lambda: cdk_dask.review("m", "c", out="v2.csv")),
    "review --ask 100": ("m c --out q.csv", lambda: cdk_dask.review("m", "c", ask=100, out="q2.csv")),
    "concepts": ("worded --out draft.txt", lambda: cdk_dask.concepts("worded", out="draft2.txt")),
    "search": ("m c concept3", lambda: cdk_dask.search("m", "c", "concept3")),
    "explain": ("m c --id s7-5 --concept concept3", lambda: cdk_dask.explain("m", "c", "s7-5", "concept3")),
    "inspect": ("m --verify", lambda: cdk_dask.inspect("m").verify()),
    "drop": ("m concept4", lambda: cdk_dask.drop_concepts("m2", "concept3")),
    "train --add": ("c --concepts one.txt --model m", lambda: cdk_dask.train("c", "one.txt", "m2", add=True)),
    "gram": ("c --iterations 0", lambda: cdk_dask.gram("c2", iterations=0)),
    "run": (f"{{}} {CONCEPTS} --out o", lambda: cdk_dask.run(**INPUTS, concepts="concepts.txt", out="o2")),
    "sweep --run 1 --run 3": (
        f"c {CONCEPTS} --truth truth.csv",
        lambda: cdk_dask.sweep("c", "concepts.txt", "truth.csv", run=[1, 3]),
    ),
}


def python(*arguments, repeats=1):
    line = [sys.executable, *map(str, arguments)]
    return best_time(lambda: subprocess.run(line, check=True, capture_output=True), repeats)


def command(*arguments, repeats=1):
    return python("-m", "cdk_dask", *arguments, repeats=repeats)


def every_step(images):
    generate(".", images, seed=7, widths=WIDTHS)
    generate("other", images, seed=8, widths=WIDTHS)
    command("ingest", "new", *input_options(Path("other")))
    # A draft leaves out words with digits, as cameras' names have.
    rows = [line.partition(",") for line in Path("tags.csv").read_text().splitlines()[1:]]
    letters = str.maketrans("0123456789", "bdfgklmnpt")
    words = {image: tags.translate(letters).split(";") for image, _, tags in rows}
    cdk_dask.ingest("worded", **INPUTS | {"tags": words})
    Path("one.txt").write_text("word40")
    inputs = " ".join(map(str, input_options(Path())))
    by_command = [command(*f"{name} {line.format(inputs)}".split()) for name, (line, _) in STEPS.items()]
    with cdk_dask.connect():
        by_verb = [best_time(verb, 1) for _, verb in STEPS.values()]
    model, row = (
        cdk_dask.Model("m"),
        {f"view{n}": np.load(f"other/view{n}.npy")[:1] for n in range(len(WIDTHS))},
    )
    times = [
        best_time(lambda: cdk_dask.annotate(model, row, tags=[["word3", "word9"]]), 1) for _ in range(21)
    ]
    print(
        f"one image, model of {images:,}: first {times[0] * 1e3:.0f} ms, then {np.median(times) * 1e3:.0f} ms"
    )
    return by_command, by_verb


def corel5k(data):
    def inputs(part):
        views = [word for view in sorted((data / part).glob("features/*")) for word in ("--features", view)]
        return [*views, "--ids", data / part / "ids.txt"]

    started = time.perf_counter()
    command("ingest", "corel", *inputs("train"), "--tags", data / "train/tags.csv")
    command("train", "corel", "--concepts", data / "concepts.txt", "--model", "corel-model")
    command("annotate", "corel-model", *inputs("test"), "--out", "corel.csv")
    print(f"corel5k ingest, train and annotate: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--corel5k", type=lambda text: Path(text).resolve())
    parser.add_argument("--sizes", type=int, nargs="*", default=SIZES)
    arguments, columns = parser.parse_args(), []
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory(dir=arguments.work) as folder, chdir(folder):
            columns += every_step(size)
    print(
        "seconds", *(f"{size:,}: {way}" for size in arguments.sizes for way in ("command", "verb")), sep=" | "
    )
    for name, *seconds in zip(STEPS, *columns, strict=True):
        print(f"`{name}`", *(f"{value:.2f}" for value in seconds), sep=" | ")
    print(f"--help: {command('--help', repeats=5):.2f} s")
    print(f"import: {python('-c', 'import cdk_dask', repeats=5):.2f} s")
    with tempfile.TemporaryDirectory(dir=arguments.work) as folder, chdir(folder):
        print(f"demo: {command('demo'):.1f} s")
        if arguments.corel5k:
            corel5k(arguments.corel5k)
