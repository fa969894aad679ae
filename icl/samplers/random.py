"""Random: an independent draw for each query."""

from collections.abc import Sequence

import numpy as np

from icl.arrays import Indices
from icl.samplers.base import ExcludedIndices, Sampler
from icl.storage.hashing import compute_seed
from icl.tasks.task import Example


class Random(Sampler):
    """Draws examples at random. A query's draw does not depend on the other queries.

    Args:
        pool: the examples to select from, such as `task.pool`.
        seed: with the query's text, it decides the draw.
        keep_repeats: whether an example with the query's own input may be selected.

    Example:
        >>> pool = icl.load_task("toy_reviews", pool_size=12).pool
        >>> (indices,) = icl.Random(pool).select(["The museum was awful."], k=2)
        >>> [pool[index].key for index in indices]
        ['Honestly, that album is dreadful.', 'Her new museum is awful.']
    """

    def __init__(self, pool: Sequence[Example], *, seed: int = 43, keep_repeats: bool = False) -> None:
        super().__init__(pool, keep_repeats=keep_repeats)
        self.seed = seed

    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices:
        picks = np.empty((len(texts), k), dtype=np.intp)
        for index, text in enumerate(texts):
            generator = np.random.default_rng(compute_seed(self.seed, text))
            picks[index] = self._draw_indices(generator, k, excluded_indices[index])
        return picks

    def _draw_indices(self, generator: np.random.Generator, k: int, excluded: Sequence[int]) -> list[int]:
        indices = generator.choice(len(self.keys), k + len(excluded), replace=False)
        return [index for index in indices if index not in excluded][:k]
