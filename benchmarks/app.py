"""How quickly the app starts and answers, on synthetic embeddings of 116 concepts.

python -m benchmarks.app DIR [--images 250000] [--columns 768]

The first call makes a run in DIR, with ten answers a concept that wait to be applied. Later calls reuse it.
"""

import argparse
import json
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

import cdk_dask
from benchmarks.synthetic import NAMES, generate
from cdk_dask.answers.log import ANSWERS, AnswerLog


def make_run(folder, images, columns):
    generate(folder, images, widths=(columns,))
    vectors = np.log1p(np.load(folder / "view0.npy"))
    np.save(folder / "view0.npy", vectors - vectors.mean(axis=0, dtype=np.float32).astype(vectors.dtype))
    tables = {"ids": folder / "ids.txt", "tags": folder / "tags.csv", "concepts": folder / "concepts.txt"}
    cdk_dask.run(folder / "view0.npy", **tables, out=folder / "run", format="parquet")
    log, random = AnswerLog(folder / "run" / ANSWERS), np.random.default_rng(0)
    for name in NAMES * 10:
        log.append(f"s0-{random.integers(images)}", name, bool(random.random() < 0.2))


def measure(url, started):
    connection, times = HTTPConnection(url.netloc), {}

    def call(title, action, **arguments):
        before = time.perf_counter()
        connection.request("POST", f"{url.path}api/{action}", json.dumps(arguments))
        response = connection.getresponse()
        body = response.read()
        assert response.status == 200, body
        times.setdefault(title, []).append(time.perf_counter() - before)
        return json.loads(body)

    images = call("overview", "overview")["images"]
    question = call("first question", "questions", count=2)[0]
    print(
        f"{images:,} images. The first question came {time.perf_counter() - started:.2f} s after the start."
    )
    call("list of concepts", "concepts")
    for turn in range(20):
        call(
            "save an answer", "answer", id=question["id"], concept=question["concept"], present=turn % 2 == 0
        )
        question = call("next question", "questions", count=2)[0]
        for kind in ("assigned", "others"):
            call("page of a concept", "concept", name=NAMES[5 * turn], kind=kind, lowest_first=False, seen=[])
    call("a photo", "photo", id=question["id"])
    call("its reasons", "reasons", id=question["id"], concept=question["concept"])
    call("photos by name", "named", text="s0-12")
    call("start a check", "audit")

    scores, before = np.random.default_rng(0).random(images, np.float32), time.perf_counter()
    np.argsort(scores, kind="stable")
    sort = time.perf_counter() - before
    print(f"{'':<20}{'median ms':>10}{'worst ms':>10}{'median / sorting one concept':>30}")
    for title, each in times.items():
        print(
            f"{title:<20}{1e3 * np.median(each):10.0f}{1e3 * max(each):10.0f}{np.median(each) / sort:30.1f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=250_000)
    parser.add_argument("--columns", type=int, default=768)
    arguments = parser.parse_args()
    if not (arguments.folder / "run" / ANSWERS).exists():
        make_run(**vars(arguments))
    started, command = (
        time.perf_counter(),
        [sys.executable, "-m", "cdk_dask", "serve", arguments.folder / "run"],
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(server.stdout.readline().split()[1])
            print(f"The address came after {time.perf_counter() - started:.2f} s.")
            measure(address, started)
        finally:
            server.terminate()
