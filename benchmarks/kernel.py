"""The intersection kernel on one thread, beside faiss's L1 distances. The histograms are synthetic.

python -m benchmarks.kernel
"""

import faiss
import numpy as np

import cdk_dask
from benchmarks.watch import best_time
from cdk_dask.collection.views import View, add_visual_kernel

ROWS = 1500


def compare(width, density):
    random = np.random.default_rng(0)
    raw = (0.05 + random.exponential(size=(2, ROWS, width))) * (random.random((2, ROWS, width)) < density)
    X, Y = (raw / raw.sum(axis=2, keepdims=True)).astype(np.float32)
    view = View("view", width, signed=False)
    left, right = view.encode(X, "X"), view.encode(Y, "Y")

    def pipeline():
        out = np.zeros((ROWS, ROWS), np.float32)
        add_visual_kernel(out, [view], lambda _, bins: left[:, bins], lambda _, bins: right[:, bins])
        return out

    calls = [
        lambda: faiss.pairwise_distances(X, Y, faiss.METRIC_L1),
        pipeline,
        lambda: cdk_dask.intersection_kernel(X, Y),
    ]
    # In turns, so that a noisy spell falls on all three.
    peer, rounded, floats = np.min([[best_time(call, 1) for call in calls] for _ in range(5)], axis=0)
    exact = np.minimum(X[:20, None].astype(float), Y).sum(axis=2)
    errors = [np.abs(call()[:20] - exact).max() for call in calls[1:]]
    print(
        f"{width:>6,} {density:>8.0%} {ROWS**2 * width / peer / 1e9:>10.1f} "
        f"{peer / rounded:>8.1f}x {errors[0]:>8.0e} {peer / floats:>8.1f}x {errors[1]:>8.0e}"
    )


if __name__ == "__main__":
    faiss.omp_set_num_threads(1)
    print("  bins non-zero  faiss G/s  pipeline    error   float32    error")
    for width in (500, 5000):
        for density in (1.0, 0.4):
            compare(width, density)
