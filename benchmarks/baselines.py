"""What a user could do without pixels, or without tags. Cut-offs are the best in hindsight."""

from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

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


def zero_shot(data: DataSet, folder: Path) -> Annotations:
    """The cosine between each picture and the text of each concept's name, which `folder` holds."""
    [pictures] = data.images.take(data.queries).features.values()
    texts = np.load(folder / "siglip2-text.npy")
    return _best_cutoff(data, normalize(pictures.astype(float)) @ normalize(texts.astype(float)).T)


def _frequencies(data: DataSet) -> np.ndarray:
    matches = data.matches()
    return np.vstack(
        [np.tile(matches[rows].mean(axis=0), (len(queries), 1)) for rows, queries in data.splits]
    )


def _best_cutoff(data: DataSet, scores: np.ndarray) -> Annotations:
    truth, cutoffs = data.truth(), np.quantile(scores, 1 - np.geomspace(0.005, 0.5, 60))
    best = max(cutoffs, key=lambda cutoff: measures.mf_samples(scores >= cutoff, truth))
    return pooled(data, [scores], [scores >= best])
