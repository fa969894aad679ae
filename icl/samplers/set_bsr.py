"""Set-BSR (Gupta et al., 2023): the set whose tokens best recall the query's, by BERTScore."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from icl.arrays import Floats, Indices
from icl.models.checkpoint import MPNET
from icl.models.encoder import Encoder
from icl.samplers.base import ExcludedIndices, Sampler
from icl.tasks.task import Example

MIN_GAIN = 1e-6
"""A smaller gain is float32 rounding."""


class SetBSR(Sampler):
    """Selects the examples of `pool` that together recall the query's tokens. It keeps a vector for each pool token.

    Args:
        pool: the examples to select from, such as `task.pool`.
        layer: the encoder's layer that gives the token vectors. 0 is the embeddings, and -1 the last.
        idf: whether a query's token weighs by its inverse document frequency in `pool`.
        encoder: any transformer encoder. The default is `all-mpnet-base-v2`.
        keep_repeats: whether an example with the query's own input may be selected.

    Example:
        >>> pool = icl.load_task("toy_reviews", pool_size=12).pool
        >>> sampler = icl.SetBSR(pool, encoder="google-bert/bert-base-uncased")
        >>> (indices,) = sampler.select(["The museum was awful."], k=2)
        >>> [pool[index].key for index in indices]
        ['The hotel was dreadful.', 'The museum was charming.']
    """

    def __init__(
        self,
        pool: Sequence[Example],
        *,
        layer: int = -1,
        idf: bool = False,
        encoder: Encoder | str | None = None,
        keep_repeats: bool = False,
    ) -> None:
        super().__init__(pool, keep_repeats=keep_repeats)
        self.encoder = encoder if isinstance(encoder, Encoder) else Encoder(encoder or MPNET)
        self.layer = layer
        self.idf = idf

    @cached_property
    def _pool_tokens(self) -> tuple[Floats, Indices, Counter[int]]:
        """The vectors of all tokens, the index of each example's first, and each token's document frequency."""
        token_lists, vectors = self.encoder.embed_tokens(self.keys, self.layer)
        starts = np.cumsum([0, *map(len, token_lists[:-1])])
        return np.concatenate(vectors), starts, Counter(token for tokens in token_lists for token in set(tokens))

    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices:
        pool_vectors, starts, frequencies = self._pool_tokens
        picks = np.empty((len(texts), k), dtype=np.intp)
        for index, (tokens, vectors) in enumerate(zip(*self.encoder.embed_tokens(texts, self.layer), strict=True)):
            recalls = np.maximum.reduceat(vectors @ pool_vectors.T, starts, axis=1).T
            idf = np.log((len(self.keys) + 2) / (np.array([frequencies[token] for token in tokens]) + 1))
            weights = idf if self.idf else np.ones(len(tokens))
            picks[index] = maximize_recall(recalls, weights / weights.sum(), k, excluded_indices[index])
        return picks


def maximize_recall(recalls: Floats, weights: Floats, k: int, excluded: Sequence[int]) -> Indices:
    """Greedily select `k` rows of `recalls`, of shape (examples, query tokens), and order them by their own scores.

    A set scores the sum over tokens of `weights` times its best recall. When no row adds to that, a new set starts.
    """
    is_available = np.ones(len(recalls), dtype=bool)
    is_available[list(excluded)] = False
    own_scores = recalls @ weights
    covered = np.full(len(weights), -np.inf)
    picks = np.empty(k, dtype=np.intp)
    for step in range(k):
        scores = np.where(is_available, np.maximum(recalls, covered) @ weights, -np.inf)
        if step and scores.max() < covered @ weights + MIN_GAIN:
            covered[:] = -np.inf
            scores = np.where(is_available, own_scores, -np.inf)
        pick = picks[step] = scores.argmax()
        is_available[pick] = False
        covered = np.maximum(covered, recalls[pick])
    return picks[np.argsort(-own_scores[picks], kind="stable")]
