"""The method written out plainly, in dense float64, sharing no code with the package."""

import numpy as np
from sklearn.svm import SVC


def histograms(rows):
    rows = np.asarray(rows, float)
    totals = np.abs(rows).sum(axis=1, keepdims=True)
    return np.hstack([rows.clip(0), (-rows).clip(0)]) / np.where(totals > 0, totals, 1)


def intersection(X, Y):
    return np.array([np.minimum(x, Y).sum(axis=1) for x in X])


def mean_intersection(left, right):
    return np.mean([intersection(X, Y) for X, Y in zip(left, right, strict=True)], axis=0)


def shared(train_sets, query_sets):
    """`W` of a graph of shared tags or groups, with the new images' rows below it."""
    return np.array([[len(set(a) & set(b)) for b in train_sets] for a in [*train_sets, *query_sets]], float)


def normalised(weights):
    """`P`, and the rows that new images have in it."""
    weights, size = weights * (1 - np.eye(*weights.shape)), weights.shape[1]
    sums = weights[:size].sum(axis=0)
    return np.split(np.divide(weights, sums, out=np.zeros_like(weights), where=sums > 0), [size])


def links(train_tags, query_tags):
    return normalised(shared(train_tags, query_tags))


def cdk(K0, P, gamma, iterations):
    K = K0
    for _ in range(iterations):
        K = K0 + gamma * P @ K @ P.T
    return K


def kernels(run, train, query, gamma=1.0, iterations=2, weights=None):
    """Training x training and query x training, for two `Synthetic` collections.

    `weights` take the place of the tag graph's.
    """
    X, Q = ([histograms(rows) for rows in part.features.values()] for part in (train, query))
    P, p = (
        links(list(train.tags.values()), list(query.tags.values()))
        if weights is None
        else normalised(weights)
    )
    if run >= 5:
        powers = [np.linalg.matrix_power(P, k) for k in range(iterations + 1)]
        Q = [
            np.hstack([q, *(gamma ** ((k + 1) / 2) * p @ powers[k] @ x for k in range(iterations))])
            for q, x in zip(Q, X, strict=True)
        ]
        X = [np.hstack([gamma ** (k / 2) * powers[k] @ x for k in range(iterations + 1)]) for x in X]
    K0, to_train = mean_intersection(X, X), mean_intersection(Q, X)
    if run in (3, 4):
        return cdk(K0, P, gamma, iterations), to_train + gamma * p @ cdk(K0, P, gamma, iterations - 1) @ P.T
    return K0, to_train


def svm_scores(K, to_train, labels, rows):
    """Trained on `rows` alone."""
    machine = SVC(kernel="precomputed", class_weight="balanced", tol=1e-6)
    return machine.fit(K[np.ix_(rows, rows)], labels[rows]).decision_function(to_train[:, rows])
