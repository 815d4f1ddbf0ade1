"""The paper's six runs on real data, and what the approximations for large collections cost.

python -m benchmarks.runs DATA [--only SECTION]
"""

from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.real_data import (
    DataSet,
    annotate_splits,
    corel5k,
    nuswide,
    print_heading,
    print_row,
    run_sections,
)
from cdk_dask import measures

CUTOFFS = (-0.5, -1, 0.5, 1)


def runs_nuswide(folder: Path) -> None:
    _print_runs(nuswide(folder), ("tagged", "untagged", "neighbours"))


def runs_corel5k(folder: Path) -> None:
    _print_runs(corel5k(folder), ("untagged", "neighbours"))


def approximations_nuswide(folder: Path) -> None:
    _print_approximations(nuswide(folder), "tagged")


def approximations_corel5k(folder: Path) -> None:
    _print_approximations(corel5k(folder), "neighbours")


def _print_runs(data: DataSet, ways: tuple[str, ...]) -> None:
    """An even run is the odd one before it with another cut-off, so one training gives both."""
    cutoffs = [f"MF-samples / MF-concepts at {cutoff:+}" for cutoff in CUTOFFS]
    print_heading(f"Six runs, {data.name}", "queries", "runs", "MAP by image", "MAP by concept", *cutoffs)
    truth = data.truth()
    results = {"1, 2": annotate_splits(data, ways[:-1], run=1)}
    for run, gamma in product((3, 5), ("auto", 1)):
        results[f"{run}, {run + 1}, gamma {gamma}"] = annotate_splits(data, ways, run=run, gamma=gamma)
    for way in ways:
        for runs, found in results.items():
            if way not in found:
                continue
            scores = found[way].scores
            decisions = [
                f"{100 * measures.mf_samples(assigned, truth):.1f} / "
                f"{100 * measures.mf_concepts(assigned, truth):.1f}"
                for assigned in (scores >= cutoff for cutoff in CUTOFFS)
            ]
            ranking = measures.map_by_image(scores, truth), measures.map_by_concept(scores, truth)
            print_row(way, runs, *ranking, *decisions)


def _print_approximations(data: DataSet, way: str) -> None:
    """Queries are taken in a `way` that reaches the context head."""
    images = min(len(training) for training, _ in data.splits)
    landmarks = images // 2 * 8 // 9  # with an eighth as many signs, half as many columns as images
    exact = {"run": 3, "landmarks": len(data.images.ids), "compact": False}
    variants = {
        "exact": {},
        f"map of {landmarks + landmarks // 8:,} columns": {"landmarks": landmarks},
        "compact model": {"compact": True},
    }
    columns = [
        "MAP by image",
        "MAP by concept",
        "one concept's AP: worst, best change",
        "largest score change",
    ]
    print_heading(f"Run 3 approximated, {data.name}, {way}", "model", *columns)
    truth = data.truth()
    found = {
        name: annotate_splits(data, [way], **exact | change)[way].scores for name, change in variants.items()
    }
    for name, scores in found.items():
        changes = 100 * (
            measures.ap_by_concept(scores, truth) - measures.ap_by_concept(found["exact"], truth)
        )
        print_row(
            name,
            measures.map_by_image(scores, truth),
            measures.map_by_concept(scores, truth),
            f"{np.nanmin(changes):+.1f}, {np.nanmax(changes):+.1f}",
            f"{np.abs(scores - found['exact']).max():.3f}",
        )


if __name__ == "__main__":
    run_sections(__doc__, [runs_nuswide, approximations_nuswide, runs_corel5k, approximations_corel5k])
