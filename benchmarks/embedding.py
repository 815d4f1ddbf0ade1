"""The default model from pixels: `ingest` against a plain Transformers loop, and what the speed costs.

    python -m benchmarks.embedding DATA [--parts speed cost] [--set nuswide] [--images 256] [--vectors FILE]

DATA/SET holds images/, ids.txt, tags.csv or captions.csv, truth.csv, concepts.txt and siglip2.npy, the
model's float32 embeddings in the order of ids.txt.
"""

import argparse
import platform
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import cdk_dask
from cdk_dask.archive.photos import list_images, load_image
from cdk_dask.descriptors import LONGEST
from cdk_dask.descriptors.embedding import DEFAULT_MODEL, embed, weights_digest

PLAIN_LOOP = """
import pathlib, sys, torch, transformers
from PIL import Image

name, files = sys.argv[1], sorted(pathlib.Path(sys.argv[2]).iterdir())
processor = transformers.AutoImageProcessor.from_pretrained(name, local_files_only=True)
model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, local_files_only=True)
torch.set_num_threads(int(sys.argv[3]))
with torch.inference_mode():
    for start in range(0, len(files), 16):
        pictures = [Image.open(file).convert("RGB") for file in files[start : start + 16]]
        model.get_image_features(**processor(images=pictures, return_tensors="pt"))
"""


def seconds_of(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def print_speed(data: Path, count: int, scratch: Path) -> None:
    """Each is a whole program on all the cores, from starting Python to the last embedding."""
    import torch
    from dask.system import CPU_COUNT

    images = scratch / "images"
    images.mkdir()
    files = sorted((data / "images").iterdir())[:count]
    for file in files:
        shutil.copy(file, images)
    weights_digest(DEFAULT_MODEL)  # fetches the weights, and leaves them in the page cache for both
    plain = seconds_of("-c", PLAIN_LOOP, DEFAULT_MODEL, images, CPU_COUNT)
    ours = seconds_of(
        "-m", "cdk_dask", "ingest", scratch / "timed", "--images", images, "--embed", DEFAULT_MODEL
    )
    listed = Path("/proc/cpuinfo")
    named = listed.exists() and re.search(r"model name\s*: (.*)", listed.read_text())
    vectors = torch.backends.cpu.get_cpu_capability()
    print(
        f"{named[1] if named else platform.processor()}, {vectors}, {CPU_COUNT} cores; {len(files)} pictures"
    )
    print(f"plain loop {plain:.1f} s, ingest {ours:.1f} s: {plain / ours:.2f} times as fast")


def print_cost(data: Path, kept: Path | None, scratch: Path) -> None:
    """The default recipe on the set's own images, from float32 embeddings and from ours."""
    ids = (data / "ids.txt").read_text().split()
    if kept and kept.exists():
        quick = np.load(kept)
    else:
        photos = {Path(photo.id).stem: photo for photo in list_images(data / "images")}
        quick = embed(DEFAULT_MODEL, [load_image(data / "images", photos[name], LONGEST) for name in ids])
        if kept:
            np.save(kept, quick)
    exact = np.load(data / "siglip2.npy").astype(np.float32)
    cosines = (exact * quick).sum(axis=1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(quick, axis=1)
    print(f"{data.name}: cosine with float32, mean {cosines.mean():.3f} and least {cosines.min():.3f}")
    text = {kind: file for kind in ("tags", "captions") if (file := data / f"{kind}.csv").exists()}
    for title, rows in (("float32", exact), ("ours", quick)):
        collection = cdk_dask.ingest(scratch / title, rows, ids=ids, embedded_by=DEFAULT_MODEL, **text)
        model = cdk_dask.train(collection, data / "concepts.txt", scratch / f"{title}-model")
        measures = cdk_dask.evaluate(cdk_dask.annotate(model, collection), data / "truth.csv")
        print(f"{title}: MAP by image {measures.map_by_image:.1%}, by concept {measures.map_by_concept:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=["speed", "cost"], default=["speed", "cost"])
    parser.add_argument("--set", default="nuswide")
    parser.add_argument("--images", type=int, default=256, help="pictures to time")
    parser.add_argument("--vectors", type=Path, help="a .npy file that keeps our embeddings for the next run")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if "speed" in options.parts:
            print_speed(options.data / options.set, options.images, Path(scratch))
        if "cost" in options.parts:
            print_cost(options.data / options.set, options.vectors, Path(scratch))


if __name__ == "__main__":
    main()
