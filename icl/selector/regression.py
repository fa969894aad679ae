"""A logistic regression from the encoder's vectors to labels, by scikit-learn."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from icl.arrays import Floats, Indices
from icl.samplers.base import ExcludedIndices

REGULARIZATIONS = (0.01, 0.1, 1.0)
"""The values of 1 / C to choose from. The first is the default, and wins a tie."""
TUNING_ROW_COUNTS = range(100, 2001)
TUNING_FOLD_COUNT = 4
MAX_FOLD_COUNT = 20
ABSENT_LABEL_LOGIT = -1e4


class Regression(NamedTuple):
    weights: Floats
    """Of shape (labels, dimensions)."""
    biases: Floats

    def compute_logprobs(self, vectors: Floats) -> Floats:
        """Return an array of shape (len(vectors), labels)."""
        return np.asarray(log_softmax(vectors @ self.weights.T + self.biases, axis=1))


def fit_regression(vectors: Floats, targets: Indices, label_count: int, regularization: float) -> Regression:
    """`targets` has the label index of each of `vectors`. A label that none has is never predicted."""
    from sklearn.linear_model import LogisticRegression

    weights = np.zeros((label_count, vectors.shape[1]), dtype=np.float32)
    biases = np.full(label_count, ABSENT_LABEL_LOGIT, dtype=np.float32)
    present_labels = np.unique(targets)
    biases[present_labels] = 0
    if len(present_labels) > 1:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of many labels, or of few iterations.
            fitted = LogisticRegression(C=1 / regularization, max_iter=300).fit(vectors, targets)
        fitted_labels = present_labels[-len(fitted.coef_) :]  # Of two labels, only the second has weights.
        weights[fitted_labels] = fitted.coef_
        biases[fitted_labels] = fitted.intercept_
    return Regression(weights, biases)


def choose_regularization(vectors: Floats, targets: Indices, label_count: int) -> float:
    """Return the most accurate of `REGULARIZATIONS` in a cross-validation on the first rows, if there are enough."""
    vectors = vectors[: TUNING_ROW_COUNTS[-1]]
    targets = targets[: len(vectors)]
    if len(vectors) not in TUNING_ROW_COUNTS:
        return REGULARIZATIONS[0]
    own_indices = [[index] for index in range(len(vectors))]

    def count_correct(regularization: float) -> int:
        logprobs = cross_validate(
            vectors, targets, label_count, regularization, vectors, own_indices, TUNING_FOLD_COUNT
        )
        return int(np.sum(logprobs.argmax(axis=1) == targets))

    return max(REGULARIZATIONS, key=count_correct)


def cross_validate(
    vectors: Floats,
    targets: Indices,
    label_count: int,
    regularization: float,
    query_vectors: Floats,
    excluded_indices: ExcludedIndices,
    max_fold_count: int = MAX_FOLD_COUNT,
) -> Floats:
    """Return each query's log-probabilities from a fit without its `excluded_indices`.

    Queries share a fit in folds, each of which excludes about one in `max_fold_count` of the `vectors`.
    """
    excluded_count = sum(map(len, excluded_indices))
    fold_count = int(np.clip(np.ceil(max_fold_count * excluded_count / len(vectors)), 1, max_fold_count))
    logprobs = np.empty((len(query_vectors), label_count))
    for fold in range(min(fold_count, len(query_vectors))):
        kept = _list_kept_indices(len(vectors), excluded_indices[fold::fold_count])
        regression = fit_regression(vectors[kept], targets[kept], label_count, regularization)
        logprobs[fold::fold_count] = regression.compute_logprobs(query_vectors[fold::fold_count])
    return logprobs


def _list_kept_indices(length: int, excluded_indices: ExcludedIndices) -> Indices:
    is_kept = np.ones(length, dtype=bool)
    for indices in excluded_indices:
        is_kept[list(indices)] = False
    return np.flatnonzero(is_kept)
