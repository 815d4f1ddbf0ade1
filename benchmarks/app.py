"""How quickly the app starts, and shows what an answer did, on synthetic embeddings of 116 concepts.

python -m benchmarks.app DIR [--images 250000] [--columns 768]

The first call makes a run in DIR, with ten answers a concept that wait to be applied. Later calls reuse it.
An answer is timed in Chromium, from the click to the frame that shows its effect. The run has no pictures.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import cdk_dask
from benchmarks.synthetic import NAMES, generate
from cdk_dask.answers.log import ANSWERS
from tests.app.client import Client, command
from tests.app.pages import settle
from tests.report.browser import chromium, expect

TURNS = 20
# Milliseconds until the foot of the page says what changed, and until the counts and labels show it too.
CLICK = """async (button) => {
  const until = (holds) => new Promise(function look(done) {
    requestAnimationFrame(() => (holds() ? done(performance.now() - start) : look(done)));
  });
  const [status, main] = ["footer [role=status]", "main"].map((selector) => document.querySelector(selector));
  const start = performance.now();
  button.click();
  return [await until(() => !status.matches(".saving")), await until(() => main.ariaBusy === "false")];
}"""


def make_run(folder, images, columns):
    generate(folder, images, widths=(columns,))
    vectors = np.log1p(np.load(folder / "view0.npy"))
    np.save(folder / "view0.npy", vectors - vectors.mean(axis=0, dtype=np.float32).astype(vectors.dtype))
    del vectors
    tables = {"ids": folder / "ids.txt", "tags": folder / "tags.csv", "concepts": folder / "concepts.txt"}
    cdk_dask.run(folder / "view0.npy", **tables, out=folder / "run", format="parquet")
    random = np.random.default_rng(0)
    line = '{{"id": "s0-{}", "concept": "{}", "present": {}}}\n'
    lines = [
        line.format(random.integers(images), name, random.choice(["true", "false"])) for name in NAMES * 10
    ]
    (folder / "run" / ANSWERS).write_text("".join(lines))


def time_answers(url, times):
    with chromium() as browser:
        page = browser.new_page()
        for title, views, selector in [
            ("No in Browse", [f"concept?name={name}" for name in NAMES[:TURNS]], ".tiles .no"),
            ("Yes in Browse", [f"concept?name={name}&kind=others" for name in NAMES[:TURNS]], ".tiles .yes"),
            ("a question", ["answer"] * TURNS, ".one .yes"),
        ]:
            for view in views:
                page.goto(f"{url}#{view}")
                settle(page)
                if page.locator(selector).count():
                    button = page.locator(f"{selector}[aria-pressed=false]").first
                    expect(button).to_be_enabled()
                    for part, taken in zip(("said", "shown"), button.evaluate(CLICK), strict=True):
                        times.setdefault(f"{title}: {part}", []).append(taken / 1e3)


def measure(url, started):
    client, times = Client(url), {}

    def call(title, action, **arguments):
        before = time.perf_counter()
        reply = getattr(client, action)(**arguments)
        times.setdefault(title, []).append(time.perf_counter() - before)
        return reply

    images = call("overview", "overview")["images"]
    [question] = call("first question", "questions", count=1)["items"]
    print(
        f"{images:,} images. The first question came {time.perf_counter() - started:.2f} s after the start."
    )
    call("list of concepts", "concepts")
    time_answers(url, times)
    call("a photo", "photo", id=question["id"])
    call("why", "why", id="s0-12", concept=question["concept"])
    call("photos by name", "pictures", source={"kind": "named", "text": "s0-12"})
    call("start a check", "audit")
    call("what Apply would change", "applying")

    print_times(times, images)


def print_times(times, images):
    scores, before = np.random.default_rng(0).random(images, np.float32), time.perf_counter()
    np.argsort(scores, kind="stable")
    sort = time.perf_counter() - before
    print(f"{'':<25}{'median ms':>10}{'worst ms':>10}{'median / sorting one concept':>30}")
    for title, each in times.items():
        print(
            f"{title:<25}{1e3 * np.median(each):10.0f}{1e3 * max(each):10.0f}{np.median(each) / sort:30.1f}"
        )


def chosen_run(description):
    """The folder of the run that the command line asks for. It is made unless it is there."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=250_000)
    parser.add_argument("--columns", type=int, default=768)
    arguments = parser.parse_args()
    if not (arguments.folder / "run" / ANSWERS).exists():
        make_run(**vars(arguments))
    return arguments.folder / "run"


if __name__ == "__main__":
    folder = chosen_run(__doc__)
    started = time.perf_counter()
    with command(folder) as (_, address):
        print(f"The address came after {time.perf_counter() - started:.2f} s.")
        measure(address, started)
