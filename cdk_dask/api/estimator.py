"""The stages as a scikit-learn classifier."""

from __future__ import annotations

import copy
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, make_dataclass
from functools import partial, update_wrapper
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import check_scoring
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import check_is_fitted, validate_data

from cdk_dask.api.in_memory import PackedModel
from cdk_dask.errors import InputError
from cdk_dask.readers.tables import read_tags
from cdk_dask.settings import RULES
from cdk_dask.tags import TagLists

_SETTINGS = [name for name in RULES if name != "seed"]  # scikit-learn calls that one random_state
# scikit-learn finds an estimator's parameters in the signature of __init__, which the dataclass writes.
_WithSettings: Any = make_dataclass(
    "_WithSettings", [(name, Any, None) for name in _SETTINGS], kw_only=True, eq=False, repr=False
)
_MATRIX: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


@dataclass(eq=False, repr=False)
class CdkClassifier(ClassifierMixin, BaseEstimator, _WithSettings):
    """Kernel SVMs on histograms or embeddings, with each image's tags as context.

    `y` holds the labels: a 0/1 matrix with a column a concept, or one class an image. `tags`, a list of
    words for each row of `X`, are evidence and never labels. They are requested for metadata routing.

    Parameters
    ----------
    views : list of (start, stop), default=None
        The columns of `X` that make each view. None takes all of them as one.
    run, gamma, folds, ... : default=None
        Each setting of `cdk_dask.train` but `seed`. None keeps its default.
    random_state : int, RandomState or None, default=0
        Draws the folds.
    scoring : str or scorer, default="accuracy"
        What `score` measures. A search's own `scoring` would predict without the tags.
    scratch : path or URL, default=None
        Where `fit` keeps its stores until it ends. A cluster's workers must see it.

    Attributes
    ----------
    classes_ : ndarray
        The classes, or the column numbers of a multi-label `y`.
    """

    __metadata_request__fit = {"tags": True}
    __metadata_request__decision_function = {"tags": True}
    __metadata_request__predict = {"tags": True}
    __metadata_request__score = {"tags": True}

    views: Sequence[tuple[int, int]] | None = None
    _: KW_ONLY
    random_state: Any = 0
    scoring: Any = "accuracy"
    scratch: Any = None

    def fit(self, X: Any, y: Any, tags: Any = None) -> CdkClassifier:
        """Learn `y` from the rows of `X` and, if given, their `tags`."""
        self.__dict__.pop("_model", None)  # a fit that fails must not leave the last one under new classes
        X, y = validate_data(self, X, y, multi_output=True, ensure_min_samples=2, **_MATRIX)
        labels = self._encode(y)
        self._columns = _column_ranges(self.views, X.shape[1])
        self._learned = np.unique(labels.indices)
        seed = self.random_state
        self._model = PackedModel.train(
            [X[:, columns] for columns in self._columns],
            _tag_lists(tags, X.shape[0]),
            labels[:, self._learned],
            tempfile.gettempdir() if self.scratch is None else self.scratch,
            fit_cutoffs=self._multilabel and self.run is None and self.threshold is None,
            seed=seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1),
            **{name: getattr(self, name) for name in _SETTINGS},
        )
        return self

    def decision_function(self, X: Any, tags: Any = None) -> np.ndarray:
        """Multi-label: each score less its cut-off. Else each class's score, or the second's lead of two."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_MATRIX)
        features = [X[:, columns] for columns in self._columns]
        scores, cutoffs = self._model.score(features, _tag_lists(tags, X.shape[0]))
        if not self._multilabel:
            return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores
        margins = np.full((len(scores), len(self.classes_)), -1, np.float32)  # for a label that no image had
        margins[:, self._learned] = scores - cutoffs
        return margins

    def predict(self, X: Any, tags: Any = None) -> np.ndarray:
        """Multi-label: a 0/1 matrix. Else the best class of each image."""
        margins = self.decision_function(X, tags)
        if self._multilabel:
            return (margins > 0).astype(self._label_type)
        return self.classes_[(margins > 0).astype(int) if margins.ndim == 1 else margins.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, tags: Any = None) -> float:
        """The measure that `scoring` names, of predictions that use the `tags`."""
        informed = copy.copy(self)
        for method in (self.predict, self.decision_function):
            setattr(informed, method.__name__, update_wrapper(partial(method, tags=tags), method))
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return check_scoring(self, self.scoring or "accuracy")(informed, X, y, **weights)

    def _encode(self, y: Any) -> sparse.csr_array:
        """Images x classes."""
        check_classification_targets(y)
        self._multilabel, self._label_type = is_multilabel(y), y.dtype
        if self._multilabel:
            self.classes_, labels = np.arange(y.shape[1]), sparse.csr_array(y == 1)
            if not labels.nnz:
                raise InputError("y gives no image any label")
            return labels
        self.classes_, codes = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has one class, and there must be two or more")
        return sparse.csr_array((np.ones(len(codes), bool), codes, np.arange(len(codes) + 1)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = True
        return tags


def _column_ranges(views: Any, width: int) -> list[slice]:
    if views is None:
        return [slice(0, width)]
    try:
        ranges = [slice(start, stop) for start, stop in views]
        if ranges and all(
            len(range(width)[span]) == span.stop - span.start > 0 <= span.start for span in ranges
        ):
            return ranges
    except (TypeError, ValueError):
        pass
    raise InputError(f"views must list (start, stop) ranges within the {width:,} columns of X, not {views!r}")


def _tag_lists(tags: Any, rows: int) -> TagLists:
    """By position, whatever a Series' index says, as scikit-learn splits them."""
    if tags is None:
        return TagLists.empty(rows)
    if isinstance(tags, str | Mapping) or getattr(tags, "ndim", 1) != 1:
        raise InputError(f"tags must hold a list of words for each row of X, not be a {type(tags).__name__}")
    if len(tags) != rows:
        raise InputError(f"X has {rows:,} rows but tags has {len(tags):,}")
    return read_tags(list(tags)).tags
