"""The gamma curves on real sets' own images, and a sweep's time beside its trainings one by one.

python -m benchmarks.sweep DATA [--only SECTION]
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cdk_dask
from benchmarks.real_data import print_heading, print_row, run_sections
from cdk_dask.paper.sweep import GAMMAS
from cdk_dask.paper.sweep_plot import MEASURES
from cdk_dask.readers.tables import read_tags

FEATURES = {
    "nuswide": "features/*",
    "nuswide, DINOv2 alone": "dinov2.npy",
    "mirflickr-15k": "dinov2.npy",
    "mirflickr-1k": "siglip2.npy",
    "coco": "siglip2.npy",
}


@contextmanager
def ingested(data: Path, name: str) -> Iterator[tuple]:
    """The collection, the concepts and the truth, of only those images that may be scored."""
    folder = data / name.split(",")[0]
    table = read_tags(folder / "truth.csv", truth=True)
    truth = dict(zip(table.ids, table.tags.to_lists(), strict=True))
    if (folder / "score-on.txt").exists():
        truth = {image: truth[image] for image in (folder / "score-on.txt").read_text().split()}
    words = {kind: path for kind in ("tags", "captions") if (path := folder / f"{kind}.csv").exists()}
    with tempfile.TemporaryDirectory() as place:
        features = sorted(folder.glob(FEATURES[name]))
        collection = cdk_dask.ingest(f"{place}/collection", features, ids=folder / "ids.txt", **words)
        yield collection, folder / "concepts.txt", truth


def curves(data: Path) -> None:
    for name in FEATURES:
        with ingested(data, name) as job:
            table = cdk_dask.sweep(*job).table
        print_heading(name, "run", "gamma", *MEASURES.values())
        for row in table.to_dict("records"):
            print_row(row["run"], f"{row['gamma']:g}" + " (auto)" * row["auto"], *map(row.get, MEASURES))


def nearest(data: Path) -> None:
    print_heading("The nearest graph", "data", "run", *MEASURES.values())
    for name in "nuswide", "mirflickr-1k", "coco":
        with ingested(data, name) as job:
            for row in cdk_dask.sweep(*job, run=[1, 3], gamma="auto", graph="nearest").table.to_dict(
                "records"
            ):
                print_row(name, row["run"], *map(row.get, MEASURES))


def speed(data: Path, name: str = "mirflickr-15k") -> None:
    """Only the odd runs are trained singly. Each counts twice, since the next run is the same work."""
    with ingested(data, name) as (collection, concepts, truth):
        model = f"{collection.store.parent}/model"
        for run in 3, 5:  # compiles the kernels
            cdk_dask.train(
                collection,
                concepts,
                model,
                run=run,
                folds=2,
                pool=50,
                positives=9,
                compact=True,
                overwrite=True,
            )
        started = time.perf_counter()
        table = cdk_dask.sweep(collection, concepts, truth).table
        together, alone, worst = time.perf_counter() - started, 0.0, 0.0
        variants = [{"run": 1}, *({"run": run, "gamma": gamma} for run in (3, 5) for gamma in GAMMAS)]
        for settings, row in zip(variants, table[table.run % 2 == 1].to_dict("records"), strict=True):
            started = time.perf_counter()
            trained = cdk_dask.train(collection, concepts, model, overwrite=True, **settings)
            alone += 2 * (time.perf_counter() - started)
            found = cdk_dask.evaluate(cdk_dask.annotate(trained, collection), truth, partial=True)
            worst = max(worst, *(abs(getattr(found, measure) - row[measure]) for measure in MEASURES))
    print(f"sweep, measures included: {together:.1f} s; {len(table)} trainings, with none: {alone:.1f} s")
    print(f"=> {alone / together:.1f} x as fast; the measures differ by at most {100 * worst:.3f} points")


if __name__ == "__main__":
    run_sections(__doc__, [curves, nearest, speed])
