"""The graph of links between images, and the context-dependent kernel, `K(t+1) = K0 + gamma P K(t) P'`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from cdk_dask.errors import InputError
from cdk_dask.kernels.aligned import aligned
from cdk_dask.kernels.jit import borrowing


class LinkGraph:
    """`P = W D^-1`, never formed. `W = A B'` with a zero diagonal, `D` holds its column sums, and 1/0 = 0.

    `A`, the `incidence`, and `B`, the `sending`, are images x hubs. In the tag graph both mark keywords.
    `spread(A, collect(M), self_links, M)` turns `M` into `P M`.
    A new image has a row of `A` and no link to itself.
    """

    def __init__(self, incidence: sparse.csr_array, sending: sparse.csr_array | None = None) -> None:
        self.incidence = sparse.csr_array(incidence, dtype=np.float32)
        sending = sparse.csr_array(incidence if sending is None else sending, dtype=float)
        own = (sending * self.incidence).sum(axis=1)
        self.degrees = sending @ np.bincount(incidence.indices, incidence.data, incidence.shape[1]) - own
        self.degrees[self.degrees <= 1e-9 * own] = 0
        inverse = np.divide(1, self.degrees, out=np.zeros(len(own)), where=self.degrees > 0)
        self.self_links = (own * inverse).astype(np.float32)
        shares = (sending.data * inverse.repeat(np.diff(sending.indptr))).astype(np.float32)
        self._sending = (sending.indptr, sending.indices, shares)

    def collect(self, bands: Iterable[np.ndarray]) -> np.ndarray:
        """`B' D^-1 M`: what the images send to each hub. `M` comes in `bands` of rows, from the top."""
        (starts, hubs, shares), collected = self._sending, None
        for band in bands:
            if collected is None:
                collected = aligned(np.zeros, (self.incidence.shape[1], band.shape[1]), np.float32)
            _collect(collected, starts, hubs, shares, np.ascontiguousarray(band, np.float32))
            starts = starts[len(band) :]
        return np.asarray(collected)

    def propagate(self, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """These `rows` of `P M`, for `M = values`."""
        received = np.array(values[rows], np.float32, order="C")
        spread(self.incidence[rows], self.collect([values]), self.self_links[rows], received)
        return received


def spread(
    incidence: sparse.csr_array, collected: np.ndarray, self_links: np.ndarray | None, values: np.ndarray
) -> None:
    """Replace the images' `values` by what they get from their hubs, less what they sent there."""
    own = np.zeros(len(values), np.float32) if self_links is None else self_links
    _spread(values, incidence.indptr, incidence.indices, np.float32(incidence.data), collected, own)


@borrowing
def _collect(
    collected: np.ndarray, starts: np.ndarray, hubs: np.ndarray, shares: np.ndarray, values: np.ndarray
) -> None:
    for image in range(len(values)):
        for link in range(starts[image], starts[image + 1]):
            row, target, share = values[image], collected[hubs[link]], shares[link]
            for d in range(len(row)):
                target[d] += share * row[d]


@borrowing
def _spread(
    values: np.ndarray,
    starts: np.ndarray,
    hubs: np.ndarray,
    weights: np.ndarray,
    collected: np.ndarray,
    self_links: np.ndarray,
) -> None:
    for image in range(len(values)):
        row, own = values[image], -self_links[image]
        for d in range(len(row)):
            row[d] *= own
        for link in range(starts[image], starts[image + 1]):
            hub, weight = collected[hubs[link]], weights[link]
            for d in range(len(row)):
                row[d] += weight * hub[d]


def check_context(gamma: float, iterations: int) -> None:
    if isinstance(gamma, str) or not 0 <= gamma < np.inf:
        raise InputError(f"gamma must be finite and 0 or more, not {gamma}")
    if iterations < 0:
        raise InputError(f"iterations must be 0 or more, not {iterations}")


def context_kernel(K0: Any, P: Any, gamma: float = 1.0, iterations: int = 2) -> np.ndarray:
    """`K(iterations)`, where `K(0) = K0` and `K(t+1) = K0 + gamma P K(t) P'`, in memory.

    `K0` is images x images and `P` any sparse matrix of that shape. For a stored collection, use `gram`.

    >>> context_kernel(np.eye(2), sparse.csr_array([[0, 1], [1, 0]]), 0.5, 1).tolist()
    [[1.5, 0.0], [0.0, 1.5]]
    """
    check_context(gamma, iterations)
    start = np.asarray(K0)
    start = start.astype(np.result_type(start.dtype, np.float32), copy=False)
    links = sparse.csr_array(P, dtype=start.dtype)
    if start.ndim != 2 or not start.shape == start.shape[::-1] == links.shape:
        raise InputError(f"K0 and P must be square and of one shape, not {start.shape} and {links.shape}")
    kernel = start.copy()
    for _ in range(iterations):
        kernel = links @ (links @ kernel.T).T
        kernel *= gamma
        kernel += start
    return kernel
