"""How fast pictures are described, and what else a first `run` costs.

    python -m benchmarks.embedding DATA [--parts rate large first-run] [--released PYTHON] [--images 240]

DATA/nuswide holds images/ and tags.csv. Each figure is a whole program on all the cores, from starting Python
to its end. PYTHON is an interpreter that has an earlier cdk-dask and its embed extra.
"""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from dask.system import CPU_COUNT
from PIL import Image

import cdk_dask
from cdk_dask.descriptors.checkpoint import DEFAULT_MODEL, find_checkpoint

PARTS = ("rate", "large", "first-run")
# The stock runtimes. Each prints its rate once it is warm, so its start is not counted against it.
_TIMED = """
files = sorted(pathlib.Path(sys.argv[2]).iterdir())[:int(sys.argv[4])]
batches = [files[start : start + 8] for start in range(0, len(files), 8)]
embed([Image.open(file).convert("RGB") for file in batches[0]])
start = time.perf_counter()
for batch in batches:
    embed([Image.open(file).convert("RGB") for file in batch])
print(len(files) / (time.perf_counter() - start))
"""
TRANSFORMERS = """
import pathlib, sys, time, torch, transformers
from PIL import Image

processor = transformers.AutoImageProcessor.from_pretrained(sys.argv[1])
model = transformers.SiglipVisionModel.from_pretrained(sys.argv[1], dtype=getattr(torch, sys.argv[5]))
torch.set_num_threads(int(sys.argv[3]))
torch.set_grad_enabled(False)
embed = lambda pictures: model(**processor(images=pictures, return_tensors="pt").to(model.dtype))
"""
ONNX_FLOATS = """
import pathlib, sys, time, numpy
from PIL import Image
from cdk_dask.descriptors.checkpoint import find_checkpoint
from cdk_dask.descriptors.towers import siglip_images as tower
import onnxruntime

tower._FINE_GRID, model, options = numpy.inf, find_checkpoint(sys.argv[1]), onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[3])
graph = tower._graph(tower.Weights(model, "vision"), model.settings("preprocessor_config.json"), False)
session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
embed = lambda batch: session.run(None, {"pixels": numpy.stack([p.resize((224, 224), 2) for p in batch])})
"""


def run(python: object, *arguments: object, **variables: object) -> tuple[float, str]:
    """The seconds that it took, and what it printed. -P keeps this checkout out of another's path."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    start = time.perf_counter()
    command = [str(python), "-P", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, done.stdout


def ingest_seconds(python: object, images: Path) -> float:
    with TemporaryDirectory() as scratch:
        return run(
            python, "-m", "cdk_dask", "ingest", f"{scratch}/c", "--images", images, "--embed", DEFAULT_MODEL
        )[0]


def some_pictures(source: Path, count: int, folder: Path) -> Path:
    folder.mkdir()
    for file in sorted(source.iterdir())[:count]:
        shutil.copy(file, folder)
    return folder


def print_rate(source: Path, count: int, released: Path | None, scratch: Path) -> None:
    few, many = (some_pictures(source, n, scratch / f"first-{n}") for n in (2 * CPU_COUNT, count))
    rates = {}
    for name, python in {"ingest": sys.executable, "released ingest": released}.items():
        if python:
            ingest_seconds(python, few)  # compiles, and fills the page cache
            start, whole = ingest_seconds(python, few), ingest_seconds(python, many)
            rates[name] = (count - 2 * CPU_COUNT) / (whole - start)
            print(f"{name}: {count} pictures in {whole:.1f} s, of which {start:.1f} s is the start")
    given = (find_checkpoint(DEFAULT_MODEL).folder, many, CPU_COUNT, max(8, count // 6))
    rates["ONNX Runtime, float32"] = float(run(sys.executable, "-c", ONNX_FLOATS + _TIMED, *given)[1])
    for dtype in ("float32", "bfloat16"):
        rates[f"Transformers, {dtype}"] = float(
            run(sys.executable, "-c", TRANSFORMERS + _TIMED, *given, dtype)[1]
        )
    for name, rate in rates.items():
        print(f"{name}: {rate:.1f} a second once started; ours is {rates['ingest'] / rate:.2f} times")


def print_large(source: Path, count: int, released: Path | None, scratch: Path) -> None:
    """One synthetic 12-megapixel photo, with a sensor's noise. Its copies differ in their last bytes."""
    import pillow_heif

    pillow_heif.register_heif_opener()
    scene = np.asarray(Image.open(min(source.iterdir())).convert("RGB").resize((4000, 3000)))
    photo = Image.fromarray(
        (scene + np.random.default_rng(0).normal(0, 2, (3000, 4000, 1))).clip(0, 255).astype("u1")
    )
    quick = {"quality": 50, "enc_params": {"preset": "ultrafast"}}
    for kind, options in {"jpg": {"quality": 90}, "heic": quick}.items():
        photo.save(first := scratch / f"large.{kind}", **options)
        (folder := scratch / kind).mkdir()
        data = first.read_bytes()
        for number in range(count):
            (folder / f"{number}.{kind}").write_bytes(data[:-200] + bytes([number % 255]) * 8 + data[-192:])
        seconds = [ingest_seconds(python, folder) for python in (sys.executable, released) if python]
        against = (
            f"; released {seconds[1]:.1f} s, {seconds[1] / seconds[0]:.2f} times that" if released else ""
        )
        print(f"{count} {kind} files of {len(data) / 1e6:.1f} MB: {seconds[0]:.1f} s with the start{against}")


def print_first_run(data: Path, count: int, scratch: Path) -> None:
    """With the photos' keywords, no list of concepts, and an empty cache of texts."""
    photos = some_pictures(data / "images", count, scratch / "photos")
    header, *lines = (data / "tags.csv").read_text().splitlines()
    names = {file.stem for file in photos.iterdir()}
    (tags := scratch / "tags.csv").write_text(
        "\n".join([header, *(x for x in lines if x.split(",")[0] in names)])
    )
    inputs = ("--images", photos, "--tags", tags, "--embed", DEFAULT_MODEL)
    out, texts = scratch / "result", scratch / "assets"
    whole, _ = run(sys.executable, "-m", "cdk_dask", "run", *inputs, "--out", out, HF_ASSETS_CACHE=texts)
    describing = cdk_dask.Collection(out / "collection").seconds["ingest"]
    embedded = len(list(texts.glob("cdk-dask/texts/*/*")))
    print(
        f"first run on {count} photos: {whole:.1f} s, {whole / describing:.2f} times the "
        f"{describing:.1f} s of describing them; {embedded:,} texts"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--released", type=Path)
    parser.add_argument("--images", type=int, default=240, help="pictures for the rate")
    parser.add_argument("--large", type=int, default=48, help="12-megapixel photos of each kind")
    parser.add_argument("--photos", type=int, default=730, help="photos for the first run")
    options = parser.parse_args()
    data, listed = options.data / "nuswide", Path("/proc/cpuinfo")
    named = listed.exists() and re.search(r"model name\s*: (.*)", listed.read_text())
    print(f"{named[1] if named else platform.processor()}, {CPU_COUNT} cores")
    find_checkpoint(DEFAULT_MODEL)  # fetches the weights, and leaves them in the page cache
    with TemporaryDirectory() as scratch:
        if "rate" in options.parts:
            print_rate(data / "images", options.images, options.released, Path(scratch))
        if "large" in options.parts:
            print_large(data / "images", options.large, options.released, Path(scratch))
        if "first-run" in options.parts:
            print_first_run(data, options.photos, Path(scratch))


if __name__ == "__main__":
    main()
