"""TopK on a hybrid similarity: the mean of an encoder's cosine and a TF-IDF cosine on terms and pairs of terms."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from icl.arrays import Floats, Indices
from icl.models.checkpoint import MINILM
from icl.models.encoder import Encoder
from icl.samplers.base import ExcludedIndices, select_top_indices
from icl.samplers.ngrams import join_ngrams, split_terms
from icl.samplers.topk import TopK
from icl.tasks.task import Example


class Neighbors(NamedTuple):
    indices: Indices
    """Pool indices, the most similar first."""
    similarities: Floats
    query_terms: Indices
    """The columns of the query's terms in the TF-IDF matrix."""


class _TermIndex(NamedTuple):
    vectorizer: Any
    by_example: sparse.csr_array
    by_term: sparse.csr_array


class HybridTopK(TopK):
    """Ranks examples by the mean of two cosines: under an encoder, and of TF-IDF vectors.

    Args:
        pool: the examples to select from, such as `task.pool`.
        encoder: an `Encoder`, or its Hub name or directory. The default is `all-MiniLM-L6-v2`.
        keep_repeats: whether an example with the query's own input may be selected.

    Example:
        >>> pool = icl.load_task("toy_reviews", pool_size=12).pool
        >>> (indices,) = icl.HybridTopK(pool).select(["The museum was awful."], k=2)
        >>> [pool[index].key for index in indices]
        ['Honestly, that museum is awful.', 'The museum was charming.']
    """

    def __init__(
        self, pool: Sequence[Example], *, encoder: Encoder | str | None = None, keep_repeats: bool = False
    ) -> None:
        super().__init__(pool, encoder=encoder or MINILM, keep_repeats=keep_repeats)

    @cached_property
    def _terms(self) -> _TermIndex:
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectorizer = TfidfVectorizer(analyzer=_list_input_ngrams, binary=True, dtype=np.float32)
        matrix = sparse.csr_array(vectorizer.fit_transform(self.keys))
        return _TermIndex(vectorizer, matrix, matrix.T.tocsr())

    def _find_neighbors(self, texts: list[str], count: int, excluded_indices: ExcludedIndices) -> Iterator[Neighbors]:
        """Yield each text's `count` most similar examples, or all that are not excluded."""
        for text, vector, excluded in zip(texts, self.encoder.embed(texts), excluded_indices, strict=True):
            terms, weights = self._weigh_terms(text)
            similarities = (self.vectors @ vector + weights @ self._terms.by_term[terms]) / 2
            indices = select_top_indices(similarities, min(count, len(self.keys) - len(excluded)), excluded)
            yield Neighbors(indices, similarities[indices], terms)

    def _weigh_terms(self, text: str) -> tuple[Indices, Floats]:
        """Return the columns and values of the text's TF-IDF vector, as the vectorizer would at ten times the cost."""
        vectorizer = self._terms.vectorizer
        columns = {vectorizer.vocabulary_.get(ngram) for ngram in _list_input_ngrams(text)} - {None}
        terms = np.array(sorted(columns), dtype=np.intp)
        weights = vectorizer.idf_[terms].astype(np.float32)
        return terms, (weights / np.sqrt(np.sum(weights**2, dtype=float))).astype(np.float32)

    def _compute_similarities(self, indices: Indices) -> Floats:
        """Return the similarity of each pair of the pool's examples at `indices`."""
        vectors = self.vectors[indices]
        terms, _ = select_used_columns(self._terms.by_example[indices])
        return (vectors @ vectors.T + terms @ terms.T) / 2

    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices:
        return np.array([neighbors.indices for neighbors in self._find_neighbors(texts, k, excluded_indices)])


def select_used_columns(matrix: sparse.csr_array) -> tuple[Floats, Indices]:
    """Return the columns of `matrix` that have a value, as a dense array, and their indices."""
    used_columns, columns = np.unique(matrix.indices, return_inverse=True)
    shape = matrix.shape[0], len(used_columns)
    return sparse.csr_array((matrix.data, columns, matrix.indptr), shape=shape).toarray(), used_columns


def _list_input_ngrams(text: str) -> list[str]:
    """The two markers let a pair say how a text starts or ends."""
    return join_ngrams(["<start>", *split_terms(text), "<end>"], max_length=2)
