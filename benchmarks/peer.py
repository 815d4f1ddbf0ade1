"""What a capable user would write: faiss's L1 distances and scikit-learn, on all cores, in memory, K0 only.

For histograms that sum to 1, `sum min(x, y) = 1 - |x - y| / 2`. Loading and slicing are never timed.
"""

import os
import time

import faiss
import numpy as np
from sklearn.svm import SVC

import cdk_dask
from benchmarks.watch import best_time
from cdk_dask.matching import Matcher
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.settings import Settings
from cdk_dask.training.folds import draw_folds, draw_groups


def histograms(folder, rows):
    """The rows of every view, side by side, scaled to sum 1 together."""
    views = [
        np.load(path, mmap_mode="r")[rows].astype(np.float32) for path in sorted(folder.glob("view*.npy"))
    ]
    return np.hstack([view / view.sum(axis=1, keepdims=True) / len(views) for view in views])


def sliced(rows, width):
    return [np.ascontiguousarray(rows[:, start : start + width]) for start in range(0, rows.shape[1], width)]


def kernel(left, right):
    distances = faiss.pairwise_distances(left[0], right[0], faiss.METRIC_L1)
    for a, b in zip(left[1:], right[1:], strict=True):
        distances += faiss.pairwise_distances(a, b, faiss.METRIC_L1)
    return 1 - distances / 2


def fastest_width(left, right):
    """The number of columns a call at which faiss is fastest on these rows."""

    def seconds(width):
        pieces = sliced(left, width), sliced(right, width)
        return best_time(lambda: kernel(*pieces), 2)

    return min((128, 256, 512, 1024, 2048, left.shape[1]), key=seconds)


def train_and_annotate(data, collection, sample):
    """Seconds to train and images annotated a second, scaled up from `sample` of the product's own folds."""
    tags, settings = cdk_dask.Collection(collection).tags, Settings()
    matcher = Matcher.from_concepts(read_concepts(data / "concepts.txt"))
    labels = matcher.match(tags)
    groups = draw_groups(tags.tagged, settings.folds, settings.seed)
    drawn = draw_folds(groups, labels, matcher.names, settings.seed, settings.pool, settings.positives)
    folds = [
        (concept, np.concatenate(pair))
        for concept, extras in enumerate(drawn.extras)
        for pair in zip(drawn.pools, extras, strict=True)
    ]
    first = histograms(data, folds[0][1])
    width = fastest_width(first[:500], first)
    seconds, pairs, support, seen = 0, 0, 0, 0
    for index in np.linspace(0, len(folds) - 1, sample).astype(int):
        concept, rows = folds[index]
        pieces, positive = sliced(histograms(data, rows), width), labels[rows][:, [concept]].toarray().ravel()
        started = time.perf_counter()
        gram = kernel(pieces, pieces)
        solving = time.perf_counter()
        machine = SVC(kernel="precomputed", class_weight="balanced").fit(gram, positive)
        # The solver uses one core, so several could run at once.
        seconds += solving - started + (time.perf_counter() - solving) / os.cpu_count()
        pairs, support, seen = pairs + len(rows) ** 2, support + len(machine.support_), seen + len(rows)
    training = seconds / pairs * sum(len(rows) ** 2 for _, rows in folds)
    # An image is in several folds, so this share understates the support vectors, which favours the peer.
    vectors = len(np.unique(np.concatenate([rows for _, rows in folds]))) * support / seen
    print(f"peer: {sample} of {len(folds):,} folds, {width} columns a call, {vectors:,.0f} support vectors")
    queries = sliced(first[:1000], width)
    rate = 1000 * len(pieces[0]) / best_time(lambda: kernel(queries, pieces), 2) / vectors
    return training, rate


def gram_seconds(data, images, sample=1000):
    """Seconds for the whole of K0, scaled up from `sample` rows against all."""
    rows = histograms(data, slice(images))
    width = fastest_width(rows[:200], rows[:2000])
    right = sliced(rows, width)
    blocks = [[piece[top : top + 2000] for piece in right] for top in range(0, images, 2000)]
    left = sliced(rows[:sample], width)
    return best_time(lambda: [kernel(left, block) for block in blocks], 2) * images / sample
