"""How often the audit's 95% intervals hold the true figures, in seeded trials that answer from the truth.

python -m benchmarks.audit [RUN_FOLDER ...] [--trials 100]

Each folder was written by `run --truth`. Only the images that its truth lists are audited. Synthetic scores
are always tried too: they test the intervals, and say nothing about the annotations' quality.
"""

import argparse

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from benchmarks.truth import truth_matrix
from cdk_dask.answers.audit import AuditSample
from cdk_dask.answers.audit_figures import Judged, estimates
from cdk_dask.run_folder.folder import RunFolder

SIZES = (10, 30, 100)
# Images, concepts, true concepts an image, and how far the scores set the true ones apart.
WORLDS = {
    "synthetic, many concepts": (5000, 116, 3.0, 2.5),
    "synthetic, weak scores": (5000, 116, 3.0, 1.0),
    "synthetic, rare concepts": (20000, 3, 0.05, 3.5),
    "synthetic, nearly perfect": (5000, 24, 2.0, 5.0),
}


def synthetic_world(images, concepts, per_image, separation):
    """Scores, decisions, tag matches and the truth. Some images are much harder than others."""
    random = np.random.default_rng(0)
    chances = random.gamma(2, 0.5, (images, 1)) * random.dirichlet(np.ones(concepts)) * per_image
    true = random.random((images, concepts)) < chances
    scores = true * separation * random.uniform(0.5, 1.5, (images, 1)) + random.normal(size=true.shape)
    tagged = random.random(true.shape) < np.where(true, 0.4, 0.1 * true.mean())
    return scores, scores > np.quantile(scores, 1 - true.mean()), tagged, true


def run_world(folder):
    run = RunFolder(folder).open()
    true, listed = truth_matrix(run.truth, run.scores.ids, run.scores.concepts)
    found, tagged = run.scores[:], run.model.matcher.match(run.collection.tags).toarray()
    arrays = (found.scores, found.assigned, tagged, true)
    return tuple(array[listed] for array in arrays)


def true_figures(assigned, tagged, true):
    figures = {}
    for prefix, claimed in (("", assigned), ("tags_", tagged)):
        values = precision_recall_fscore_support(true.ravel(), claimed.ravel(), average="binary")[:3]
        figures |= dict(zip((f"{prefix}precision", f"{prefix}recall", f"{prefix}f1"), values, strict=True))
    return figures | {"gain": figures["f1"] - figures["tags_f1"]}


def checklists(world, size, seed):
    """The first questions of an audit."""
    scores, claimed = world[0], world[1] | world[2]
    sample = AuditSample(~claimed.any(axis=1), seed)
    return [sample.checklist(row, scores[row], claimed[row]) for row in sample.order[:size].tolist()]


def audits(world, size, trials):
    """Each trial's estimates."""
    _, *flags = world
    for seed in range(trials):
        sheets = checklists(world, size, seed)
        yield estimates(
            [Judged(s.stratum, s.share, s.weights, *(x[s.row, s.columns] for x in flags)) for s in sheets]
        )


def coverage(world, size, trials):
    """By figure: the trials whose interval held it, those that gave an interval, and its mean width."""
    found, results = list(audits(world, size, trials)), {}
    for name, wanted in true_figures(*world[1:]).items():
        low, high = np.array([(e[name].low, e[name].high) for e in found if name in e]).T
        results[name] = (
            int(((low <= wanted) & (wanted <= high)).sum()),
            len(low),
            float((high - low).mean()),
        )
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*")
    parser.add_argument("--trials", type=int, default=100)
    arguments = parser.parse_args()
    worlds = {folder: run_world(folder) for folder in arguments.folders}
    for title, world in (worlds | {name: synthetic_world(*shape) for name, shape in WORLDS.items()}).items():
        print(title)
        for size in SIZES:
            cells = coverage(world, size, arguments.trials).items()
            shown = (f"{name} {held}/{given} ±{50 * width:.0f}" for name, (held, given, width) in cells)
            print(f"{size:>5} images:", ", ".join(shown), flush=True)
