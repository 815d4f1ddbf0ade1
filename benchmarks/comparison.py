"""Two methods' difference in a measure, with a paired bootstrap interval over images."""

from collections.abc import Callable

import numpy as np

from cdk_dask import Annotations, measures

DRAWS = 300
Measure = Callable[[np.ndarray], float]  # of some rows, which may repeat


def figure(name: str, found: Annotations, truth: np.ndarray) -> float:
    return _measure(name, found, truth)(np.arange(len(truth)))


def gain(name: str, found: Annotations, rival: Annotations, truth: np.ndarray) -> str:
    """In points, with a 95% interval. Percentiles would be off centre, as draws lose the rarest concepts."""
    ours, theirs = _measure(name, found, truth), _measure(name, rival, truth)
    draws = np.random.default_rng(0).integers(len(truth), size=(DRAWS, len(truth)))
    whole, *drawn = (100 * (ours(rows) - theirs(rows)) for rows in [np.arange(len(truth)), *draws])
    return f"{whole:+.1f} ± {1.96 * np.std(drawn):.1f}"


def calibration_error(scores: np.ndarray, truth: np.ndarray) -> float:
    """The mean gap between score and true share, over all pairs, in ten equal bands of the score."""
    bands = np.minimum(scores * 10, 9).astype(int).ravel()
    return float(np.abs(np.bincount(bands, (scores - truth).ravel())).sum() / scores.size)


def _measure(name: str, found: Annotations, truth: np.ndarray) -> Measure:
    scores, assigned = found.scores, found.assigned
    ap, f1 = measures.ap_by_image(scores, truth), measures.f1_by_image(assigned, truth)
    by_name: dict[str, Measure] = {
        "MAP by image": lambda rows: measures.mean(ap[rows]),
        "MAP by concept": lambda rows: measures.map_by_concept(scores[rows], truth[rows]),
        "MF-samples": lambda rows: measures.mean(f1[rows]),
        "MF-concepts": lambda rows: measures.mf_concepts(assigned[rows], truth[rows]),
        "F1 at five": lambda rows: (
            measures.top_measures_of(measures.count_top_cells(scores[rows], truth[rows])).f1
        ),
    }
    return by_name[name]
