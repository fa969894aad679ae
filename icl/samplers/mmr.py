"""Maximal marginal relevance (Ye et al., 2023): similar to the query, and dissimilar to the earlier selections."""

from collections.abc import Sequence

import numpy as np

from icl.arrays import Indices
from icl.errors import IclError
from icl.models.encoder import Encoder
from icl.samplers.base import ExcludedIndices
from icl.samplers.topk import TopK
from icl.samplers.vectors import MAX_SCORE_COUNT
from icl.tasks.task import Example


class MMR(TopK):
    """Maximal marginal relevance: selects the nearest example, and then others one at a time.

    An example scores `weight` * cos(query, example) - (1 - `weight`) * max cos(example, selected).

    Args:
        pool: the examples to select from, such as `task.pool`.
        weight: from 0 to 1. At 1 the selection is that of `TopK`.
        encoder: an `Encoder`, or its Hub name or directory. The default is `bert-base-uncased`.
        keep_repeats: whether an example with the query's own input may be selected.

    Example:
        >>> pool = icl.load_task("toy_reviews", pool_size=12).pool
        >>> (indices,) = icl.MMR(pool).select(["The museum was awful."], k=2)
        >>> [pool[index].key for index in indices]
        ['The hotel was dreadful.', 'Honestly, that museum is awful.']
    """

    def __init__(
        self,
        pool: Sequence[Example],
        *,
        weight: float = 0.5,
        encoder: Encoder | str | None = None,
        keep_repeats: bool = False,
    ) -> None:
        if not 0 < weight <= 1:
            raise IclError(f"MMR's `weight` must be above 0 and at most 1, got {weight}.")
        super().__init__(pool, encoder=encoder, keep_repeats=keep_repeats)
        self.weight = weight

    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices:
        queries = self.encoder.embed(texts)
        picks = np.empty((len(texts), k), dtype=np.intp)
        chunk_size = max(1, MAX_SCORE_COUNT // 4 // len(self.keys))
        for start in range(0, len(texts), chunk_size):
            chunk = slice(start, start + chunk_size)
            gains = self.weight * queries[chunk] @ self.vectors.T
            for query_gains, excluded in zip(gains, excluded_indices[chunk], strict=True):
                query_gains[list(excluded)] = -np.inf
            redundancy = np.full_like(gains, -1)
            for step in range(k):
                pick = picks[chunk, step] = (gains - (1 - self.weight) * redundancy).argmax(axis=1)
                gains[np.arange(len(gains)), pick] = -np.inf
                np.maximum(redundancy, self.vectors[pick] @ self.vectors.T, out=redundancy)
        return picks
