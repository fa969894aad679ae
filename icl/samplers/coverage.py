"""Coverage: predict the pieces of a query's answer from the pool, and select the examples that show them.

`book/manual/coverage.md` has the equations, and how the constants were chosen.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
from scipy import linalg, sparse

from icl.arrays import Floats, Indices
from icl.errors import IclError, check_name
from icl.models.encoder import Encoder
from icl.samplers.base import ExcludedIndices
from icl.samplers.hybrid import HybridTopK, Neighbors, select_used_columns
from icl.samplers.ngrams import join_ngrams, split_tokens
from icl.tasks.task import Example

NEIGHBOR_COUNT = 100
RIDGE = 0.1
SIMILARITY_WEIGHT = 0.3
COPIED = "<copied>"


class Coverage(HybridTopK):
    """Selects the examples of `pool` whose answers are most like the one predicted for the query, with no model.

    Args:
        pool: the examples to select from, such as `task.pool`.
        target: "answer", or "query" to cover the query's own terms, as an ablation.
        decay: the share of its weight that a feature keeps when a selected example shows it, from 0 to 1.
        penalty: the cost of showing a feature that is not expected, where showing an expected one gains 1.
        encoder: an `Encoder`, or its Hub name or directory. The default is `all-MiniLM-L6-v2`.
        keep_repeats: whether an example with the query's own input may be selected.

    Example:
        >>> pool = icl.load_task("toy_commands").pool
        >>> (indices,) = icl.Coverage(pool).select(["switch the hall lamp off"], k=2)
        >>> [pool[index].answer for index in indices]
        ['at(4,switch(hall.lamp,off))', 'at(9,switch(hall.lamp,off))']
    """

    def __init__(
        self,
        pool: Sequence[Example],
        *,
        target: str = "answer",
        decay: float = 0.8,
        penalty: float = 0.3,
        encoder: Encoder | str | None = None,
        keep_repeats: bool = False,
    ) -> None:
        if not (0 <= decay <= 1 and 0 <= penalty < np.inf):
            raise IclError(f"`decay` must be from 0 to 1 and `penalty` finite and >= 0, got {decay} and {penalty}.")
        super().__init__(pool, encoder=encoder, keep_repeats=keep_repeats)
        self.target = check_name("target", target, ["answer", "query"])
        self.decay = decay
        self.penalty = penalty
        self._pool = tuple(pool)

    @cached_property
    def _answer_features(self) -> sparse.csr_array:
        """Whether each example's answer has each feature."""
        from sklearn.feature_extraction.text import CountVectorizer

        vectorizer = CountVectorizer(analyzer=list_answer_features, binary=True, dtype=np.float32)
        return sparse.csr_array(vectorizer.fit_transform(self._pool))

    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices:
        describe_target = self._predict_answer if self.target == "answer" else self._describe_query
        picks = np.empty((len(texts), k), dtype=np.intp)
        for index, neighbors in enumerate(self._find_neighbors(texts, max(NEIGHBOR_COUNT, k), excluded_indices)):
            features, probabilities = describe_target(neighbors)
            expected_count = max(probabilities.sum(), 1)
            surplus = features @ (1 - probabilities) / expected_count
            own_gains = SIMILARITY_WEIGHT * neighbors.similarities - self.penalty * surplus
            ranks = cover_greedily(features, probabilities / expected_count, own_gains, self.decay, k)
            picks[index] = neighbors.indices[ranks]
        return picks

    def _predict_answer(self, neighbors: Neighbors) -> tuple[Floats, Floats]:
        """Return the neighbors' answer features, and each one's probability by kernel ridge regression."""
        features, _ = select_used_columns(self._answer_features[neighbors.indices])
        kernel = self._compute_similarities(neighbors.indices) + RIDGE * np.eye(len(features))
        coefficients = linalg.cho_solve(linalg.cho_factor(kernel), neighbors.similarities)
        return features, np.clip(coefficients @ features, 0, 1)

    def _describe_query(self, neighbors: Neighbors) -> tuple[Floats, Floats]:
        """Return the terms of the neighbors' inputs, and whether the query has each."""
        weights, terms = select_used_columns(self._terms.by_example[neighbors.indices])
        return np.sign(weights), np.isin(terms, neighbors.query_terms).astype(float)


def list_answer_features(example: Example) -> list[str]:
    """Return the n-grams of the answer's words, the n-grams of its skeleton, and the whole skeleton.

    The *skeleton* is the answer with a placeholder for each run of words that it copies from the input.
    """
    tokens = split_tokens(example.answer)
    words = [token for token in tokens if any(map(str.isalnum, token))]
    copied_words = set(words) & set(split_tokens(example.key))
    skeleton: list[str] = []
    for is_copied, run in groupby(tokens, key=copied_words.__contains__):
        skeleton += [COPIED] if is_copied else run
    return [
        *(f"words {ngram}" for ngram in join_ngrams(words, max_length=2)),
        *(f"skeleton {ngram}" for ngram in join_ngrams(skeleton, max_length=3)),
        f"whole {' '.join(skeleton)}",
    ]


def cover_greedily(features: Floats, weights: Floats, own_gains: Floats, decay: float, k: int) -> Indices:
    """Select `k` rows of the 0/1 matrix `features`, and order them by their gain in an empty set.

    A row gains its entry of `own_gains` plus the `weights` of its features, which are then multiplied by `decay`.
    """
    first_gains = own_gains + features @ weights
    picks = np.empty(k, dtype=np.intp)
    for step in range(k):
        gains = own_gains + features @ weights
        gains[picks[:step]] = -np.inf
        picks[step] = gains.argmax()
        weights = np.where(features[picks[step]], decay * weights, weights)
    return picks[np.argsort(-first_gains[picks], kind="stable")]
