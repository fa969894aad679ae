"""Class-balanced Random: a round-robin draw over the distinct answers."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from icl.samplers.random import Random
from icl.tasks.task import Example


class Balanced(Random):
    """Draws examples as evenly over the answers as the pool allows, and shuffles them.

    Args:
        pool: the examples to select from, such as `task.pool`.
        seed: with the query's text, it decides the draw.
        keep_repeats: whether an example with the query's own input may be selected.

    Example:
        >>> pool = icl.load_task("toy_reviews", pool_size=12).pool
        >>> (indices,) = icl.Balanced(pool).select(["The museum was awful."], k=2)
        >>> [pool[index].key for index in indices]
        ['Her new museum is awful.', 'Honestly, that museum is ordinary.']
    """

    def __init__(self, pool: Sequence[Example], *, seed: int = 43, keep_repeats: bool = False) -> None:
        super().__init__(pool, seed=seed, keep_repeats=keep_repeats)
        indices_by_answer = defaultdict(list)
        for index, example in enumerate(pool):
            indices_by_answer[example.answer].append(index)
        self._classes = [np.array(indices) for indices in indices_by_answer.values()]

    def _draw_indices(self, generator: np.random.Generator, k: int, excluded: Sequence[int]) -> list[int]:
        max_count = k + len(excluded)
        draws = []
        for class_index in generator.choice(len(self._classes), min(max_count, len(self._classes)), replace=False):
            members = self._classes[class_index]
            indices = generator.choice(members, min(max_count, len(members)), replace=False)
            draws.append([index for index in indices if index not in excluded])
        interleaved = itertools.chain.from_iterable(itertools.zip_longest(*draws))
        return list(generator.permutation([index for index in interleaved if index is not None][:k]))
