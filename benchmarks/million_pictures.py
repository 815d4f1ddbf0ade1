"""How the client's memory grows with the pictures in shards, in a first ingest and in an append.

The pictures are synthetic: noise of 16 x 16 pixels, each with a caption. Making them is not timed.

    python benchmarks/million_pictures.py FOLDER [--sizes 100000 1000000] [--workers 2]
"""

import argparse
import io
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from watch import command

SHARD_PICTURES, SIDE = 5000, 16


def write_shard(folder, number):
    pictures = []
    for pixels in np.random.default_rng(number).integers(0, 256, (SHARD_PICTURES, SIDE, SIDE, 3), np.uint8):
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
        pictures.append(file.getvalue())
    captions = [f"picture {row} of shard {number}" for row in range(SHARD_PICTURES)]
    pq.write_table(pa.table({"jpg": pictures, "caption": captions}), folder / f"{number:05}.parquet")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--views", default="colour")
    options, peaks = parser.parse_args(), {"ingest": [], "append": []}
    for size in options.sizes:
        with tempfile.TemporaryDirectory(dir=options.folder) as place:
            (shards := Path(place, "shards")).mkdir()
            line = ["ingest", Path(place, "collection"), "--images", shards, "--workers", options.workers]
            count = size // SHARD_PICTURES
            for stage, numbers, flags in (
                ("ingest", range(count), ["--views", options.views]),
                ("append", [count], ["--append"]),
            ):
                for number in numbers:
                    write_shard(shards, number)
                usage = command(*line, *flags, disk=place)
                peaks[stage].append(usage.client)
                print(f"{size:,} pictures, {stage}: {usage}", flush=True)
    for stage, (first, *_, last) in peaks.items() if len(options.sizes) > 1 else ():
        print(f"{stage}: the client's peak grew {last / first:.2f} times, to {last / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
