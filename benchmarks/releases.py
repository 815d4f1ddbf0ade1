"""The paper's runs at its own size, on synthetic data, beside an earlier release and the peer.

python -m benchmarks.releases WORK_DIR EARLIER_PYTHON [--runs 4 6] [--images 250000]

EARLIER_PYTHON is an interpreter that has the other release installed. Each release ingests for itself.
It needs 45 GB of disk. What it writes in WORK_DIR is deleted at the end.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import cdk_dask
from benchmarks import peer
from benchmarks.scale import TWO_WORKERS
from benchmarks.synthetic import generate, input_options
from benchmarks.watch import command

MEASURES = ("map_by_image", "map_by_concept", "mf_samples")


def timed(title, python, folder, *arguments):
    os.sync()  # so that it does not pay for the writing of the command before
    usage = command(*arguments, *TWO_WORKERS, disk=folder, python=python)
    print(f"{title}: {usage}", flush=True)
    return usage.seconds


def warm(python, folder, data, run):
    """The kernels are compiled at their first use."""
    command("ingest", folder / "warm", *input_options(data), python=python)
    options = "--run", run, "--pool", 200, "--positives", 50, "--landmarks" if run < 5 else "--seed", 99
    model = folder / "warm-model"
    command(
        "train",
        folder / "warm",
        "--concepts",
        data / "concepts.txt",
        "--model",
        model,
        *options,
        python=python,
    )
    command(
        "annotate",
        model,
        *input_options(data.with_name("few")),
        "--out",
        folder / "warm.parquet",
        "--overwrite",
        python=python,
    )
    for store in folder / "warm", model:
        shutil.rmtree(store)


def train_and_annotate(name, python, work, run):
    folder, model = work / name, work / name / "model"
    warm(python, folder, work / "small", run)
    options = "--concepts", work / "train/concepts.txt", "--model", model, "--run", run
    command("inspect", folder / "train", "--verify", python=python)  # so that both find theirs in the cache
    training = timed(f"{name}: train run {run}", python, work, "train", folder / "train", *options)
    print("    " + ", ".join(f"{stage} {s:.0f}" for stage, s in cdk_dask.Model(model).seconds.items()))
    out = folder / f"run-{run}.parquet"
    annotating = timed(f"{name}: annotate", python, work, "annotate", model, folder / "new", "--out", out)
    measures = json.loads(command("evaluate", out, "--truth", work / "new/truth.csv", "--json").output)
    print("    synthetic " + ", ".join(f"{each} {measures[each]:.2%}" for each in MEASURES), flush=True)
    shutil.rmtree(model)
    return training, annotating


def main(work, earlier, runs, images, sample):
    pythons = {"earlier": earlier, "this": sys.executable}
    generate(work / "small", 8000, 2, widths=(300,))
    generate(work / "few", 100, 3, widths=(300,))
    for data, count, seed in ("train", images, 0), ("new", images // 5, 1):
        generate(work / data, count, seed)
        for name, python in pythons.items():
            timed(
                f"{name}: ingest {count:,}",
                python,
                work,
                "ingest",
                work / name / data,
                *input_options(work / data),
            )
    peer_seconds, peer_rate = peer.train_and_annotate(work / "train", work / "this/train", sample)
    print(f"peer: train {peer_seconds:,.0f} s, annotate {peer_rate:.1f} images/s", flush=True)
    for view in work.glob("*/view*.npy"):
        if view.parent.name in ("train", "new"):
            view.unlink()
    for run in runs:
        before, now = (train_and_annotate(name, python, work, run) for name, python in pythons.items())
        print(
            f"=> run {run}: training takes {now[0] / before[0]:.2f} of the earlier time, and annotating "
            f"{now[1] / before[1]:.2f}; {peer_seconds / now[0]:.1f} and "
            f"{images // 5 / now[1] / peer_rate:.0f} times as fast as the peer",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("earlier")
    parser.add_argument("--runs", type=int, nargs="+", default=[4, 6])
    parser.add_argument("--images", type=int, default=250_000)
    parser.add_argument("--sample", type=int, default=4, help="folds that the peer is timed on")
    arguments = vars(parser.parse_args())
    with tempfile.TemporaryDirectory(dir=arguments.pop("work")) as temporary:
        main(Path(temporary), **arguments)
