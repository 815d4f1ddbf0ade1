"""How like real collections the synthetic one is, in what decides whether context can help.

python -m benchmarks.likeness DATA
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.real_data import print_heading, print_row, run_sections
from benchmarks.synthetic import generate
from benchmarks.truth import truth_matrix
from cdk_dask import intersection_kernel
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.tables import read_tags

COMMON_KEYWORDS, KERNEL_IMAGES, FEWEST_EXAMPLES = 30, 1500, 25


def likeness(data: Path) -> None:
    print_heading(
        "Real and synthetic collections",
        "collection",
        "a common keyword's best correlation with a concept",
        "a concept's, with another",
        "spread of K0",
        "a concept's squared distance from the rest",
    )
    _print_facts("nuswide", data / "nuswide", (data / "nuswide" / "features").glob("*.npy"))
    _print_facts("flickr-tags", data / "flickr-tags", ())
    with tempfile.TemporaryDirectory() as folder:
        generate(folder, 6000)
        _print_facts("synthetic", Path(folder), Path(folder).glob("view*.npy"))


def _print_facts(name, folder, files):
    """The tags' rows are in the order of the features'."""
    table = read_tags(folder / "tags.csv")
    names = [concept.name for concept in read_concepts(folder / "concepts.txt")]
    truth = truth_matrix(folder / "truth.csv", table.ids, names)[0]
    by_use = np.argsort(-table.tags.incidence.sum(axis=0))
    common = [k for k in by_use if table.tags.vocabulary[k] not in names][:COMMON_KEYWORDS]
    columns = np.hstack([truth, table.tags.incidence[:, common].toarray()])
    best = (np.corrcoef(columns.T) - np.eye(columns.shape[1]))[: len(names)].max(axis=0)
    views = [np.load(file)[:KERNEL_IMAGES] for file in files]
    visual = _visual_facts(views, truth[:KERNEL_IMAGES]) if views else ("", "")
    print_row(name, f"{best[len(names) :].mean():.2f}", f"{best[: len(names)].mean():.2f}", *visual)


def _visual_facts(views, truth):
    """From the centred kernel, without its diagonal."""
    kernel = np.mean([intersection_kernel(v / v.sum(axis=1, keepdims=True)) for v in views], axis=0)
    np.fill_diagonal(kernel, np.nan)
    means = np.nanmean(kernel, axis=1)
    centred = np.nan_to_num(kernel - means[:, None] - means + means.mean())
    truth = truth[:, truth.sum(axis=0) >= FEWEST_EXAMPLES]
    contrasts = truth / truth.sum(axis=0) - ~truth / (~truth).sum(axis=0)
    return f"{centred.std():.3f}", f"{np.median((contrasts * (centred @ contrasts)).sum(axis=0)):.3f}"


if __name__ == "__main__":
    run_sections(__doc__, [likeness])
