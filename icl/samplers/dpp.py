"""DPP-BERT: greedy MAP inference in a determinantal point process conditioned on the query (Ye et al., 2023).

With relevance r = (cos(query, example) + 1) / 2 and similarity S = (cos(example, example) + 1) / 2, a set Y scores
sum(r[Y]) / scale + log det S[Y, Y]. A larger scale is more diverse, and a scale near 0 is TopK.
"""

import copy
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from icl.arrays import Floats, Indices
from icl.errors import IclError
from icl.models.encoder import Encoder
from icl.samplers.base import ExcludedIndices, check_shot_count
from icl.samplers.topk import TopK
from icl.samplers.vectors import find_nearest, normalize_vectors
from icl.tasks.task import Example

CANDIDATE_COUNT = 100
QUERY_CHUNK_SIZE = 128
MIN_RESIDUAL = 2e-6
"""A residual below this is float32 rounding: the vector lies in the span of those selected, and adds no volume."""


def maximize_greedily(gains: Floats, similarity: Floats, k: int) -> Indices:
    """Greedily maximize sum(gains[Y]) + log det similarity[Y, Y], for (queries, n) gains and (queries, n, n) kernels.

    This is the incremental Cholesky update of Chen et al. (2018). Adding item i raises the objective by its gain plus
    the log of its residual. Log space, float64 and masking of selected items keep any scale exact.
    """
    query_count, candidate_count = gains.shape
    queries = np.arange(query_count)
    gains = gains.astype(np.float64)
    residuals = np.diagonal(similarity, axis1=1, axis2=2).astype(np.float64)
    factors = np.empty((query_count, k, candidate_count))
    picks = np.empty((query_count, k), dtype=np.intp)
    for step in range(k):
        residuals[residuals < MIN_RESIDUAL] = 1e-300
        pick = picks[:, step] = (gains + np.log(residuals)).argmax(axis=1)
        gains[queries, pick] = -np.inf
        pivot = residuals[queries, pick, None]
        projection = (factors[queries, :step, pick][:, None] @ factors[:, :step])[:, 0]
        factors[:, step] = (similarity[queries, pick] - projection) * ((pivot >= MIN_RESIDUAL) / np.sqrt(pivot))
        residuals -= factors[:, step] ** 2
    return picks


def check_scale(scale: float) -> None:
    if not 0 < scale < math.inf:
        raise IclError(f"`scale` must be a finite positive number, got {scale}. For no diversity, use TopK.")


def greedy_dpp(
    query_vectors: ArrayLike,
    pool_vectors: ArrayLike,
    k: int,
    scale: float = 0.05,
    *,
    candidates: int = CANDIDATE_COUNT,
    excluded_indices: ExcludedIndices | None = None,
    device: str | None = None,
) -> Indices:
    """Return `k` distinct indices of `pool_vectors` for each query, the most relevant first.

    Args:
        query_vectors: of shape (queries, width).
        pool_vectors: of shape (examples, width).
        k: the number of examples to select.
        scale: the weight of diversity.
        candidates: how many of the query's nearest neighbors are considered, at least `k`.
        excluded_indices: for each query, the pool indices that must not be selected.
        device: the torch device of the neighbor search.

    Example:
        >>> pool_vectors = [[1, 0.1], [1, 0.11], [1, -0.5]]
        >>> icl.greedy_dpp([[1, 0]], pool_vectors, k=2, scale=0.5)
        array([[0, 2]])
    """
    queries = normalize_vectors(query_vectors)
    pool = normalize_vectors(pool_vectors)
    excluded_indices = excluded_indices or [()] * len(queries)
    check_shot_count(k, len(pool), excluded_indices)
    check_scale(scale)
    if len(queries) and queries.shape[1] != pool.shape[1]:
        raise IclError(f"`query_vectors` has {queries.shape[1]} dimensions, but `pool_vectors` has {pool.shape[1]}.")
    if not len(queries) * k:
        return np.empty((len(queries), k), dtype=np.intp)
    queries = queries.astype(pool.dtype, copy=False)
    neighbors, cosines = find_nearest(queries, pool, min(max(candidates, k), len(pool)), excluded_indices, device)
    return select_among_candidates(pool, neighbors, cosines, k, scale)


def select_among_candidates(pool: Floats, candidates: Indices, cosines: Floats, k: int, scale: float) -> Indices:
    """Return `k` of each query's `candidates`, which are sorted by descending `cosines`. An excluded one has -inf."""
    picks = np.empty((len(candidates), k), dtype=np.intp)
    for start in range(0, len(candidates), QUERY_CHUNK_SIZE):
        chunk = slice(start, start + QUERY_CHUNK_SIZE)
        relevance = (cosines[chunk].astype(np.float64) + 1) / 2
        candidate_vectors = (pool[indices] for indices in candidates[chunk])
        similarity = (np.array([vectors @ vectors.T for vectors in candidate_vectors]) + 1) / 2
        ranks = maximize_greedily(relevance / scale, similarity, k)
        picks[chunk] = np.take_along_axis(candidates[chunk], np.sort(ranks, axis=1), axis=1)
    return picks


class DPP(TopK):
    """Trades relevance for diversity with a determinantal point process, as `greedy_dpp` does.

    Args:
        pool: the examples to select from, such as `task.pool`.
        scale: the weight of diversity. Near 0 the selection is that of `TopK`.
        encoder: an `Encoder`, or its Hub name or directory. The default is `bert-base-uncased`.
        keep_repeats: whether an example with the query's own input may be selected.

    Example:
        >>> pool = icl.load_task("toy_reviews", pool_size=12).pool
        >>> (indices,) = icl.DPP(pool, scale=0.5).select(["The museum was awful."], k=2)
        >>> [pool[index].key for index in indices]
        ['The hotel was dreadful.', 'Her new museum is nothing special.']
    """

    def __init__(
        self,
        pool: Sequence[Example],
        *,
        scale: float = 0.05,
        encoder: Encoder | str | None = None,
        keep_repeats: bool = False,
    ) -> None:
        super().__init__(pool, encoder=encoder, keep_repeats=keep_repeats)
        self.scale = scale

    def with_scale(self, scale: float) -> Self:
        """Return a copy with the diversity `scale`."""
        sampler = copy.copy(self)
        sampler.scale = scale
        return sampler

    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices:
        queries = self.encoder.embed(texts)
        device = self.encoder.device
        return greedy_dpp(queries, self.vectors, k, self.scale, excluded_indices=excluded_indices, device=device)
