"""What a user could do without pixels. Cut-offs are the best in hindsight, which flatters them."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.real_data import DataSet, pooled
from cdk_dask import Annotations, measures


def frequency(data: DataSet) -> Annotations:
    """Every image gets each concept's frequency in the training tags."""
    return _best_cutoff(data, _frequencies(data))


def tag_match(data: DataSet) -> Annotations:
    """Ties are broken by frequency."""
    matches = data.matches()[data.queries]
    return pooled(data, [matches + _frequencies(data)], [matches])


def text(data: DataSet) -> Annotations:
    """Logistic regression on the TF-IDF of the tags, plus the tag match."""
    matches, blocks = data.matches(), []
    for training, queries in data.splits:
        vectoriser = TfidfVectorizer(analyzer=list)
        known = vectoriser.fit_transform(data.images.take(training).tags)
        new = vectoriser.transform(data.images.take(queries).tags)
        scores = matches[queries].astype(float)
        for concept in np.flatnonzero(matches[training].any(axis=0)):
            model = LogisticRegression(class_weight="balanced").fit(known, matches[training, concept])
            scores[:, concept] += model.predict_proba(new)[:, 1]
        blocks.append(scores)
    return _best_cutoff(data, np.vstack(blocks))


def _frequencies(data: DataSet) -> np.ndarray:
    matches = data.matches()
    return np.vstack(
        [np.tile(matches[rows].mean(axis=0), (len(queries), 1)) for rows, queries in data.splits]
    )


def _best_cutoff(data: DataSet, scores: np.ndarray) -> Annotations:
    truth, cutoffs = data.truth(), np.quantile(scores, 1 - np.geomspace(0.005, 0.5, 60))
    best = max(cutoffs, key=lambda cutoff: measures.mf_samples(scores >= cutoff, truth))
    return pooled(data, [scores], [scores >= best])
