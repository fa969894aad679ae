"""The base class of samplers, and selection by score."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from icl.arrays import Floats, Indices
from icl.errors import IclError, check_texts
from icl.tasks.task import Example, Task, get_deduplication_key

ExcludedIndices = Sequence[Sequence[int]]
"""For each query, the pool indices that must not be selected."""


class Sampler(ABC):
    """Selects examples of `pool`. A duplicate of the query's input is excluded, unless `keep_repeats` is set."""

    def __init__(self, pool: Sequence[Example], *, keep_repeats: bool = False) -> None:
        if isinstance(pool, str | Task) or not all(isinstance(example, Example) for example in pool):
            raise IclError(
                "`pool` must be a sequence of `icl.Example`, such as `task.pool`. For a DataFrame or dicts, save them "
                "as a file and call `icl.load_task` on it."
            )
        self.keys = [example.key for example in pool]
        if not self.keys:
            raise IclError("`pool` is empty. A sampler needs at least one example.")
        self._indices_by_input: dict[str, list[int]] = defaultdict(list)
        if not keep_repeats:
            for index, key in enumerate(self.keys):
                self._indices_by_input[get_deduplication_key(key)].append(index)

    def select(self, texts: Iterable[str], k: int, *, excluded: ExcludedIndices | None = None) -> Indices:
        """Return `k` distinct pool indices for each of `texts`, the most relevant first.

        `excluded` lists, for each text, further pool indices that must not be selected.
        """
        texts = check_texts("texts", texts)
        excluded_indices = self._find_duplicates(texts)
        if excluded is not None:
            if len(excluded) != len(texts) or not all(0 <= index < len(self.keys) for index in chain(*excluded)):
                raise IclError(f"`excluded` must have a list of pool indices for each of the {len(texts)} texts.")
            excluded_indices = [sorted(set().union(*pair)) for pair in zip(excluded_indices, excluded, strict=True)]
        check_shot_count(k, len(self.keys), excluded_indices)
        return self._select(texts, k, excluded_indices) if texts and k else np.empty((len(texts), k), dtype=np.intp)

    def get_max_shot_count(self, texts: Iterable[str]) -> int:
        """Return the pool size minus the largest number of pool indices excluded for any of `texts`."""
        return len(self.keys) - max(map(len, self._find_duplicates(texts)), default=0)

    def _find_duplicates(self, texts: Iterable[str]) -> ExcludedIndices:
        return [self._indices_by_input.get(get_deduplication_key(text), []) for text in texts]

    @abstractmethod
    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices: ...


def check_shot_count(k: int, pool_size: int, excluded_indices: ExcludedIndices) -> None:
    if not isinstance(k, int | np.integer) or k < 0:
        raise IclError(f"`k`, the number of shots, must be an integer >= 0, got {k!r}.")
    available = pool_size - max(map(len, excluded_indices), default=0)
    if k > available:
        suffix = " besides a query's own and its near-duplicates" if available < pool_size else ""
        raise IclError(f"{k} shots are more than the pool's {available} rows{suffix}. The maximum is {available}.")


def select_top_indices(scores: Floats, k: int, excluded_indices: Sequence[int]) -> Indices:
    """Return the indices of the `k` highest `scores`, descending, ties by index. Excluded scores become -inf."""
    scores[list(excluded_indices)] = -np.inf
    threshold = np.partition(scores, -k)[-k]
    candidates = np.flatnonzero(scores >= threshold)
    return candidates[np.argsort(-scores[candidates], kind="stable")[:k]]
