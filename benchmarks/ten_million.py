"""How time and memory grow from one to ten million images, given as Parquet parts.

The images are synthetic, and say nothing about quality. The tags' parts are in another order than the
features', so they must be matched by id. Making the inputs is not timed.

    python benchmarks/ten_million.py FOLDER [--sizes 1000000 10000000] [--stages ingest train annotate]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from watch import command

WORDS = (
    "cat dog boat tree sky car bird beach snow flower horse train bridge cloud lake road fish moon rock owl"
)
CONCEPTS = WORDS.split()
PREVALENCE = np.geomspace(0.3, 0.0005, len(CONCEPTS))
COLUMNS, PART_ROWS, DISTINCT_TAGS, OTHER_TAGS = 32, 100_000, 1_000_000, 4
CORE = ("ingest", "train", "annotate")


def write_inputs(folder, images):
    """Each image has 32 signed features, some of its true concepts as tags, and four other tags."""
    looks = np.random.default_rng(0).standard_normal((len(CONCEPTS), COLUMNS), np.float32)
    names = pa.array([*CONCEPTS, *(f"tag{number}" for number in range(DISTINCT_TAGS - len(CONCEPTS)))])
    parts = -(-images // PART_ROWS)
    for name in ("features", "tags", "truth"):
        (folder / name).mkdir()
    (folder / "concepts.txt").write_text("\n".join(CONCEPTS))
    for part in range(parts):
        random, rows = (
            np.random.default_rng([1, part]),
            np.arange(images * part // parts, images * (part + 1) // parts),
        )
        ids = pc.binary_join_element_wise("photo-", pa.array(rows).cast(pa.string()), ".jpg", "")
        truth = random.random((len(rows), len(CONCEPTS))) < PREVALENCE
        values = np.float32(truth) @ looks + 1.5 * random.standard_normal((len(rows), COLUMNS), np.float32)
        vectors = pa.FixedSizeListArray.from_arrays(values.ravel(), COLUMNS)
        # Zipf's law for three of the other tags. The fourth goes round the whole vocabulary.
        others = ((len(names) - len(CONCEPTS)) ** random.random((len(rows), OTHER_TAGS))).astype(int) - 1
        others[:, 0] = rows % (len(names) - len(CONCEPTS))
        codes = np.hstack([np.tile(np.arange(len(CONCEPTS)), (len(rows), 1)), len(CONCEPTS) + others])
        said = np.hstack([truth & (random.random(truth.shape) < 0.6), np.ones(others.shape, bool)])
        order, other_part = random.permutation(len(rows)), parts - 1 - part
        tables = {
            f"features/part-{part}": pa.table({"id": ids, "embedding": vectors}),
            f"tags/part-{other_part}": pa.table({"id": ids, "tags": _lists(names, codes, said)}).take(order),
            f"truth/part-{other_part}": pa.table({"id": ids, "concepts": _lists(names, codes, truth)}).take(
                order
            ),
        }
        for name, table in tables.items():
            pq.write_table(table, folder / f"{name}.parquet", use_dictionary=False)


def _lists(names, codes, chosen):
    starts = np.append(0, chosen.sum(axis=1).cumsum()).astype(np.int32)
    return pa.ListArray.from_arrays(starts, names.take(codes[chosen.nonzero()]))


def stages(folder, cluster):
    collection, model, scores = folder / "collection", folder / "model", folder / "annotations.parquet"
    return {
        "ingest": [collection, "--features", folder / "features", "--tags", folder / "tags", *cluster],
        "train": [collection, "--concepts", folder / "concepts.txt", "--model", model, *cluster],
        "annotate": [model, collection, "--out", scores, *cluster],
        "evaluate": [scores, "--truth", folder / "truth"],
        "review": [model, collection, "--out", folder / "review.csv", *cluster],
        "report": [scores, "--model", model, "--collection", collection, "--out", folder / "report.html"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to work; ten million images need 8 GB")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--stages", nargs="+", default=list(stages(Path(), [])))
    parser.add_argument("--workers", default="2")
    parser.add_argument("--memory", default="8GB", help="of all the workers together")
    options, found = parser.parse_args(), []
    for images in options.sizes:
        folder = Path(tempfile.mkdtemp(dir=options.folder))
        try:
            write_inputs(folder, images)
            lines, usage = stages(folder, ["--workers", options.workers, "--memory", options.memory]), {}
            for name in options.stages:
                usage[name] = command(name, *lines[name], disk=folder)
                print(f"{images:,} images, {name}: {usage[name]}", flush=True)
        finally:
            shutil.rmtree(folder)
        found.append(usage)
    print(f"From {options.sizes[0]:,} to {options.sizes[-1]:,} images:")
    for names in [*([name] for name in options.stages), [name for name in CORE if name in options.stages]]:
        seconds = [sum(usage[name].seconds for name in names) for usage in found]
        peaks = [max(usage[name].client for name in names) for usage in found]
        print(
            f"{' + '.join(names)}: time {seconds[-1] / seconds[0]:.2f} times, to {seconds[-1]:.0f} s; "
            f"the client's peak {peaks[-1] / peaks[0]:.2f} times, to {peaks[-1] / 1e9:.2f} GB"
        )


if __name__ == "__main__":
    main()
