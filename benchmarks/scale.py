"""The paper's job at its own size, on synthetic data, through the command line, beside the peer.

python -m benchmarks.scale WORK_DIR [--parts train annotate ...] [--images 250000]

It needs 40 GB of disk. What it writes in WORK_DIR is deleted at the end.
"""

import argparse
import json
import shutil
import tempfile
from functools import cached_property, partial
from pathlib import Path

import cdk_dask
from benchmarks import peer
from benchmarks.synthetic import generate, input_options
from benchmarks.watch import best_time, command

PARTS = ("train", "annotate", "recipe", "add", "growth", "run6", "workers")
TWO_WORKERS = ("--workers", 2, "--memory", "8GB")


class Benchmark:
    def __init__(self, folder, images, sample):
        self.folder, self.images, self.sample = folder, images, sample
        self.data, self.collection = self.ingested("full", images)

    def ingested(self, name, images, seed=0):
        data, collection = self.folder / f"{name}-data", self.folder / name
        generate(data, images, seed)
        self.timed(f"ingest {images:,}", "ingest", collection, *input_options(data), *TWO_WORKERS)
        return data, collection

    def timed(self, title, *arguments):
        usage = command(*arguments, disk=self.folder)
        print(f"{title}: {usage}", flush=True)
        return usage

    def trained(self, name, *options, collection=None, concepts=None, cluster=TWO_WORKERS):
        model = self.folder / name
        places = ("--concepts", concepts or self.data / "concepts.txt", "--model", model)
        usage = self.timed(
            f"train {name}", "train", collection or self.collection, *places, *options, *cluster
        )
        stages = ", ".join(f"{stage} {s:.0f}" for stage, s in cdk_dask.Model(model).seconds.items())
        size = sum(file.stat().st_size for file in model.rglob("*") if file.is_file())
        print(f"    model {size / 1e9:.2f} GB; seconds by stage: {stages}", flush=True)
        return usage

    @cached_property
    def run4(self):
        return self.trained("run4", "--run", 4)

    @cached_property
    def default(self):
        """On the default cluster, which is one worker in the command's own process."""
        return self.trained("default", cluster=())

    @cached_property
    def peer(self):
        seconds, rate = peer.train_and_annotate(self.data, self.collection, self.sample)
        print(f"peer: train {seconds:,.0f} s, annotate {rate:.1f} images/s", flush=True)
        return seconds, rate

    @cached_property
    def queries(self):
        return self.ingested("new", self.images // 5, seed=1)

    def annotated(self, model, title, *inputs):
        out = self.folder / "annotations.parquet"
        options = ("--out", out, "--overwrite", *TWO_WORKERS)
        usage = self.timed(f"annotate {title}", "annotate", self.folder / model, *inputs, *options)
        measures = json.loads(
            command("evaluate", out, "--truth", self.queries[0] / "truth.csv", "--json").output
        )
        rate = measures["images"] / usage.seconds
        maps = f"MAP by image {measures['map_by_image']:.1%}, by concept {measures['map_by_concept']:.1%}"
        print(f"=> {title}: {rate:,.0f} images/s, {rate / self.peer[1]:,.0f} x the peer; synthetic {maps}")

    def train(self):
        print(f"=> run 4 trains {self.peer[0] / self.run4.seconds:.1f} x as fast as the peer")

    def annotate(self):
        _ = self.run4
        data, collection = self.queries
        self.annotated("run4", "run 4, tagged, from a collection", collection)
        # Without tags every image goes to the visual head, which is run 2's model.
        self.annotated("run4", "run 2's head, from files", *input_options(data, tags=False))

    def recipe(self):
        print(f"=> the default recipe takes {self.default.seconds / self.run4.seconds:.2f} x run 4's time")
        self.annotated("default", "default recipe, tagged", self.queries[1])
        self.added("run4", "word40", self.run4, TWO_WORKERS)

    def add(self):
        for word in "word4", "word40", "word400":  # from common to rare
            self.added("default", word, self.default, cluster=())
        self.added("default", "word41", self.default, TWO_WORKERS)
        with cdk_dask.connect():
            for word in "word42", "word5":
                call = partial(cdk_dask.train, self.collection, [word], self.folder / "default", add=True)
                seconds = best_time(call, 1)
                print(f"=> adding {word} from Python: {seconds:.1f} s, {seconds / self.default.seconds:.1%}")

    def added(self, model, word, first, cluster):
        (concepts := self.folder / "added.txt").write_text(word)
        share = self.trained(model, "--add", concepts=concepts, cluster=cluster).seconds / first.seconds
        print(f"=> adding {word} to {model} with the options {cluster} takes {share:.1%} of its training")

    def growth(self):
        _, collection = self.ingested("tenth", self.images // 10)
        small = self.trained("run4-tenth", "--run", 4, collection=collection)
        time, memory = self.run4.seconds / small.seconds, self.run4.total / small.total
        print(f"=> ten times the images take {time:.1f} x the time and {memory:.2f} x the memory")

    def run6(self):
        usage = self.trained("run6", "--run", 6)
        print(f"=> run 6 takes {usage.seconds / self.run4.seconds:.1f} x run 4's time")
        self.annotated("run6", "run 6, tagged", self.queries[1])
        shutil.rmtree(self.folder / "run6")

    def workers(self):
        alone = self.trained("run4-alone", "--run", 4, cluster=("--workers", 1, "--memory", "4GB"))
        print(f"=> two workers are {alone.seconds / self.run4.seconds:.2f} x as fast as one")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--images", type=int, default=250_000)
    parser.add_argument("--sample", type=int, default=8, help="folds that the peer is timed on")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work) as folder:
        benchmark = Benchmark(Path(folder), arguments.images, arguments.sample)
        for part in arguments.parts:
            getattr(benchmark, part)()
