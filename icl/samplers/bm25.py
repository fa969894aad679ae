"""BM25 as a sparse product, in two variants: Lucene's, and the one behind the papers' TopK-BM25."""

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from icl.arrays import Floats, Indices
from icl.samplers.base import ExcludedIndices, Sampler, select_top_indices
from icl.samplers.ngrams import split_terms
from icl.tasks.task import Example

K1 = 1.5
B = 0.75
EPSILON = 0.25


class BM25(Sampler):
    """Ranks examples by BM25 with Lucene's idf, in any case and script.

    Args:
        pool: the examples to select from, such as `task.pool`.
        keep_repeats: whether an example with the query's own input may be selected.

    Example:
        >>> pool = icl.load_task("toy_reviews", pool_size=12).pool
        >>> (indices,) = icl.BM25(pool).select(["The museum was awful."], k=2)
        >>> [pool[index].key for index in indices]
        ['The museum was charming.', 'Her new museum is awful.']
    """

    def __init__(self, pool: Sequence[Example], *, keep_repeats: bool = False) -> None:
        super().__init__(pool, keep_repeats=keep_repeats)
        self._term_ids: dict[str, int] = {}
        documents = []
        for key in self.keys:
            documents.append([self._term_ids.setdefault(term, len(self._term_ids)) for term in self.tokenize(key)])
        lengths = np.array([len(document) for document in documents])
        term_ids = np.fromiter(itertools.chain.from_iterable(documents), dtype=np.int32)
        document_ids = np.repeat(np.arange(len(documents), dtype=np.int32), lengths)
        shape = len(documents), len(self._term_ids)
        self._weights = sparse.csc_array((np.ones(len(term_ids)), (document_ids, term_ids)), shape=shape)
        if self._term_ids:
            counts = self._weights.data
            frequencies = np.diff(self._weights.indptr)
            saturation = K1 * (1 - B + B * lengths[self._weights.indices] / lengths.mean())
            idf = np.repeat(self.compute_idf(frequencies, len(documents)), frequencies)
            self._weights.data = idf * counts * (K1 + 1) / (counts + saturation)

    @staticmethod
    def tokenize(text: str) -> list[str]:
        """Return the case-folded words and symbols of `text`. An unspaced script gives characters and bigrams."""
        return split_terms(text)

    @staticmethod
    def compute_idf(frequencies: Indices, document_count: int) -> Floats:
        """Return the weight, always positive, of terms that occur in `frequencies` of `document_count` documents."""
        return np.log1p((document_count - frequencies + 0.5) / (frequencies + 0.5))

    def scores(self, text: str) -> Floats:
        """Return the score of every pool example for the query `text`. A repeated term counts every time."""
        counts = Counter(self._term_ids[term] for term in self.tokenize(text) if term in self._term_ids)
        scores: Floats = self._weights[:, list(counts)] @ np.array(list(counts.values()), dtype=np.float64)
        return scores

    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices:
        pairs = zip(texts, excluded_indices, strict=True)
        return np.array([select_top_indices(self.scores(text), k, excluded) for text, excluded in pairs])


class OkapiBM25(BM25):
    """The papers' TopK-BM25 (`rank_bm25.BM25Okapi`), which suits only a large English pool.

    Args:
        pool: the examples to select from, such as `task.pool`.
        keep_repeats: whether an example with the query's own input may be selected.

    Example:
        >>> pool = icl.load_task("toy_reviews", pool_size=12).pool
        >>> (indices,) = icl.OkapiBM25(pool).select(["The museum was awful."], k=2)
        >>> [pool[index].key for index in indices]
        ['The museum was charming.', 'Her new museum is awful.']
    """

    @staticmethod
    def tokenize(text: str) -> list[str]:
        """Split `text` as NLTK's `word_tokenize` does, keeping case. The untrained splitter needs no download."""
        sentence_splitter, word_splitter = _load_nltk_tokenizers()
        return [word for sentence in sentence_splitter.tokenize(text) for word in word_splitter.tokenize(sentence)]

    @staticmethod
    def compute_idf(frequencies: Indices, document_count: int) -> Floats:
        """Return Robertson's idf for `frequencies` of `document_count`. Negative values become `EPSILON` * mean."""
        idf = np.log(document_count - frequencies + 0.5) - np.log(frequencies + 0.5)
        floored: Floats = np.where(idf < 0, EPSILON * idf.mean(), idf)
        return floored


@cache
def _load_nltk_tokenizers() -> tuple[Any, Any]:
    from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

    return PunktSentenceTokenizer(), NLTKWordTokenizer()
