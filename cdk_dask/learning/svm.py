"""One SVM on one fold's precomputed kernel."""

from __future__ import annotations

import numpy as np


class FoldKernel:
    """Kernels that share a pool's block, laid out in one buffer as the solver wants them."""

    def __init__(self, pool: np.ndarray, most_extras: int) -> None:
        self._pool = pool
        self._buffer = np.empty((len(pool) + most_extras) ** 2)
        self._size = -1

    def with_extras(self, cross: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The pool first, then the extras. Valid until the next call."""
        split, size = len(self._pool), len(self._pool) + len(own)
        kernel = self._buffer[: size * size].reshape(size, size)
        if size != self._size:
            kernel[:split, :split] = self._pool
            self._size = size
        kernel[split:, :split], kernel[:split, split:], kernel[split:, split:] = cross, cross.T, own
        return kernel


def fit_svm(kernel: np.ndarray, positive: np.ndarray, cost: float) -> tuple[np.ndarray, float]:
    """Each image's signed dual coefficient, and the intercept, with the two classes weighted equally.

    A fold of one class has nothing to learn, and scores every image at that class's margin.
    """
    from sklearn import config_context  # slow to import, and the default recipe does without
    from sklearn.svm import SVC

    duals = np.zeros(len(positive), np.float32)
    if positive.all() or not positive.any():
        return duals, 1.0 if positive.any() else -1.0
    with config_context(assume_finite=True, skip_parameter_validation=True):
        # Shrinking saves kernel evaluations, and here costs more than looking them up.
        machine = SVC(C=cost, kernel="precomputed", class_weight="balanced", shrinking=False, random_state=0)
        machine.fit(kernel, positive)
    duals[machine.support_] = machine.dual_coef_[0]
    return duals, float(machine.intercept_[0])
